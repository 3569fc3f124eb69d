package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
)

const (
	// longestHistory keeps a request within the hour for which E2B gives its finest samples.
	longestHistory = 55 * time.Minute

	// A round stops asking at the first of these. The rest lose nothing by waiting for the next.
	historyTime     = 20 * time.Second
	historyReadings = 20_000
	historyFailures = 3
)

// fetch returns a sandbox's samples between two times.
type fetch func(ctx context.Context, s *sandbox, from, to time.Time) ([]sample, error)

// readHistories is for providers that keep samples, and give them one sandbox at a time. Those
// that are gone come first, and then those that have waited longest.
func readHistories(ctx context.Context, r *round, sandboxes []*sandbox, now func() time.Time, get fetch) (first error) {
	for _, s := range sandboxes {
		if s.owed = true; r.now.Sub(s.last.At) > longestHistory && !s.gone() {
			s.skip(r, r.now.Add(-longestHistory), noFigures)
		}
	}
	turn := func(s *sandbox) time.Time {
		if s.gone() {
			return time.Time{}
		}
		return s.asked
	}
	slices.SortStableFunc(sandboxes, func(a, b *sandbox) int { return turn(a).Compare(turn(b)) })

	failures, began := 0, now()
	for _, s := range sandboxes {
		if now().Sub(began) >= historyTime || len(r.readings) >= historyReadings || failures >= historyFailures {
			break
		}
		if !r.now.After(s.last.At) {
			continue
		}
		samples, err := get(ctx, s, s.last.At, earlier(r.now, s.last.At.Add(longestHistory)))
		s.asked = now()
		// One that was deleted after the listing is not found, and that is no fault.
		if failure, is := errors.AsType[*transport.Error](err); err != nil && (!is || !failure.Unserved) {
			first, failures = cmp.Or(first, err), failures+1
			continue
		}
		s.takeHistory(r, samples)
	}
	return first
}

func (s *sandbox) takeHistory(r *round, samples []sample) {
	slices.SortStableFunc(samples, func(a, b sample) int { return a.at.Compare(b.at) })
	for _, x := range samples {
		if s.gone() && x.at.Sub(r.now) <= x.step {
			x.at = earlier(x.at, r.now) // nothing more will fall into its last step
		}
		s.integrate(r, x)
	}
	s.giveUp(r)
	s.owed = false
}
