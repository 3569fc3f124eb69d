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

// skewOf returns what must be added to a guest's clock. Lateness alone proves nothing, unless the record says when it was sent.
func skewOf(w *window.Window, sent window.Instant, direct bool, now time.Time) time.Duration {
	if sent <= 0 {
		if ahead := w.End().Sub(window.InstantOf(now)); ahead > clockSlack {
			return -ahead
		}
		return 0
	}
	skew := window.InstantOf(now).Sub(sent)
	if skew < -clockSlack || skew > longestRelay || direct && skew > clockSlack {
		return skew
	}
	return 0
}
