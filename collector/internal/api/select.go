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
	"time"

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
	// The Prefix of Filter, if it has one, is a whole id.
	store.Filter
	from, to flamegraph.Bound
	// One sandbox of which there is too much must not cost the view of all the others.
	mayLeaveOut bool
	leftOut     []string
	// summed counts further sandboxes, which the store has added up.
	summed int
}

func (s *selection) several() bool { return len(s.sandboxes)+s.summed > 1 }

// checkNames refuses a parameter that is not known, since a misspelt filter would select everything.
func checkNames(query url.Values, own ...string) error {
	known := append([]string{"sandbox", "label", "from", "to", "last", "clock"}, own...)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(known, name) {
			return badRequest("unknown parameter %.64q; this route takes %s", name, strings.Join(known, ", "))
		} else if len(query[name]) > 1 && name != "label" && name != "base-label" {
			return badRequest("%s is given more than once", name)
		}
	}
	return nil
}

// resolveLast turns last into a from, by the collector's clock. Unlike an offset, it does not move with what is selected.
func (a *API) resolveLast(query url.Values) error {
	if !query.Has("last") {
		return nil
	}
	length, err := units.ParseDuration(query.Get("last"))
	if err != nil || length <= 0 || len(query["last"]) > 1 || query.Has("from") {
		return badRequest("last must be one duration above 0, such as 1h, and takes the place of from")
	}
	query.Del("last")
	query.Set("from", a.Now().Add(-length).UTC().Format(time.RFC3339Nano))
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
func (a *API) choose(ctx context.Context, query url.Values) (selection, error) {
	s, err := a.narrow(ctx, query)
	if err == nil {
		err = a.list(ctx, query, &s)
	}
	return s, err
}

// narrow is choose without the list of sandboxes.
func (a *API) narrow(ctx context.Context, query url.Values) (s selection, err error) {
	filter, from, to, err := parseFilter(query)
	if err != nil {
		return s, err
	}
	only, err := a.named(ctx, filter.Prefix)
	if err != nil {
		return s, err
	}
	var start, end window.Instant
	switch {
	case only != nil && filter.ByReceipt:
		start, end = only.FirstReceived, only.LastReceived
	case only != nil:
		start, end = only.Start, only.End
	case query.Get("from")+query.Get("to") != "":
		if start, end, err = a.Store.Extent(ctx, filter); err != nil {
			return s, err
		}
	}
	s.from, filter.From = from.Within(start, max(start, end))
	if s.to, filter.To = to.Within(start, max(start, end)); filter.To != 0 && filter.From >= filter.To {
		return s, badRequest("the time range ends before it starts")
	}
	if s.Filter = filter; only != nil {
		s.Prefix = only.ID
	}
	return s, nil
}

// digestRange sets the range of a route that answers from digests. Where nothing is selected, offsets have no order.
func (a *API) digestRange(ctx context.Context, filter store.Filter, from, to flamegraph.Bound) (_ store.Filter, err error) {
	if filter.ByReceipt {
		return filter, badRequest("this route selects only by the time that windows cover, and not by clock=received")
	}
	isOffset := func(b flamegraph.Bound) bool { return b != flamegraph.Bound{} && b.Fixed() == 0 }
	hasOffset := isOffset(from) || isOffset(to)
	var start, end window.Instant
	if hasOffset {
		if start, end, err = a.Store.Extent(ctx, filter); err != nil {
			return filter, err
		}
	}
	_, filter.From = from.Within(start, max(start, end))
	if _, filter.To = to.Within(start, max(start, end)); filter.To != 0 && filter.From >= filter.To && (!hasOffset || end != 0) {
		return filter, badRequest("the time range ends before it starts")
	}
	return filter, nil
}

func (a *API) list(ctx context.Context, query url.Values, s *selection) (err error) {
	filter := s.Filter
	if filter.Limit = mostSandboxes + 1; s.Prefix != "" {
		filter.Limit = 1
	}
	switch s.sandboxes, err = a.Store.Sandboxes(ctx, filter); {
	case err != nil:
		return err
	case len(s.sandboxes) == 0 || s.Prefix != "" && s.sandboxes[0].ID != s.Prefix:
		return problem{http.StatusNotFound, errors.New(nothing(query))}
	case len(s.sandboxes) > mostSandboxes:
		return badRequest("over %d sandboxes are selected; narrow them by label or time", mostSandboxes)
	}
	return nil
}

// named returns the sandbox with an id, or the one whose id starts so. It is nil for no id.
func (a *API) named(ctx context.Context, prefix string) (*store.Sandbox, error) {
	const mostCounted = 100
	if prefix == "" {
		return nil, nil
	}
	found, err := a.Store.Sandboxes(ctx, store.Filter{Prefix: prefix, Limit: mostCounted})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, problem{http.StatusNotFound, fmt.Errorf("no sandbox's id starts with %.256q", prefix)}
	case len(found) == 1 || found[0].ID == prefix:
		_ = a.Refresh(ctx, found[0].ID) // what is stored can be read all the same
		return &found[0], nil
	}
	var ids []string
	for _, one := range found {
		ids = append(ids, one.ID)
	}
	return nil, badRequest("sandbox %q is ambiguous: it fits %s", prefix, units.Names(ids, idsShown))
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
		if tooMuch := errors.Is(err, window.ErrTooMuch); tooMuch && s.mayLeaveOut && s.several() {
			s.leftOut = append(s.leftOut, one.ID)
		} else if tooMuch {
			return badRequest("sandbox %q: %w", one.ID, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}
