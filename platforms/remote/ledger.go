package remote

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

const (
	mostSandboxes = 10_000
	// One listing can miss a sandbox, when others come and go between its pages.
	goneAfter = 2
	// abandonAfter is how many listings a sandbox's last figures are waited for.
	abandonAfter = 10
)

// entry is a running sandbox as a listing gives it.
type entry struct {
	window.Sandbox
	// key names it to the provider, within scope. Another incarnation is another sandbox under the same key.
	scope, key, incarnation string
	hostname                string
	started                 time.Time
	// created stands for started if it is recent. An older sandbox may have been stopped since.
	created               time.Time
	cpuLimit, memoryLimit float64
}

// name is what may go into a path.
var name = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._:-]{0,252}$`)

// round is one call of Poll.
type round struct {
	now      time.Time
	readings []host.Reading
	// full means that a sandbox found no room.
	full bool
}

// ledger knows which sandboxes there are, and from when each is counted.
type ledger struct {
	source    string
	sandboxes map[[2]string]*sandbox
	// horizon is the poller's start, and then its last whole listing. What a newcomer used before
	// that may have been counted already: by another poller, or in a life that has ended.
	horizon time.Time
}

func newLedger(source string, now time.Time) ledger {
	return ledger{source: source, sandboxes: map[[2]string]*sandbox{}, horizon: now.Round(0)}
}

func (l *ledger) see(r *round, e entry) error {
	const mostNameBytes = 256
	if !name.MatchString(e.key) || e.scope != "" && !name.MatchString(e.scope) || len(e.incarnation)+len(e.hostname) > 2*mostNameBytes {
		return errors.New("its listing has a sandbox without a proper id")
	}
	if e.ID == "" || len(e.ID) > mostNameBytes {
		e.ID = e.key
	}
	e.Provider, e.Labels = l.source, fewLabels(e.Labels)

	at, horizon := [2]string{e.scope, e.key}, l.horizon
	s := l.sandboxes[at]
	switch {
	case s != nil && s.incarnation != e.incarnation:
		s.end(r)
		s, horizon = nil, later(horizon, s.last.At)
	case s == nil && len(l.sandboxes) >= mostSandboxes:
		// The listing must go on to its end, or none that has gone would ever make room.
		r.full = true
		return nil
	}
	if s == nil {
		if e.created.After(horizon) {
			e.started = e.created
		}
		s = &sandbox{asked: r.now}
		s.last = host.Reading{Source: l.source, Started: e.started}
		s.begin(e, earlier(later(e.started, horizon), r.now))
		l.sandboxes[at] = s
	}
	s.entry, s.seen, s.absences = e, r.now, 0
	return nil
}

var errFull = fmt.Errorf("it has more than %d sandboxes, and the rest are left out", mostSandboxes)

// complete is called after a listing that reached its end.
func (l *ledger) complete(r *round) {
	l.horizon = later(l.horizon, r.now)
	for _, s := range l.sandboxes {
		if !s.seen.Equal(r.now) {
			s.absences++
		}
	}
}

func (l *ledger) all() []*sandbox {
	return slices.SortedFunc(maps.Values(l.sandboxes), func(a, b *sandbox) int {
		return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.scope, b.scope))
	})
}

// close announces the sandboxes that have no figures yet, and ends those that are gone.
func (l *ledger) close(r *round) {
	for _, s := range l.all() {
		switch {
		case s.gone() && !s.owed || s.absences >= abandonAfter:
			s.end(r)
			l.horizon = later(l.horizon, s.last.At)
			delete(l.sandboxes, [2]string{s.scope, s.key})
		case !s.announced:
			s.skip(r, s.last.At, noFigures)
		}
	}
}

// withLabel adds a label of ours, unless the owner has one of that name.
func withLabel(labels map[string]string, key, value string) map[string]string {
	if value == "" {
		return labels
	}
	all := map[string]string{key: value}
	maps.Copy(all, labels)
	return all
}

// fewLabels keeps the first in the order of their names, so the same ones each time.
func fewLabels(labels map[string]string) (kept map[string]string) {
	const mostLabels = 32
	bytesLeft := 2 << 10
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if size := len(key) + len(labels[key]); size <= bytesLeft && len(kept) < mostLabels {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key], bytesLeft = labels[key], bytesLeft-size
		}
	}
	return kept
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
