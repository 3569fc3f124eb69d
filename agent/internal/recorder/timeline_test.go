package recorder

import (
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/window"
)

func TestAQuietStretchIsCutOnlyWhileMemoryMoves(t *testing.T) {
	const look, length = 250 * time.Millisecond, 20 * time.Second
	longestSlice := func(gainPerLook int64) (longest time.Duration) {
		r := New(window.Sandbox{ID: "a"}, "a", 0, func() string { return "" })
		var reading memory.Reading
		for now, rss := look, int64(8<<20); now <= length; now, rss = now+look, rss+gainPerLook {
			reading.RSS.Value, reading.RSS.Peak = rss, rss
			r.Add(Step{Now: now, Memory: &reading, Quiet: true})
		}
		for _, slice := range r.timeline.slices {
			longest = max(longest, slice.Wall)
		}
		return longest
	}
	if got := longestSlice(0); got < length-time.Second {
		t.Errorf("with steady memory the longest slice is %v", got)
	}
	if got := longestSlice(1 << 20); got > time.Second {
		t.Errorf("with a leak the longest slice is %v", got)
	}
}
