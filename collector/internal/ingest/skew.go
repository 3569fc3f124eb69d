package ingest

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// clockSlack is how far a guest's clock may be off, or move, before that is corrected.
	clockSlack = 5 * time.Second
	// longestRelay is the longest that a Collector on the way is taken to have held a record.
	longestRelay = time.Hour
)

// skew returns what must be added to a guest's clock. Only a record that says when it was sent can tell.
func (g *Gate) skew(id string, w *window.Window, sent window.Instant, direct bool, now time.Time) time.Duration {
	late := window.InstantOf(now).Sub(w.End())
	return g.shares.changeSkew(id, func(known time.Duration) time.Duration {
		measured := window.InstantOf(now).Sub(sent)
		switch {
		case sent <= 0 && w.Foreign != "" && (late-known).Abs() < late.Abs():
			return known // its sender is in the guest
		case sent <= 0:
			return 0
		case measured > 0 && measured < longestRelay && !direct:
			measured = 0
		}
		// Held steady, so that the network's jitter does not part a sandbox's windows.
		if measured.Abs() <= clockSlack {
			return 0
		} else if (measured - known).Abs() <= clockSlack {
			return known
		}
		return measured
	}, sent > 0)
}
