package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

const (
	mostSandboxes = 10_000
	mostLabels    = 16
	idsShown      = 4
)

// problem is an error of the asker's.
type problem struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return problem{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

// selection is the sandboxes and the time that a query asks about.
type selection struct {
	sandboxes []store.Sandbox
	store.Range
	from, to flamegraph.Bound
}

// checkNames refuses a parameter that is not known, since a misspelt filter would select everything.
func checkNames(query url.Values, own ...string) error {
	known := append([]string{"sandbox", "label", "from", "to", "clock"}, own...)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			return badRequest("unknown parameter %.64q; this route takes %s", name, strings.Join(known, ", "))
		} else if len(query[name]) > 1 && name != "label" {
			return badRequest("%s is given more than once", name)
		}
	}
	return nil
}

func parseFilter(query url.Values) (filter store.Filter, from, to flamegraph.Bound, err error) {
	filter = store.Filter{Prefix: query.Get("sandbox"), Labels: map[string]string{}}
	for _, label := range query["label"] {
		name, value, ok := strings.Cut(label, "=")
		if earlier, twice := filter.Labels[name]; !ok || len(filter.Labels) == mostLabels || twice && earlier != value {
			return filter, from, to, badRequest("label must be KEY=VALUE, for up to %d different keys", mostLabels)
		}
		filter.Labels[name] = value
	}
	clock := cmp.Or(query.Get("clock"), "window")
	if filter.ByReceipt = clock == "received"; !filter.ByReceipt && clock != "window" {
		return filter, from, to, badRequest("clock must be window or received")
	}
	if from, err = flamegraph.ParseBound(query.Get("from")); err == nil {
		to, err = flamegraph.ParseBound(query.Get("to"))
	}
	if err != nil {
		return filter, from, to, badRequest("%w", err)
	}
	return filter, from, to, nil
}

// choose takes an id, or the start of just one. Offsets count from the start or the end of all that is chosen.
func (a *API) choose(ctx context.Context, query url.Values) (s selection, err error) {
	filter, from, to, err := parseFilter(query)
	if err != nil {
		return s, err
	}
	// A fixed time lies where it does whatever the recording, and so narrows the list beforehand.
	filter.From, filter.To, filter.Limit = from.Fixed(), to.Fixed(), mostSandboxes+1
	if s.sandboxes, err = a.Store.Sandboxes(ctx, filter); err != nil {
		return s, err
	}
	switch {
	case len(s.sandboxes) == 0:
		return s, problem{http.StatusNotFound, errors.New(nothing(query))}
	case filter.Prefix != "" && (s.sandboxes[0].ID == filter.Prefix || len(s.sandboxes) == 1):
		s.sandboxes = s.sandboxes[:1]
		_ = a.Refresh(ctx, s.sandboxes[0].ID) // what is stored can be read all the same
	case filter.Prefix != "":
		var ids []string
		for _, one := range s.sandboxes {
			ids = append(ids, one.ID)
		}
		return s, badRequest("sandbox %q is ambiguous: it fits %s", filter.Prefix, units.Names(ids, idsShown))
	case len(s.sandboxes) > mostSandboxes:
		return s, badRequest("over %d sandboxes are selected; narrow them by label, or by times such as 2027-01-31T09:30:00Z", mostSandboxes)
	}
	var start, end window.Instant
	for i, one := range s.sandboxes {
		if filter.ByReceipt {
			one.Start, one.End = one.FirstReceived, one.LastReceived
		}
		if end = max(end, one.End); i == 0 || one.Start < start {
			start = one.Start
		}
	}
	s.ByReceipt = filter.ByReceipt
	s.from, s.From = from.Within(start, end)
	if s.to, s.To = to.Within(start, end); s.To != 0 && s.From >= s.To {
		return s, badRequest("the time range ends before it starts")
	}
	return s, nil
}

func nothing(query url.Values) string {
	if slices.ContainsFunc([]string{"sandbox", "label", "from", "to"}, query.Has) {
		return "no sandbox has windows that fit this id, label and time"
	}
	return "no windows have arrived yet; give an agent this address as --endpoint"
}

// each visits the sandboxes that have windows in the range, one at a time, so that a fleet need not fit in memory.
func (a *API) each(ctx context.Context, s *selection, visit func([]window.Stored) error) error {
	for _, one := range s.sandboxes {
		stored, err := a.Store.Windows(ctx, one.ID, s.Range)
		if err == nil && len(stored) > 0 {
			err = visit(stored)
		}
		if errors.Is(err, store.ErrTooMuch) {
			return badRequest("sandbox %q: %w", one.ID, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
