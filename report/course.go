package report

import (
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

const trendSteps = 60

// course is what shows when all streams' slices are laid over each other.
type course struct {
	// overlap is the part of wall in which more than one stream was live.
	wall, idle, overlap  time.Duration
	rss, pss, heap, live peak
	trend                []Step
}

type peak struct {
	bytes int64
	at    window.Instant
}

func (p *peak) observe(bytes int64, at window.Instant) {
	if bytes > p.bytes {
		*p = peak{bytes, at}
	}
}

func (h *history) course() course {
	spans := slices.Grow(slices.Clone(h.gaps), len(h.windows))
	for _, p := range h.windows {
		spans = append(spans, p.span())
	}
	c := course{wall: overlay.Union(spans)}
	for i, p := range h.windows {
		spans[len(h.gaps)+i].Slices = overlay.Observed(p.Window)
	}

	trend := trend{wall: c.wall}
	overlay.Sweep(spans, func(m overlay.Moment) {
		c.idle += time.Duration(math.Round(m.IdleShare * float64(m.Wall)))
		if m.Live > 1 {
			c.overlap += m.Wall
		}
		c.rss.observe(m.RSS, m.Start)
		c.pss.observe(m.PSS, m.Start)
		c.heap.observe(m.Heap, m.Start)
		c.live.observe(m.LiveHeap, m.Start)
		trend.add(m)
	})
	c.trend = trend.finish()
	return c
}

// trend spreads moments over equal steps of wall time, so the time between runs takes no room.
type trend struct {
	steps         [trendSteps]Step
	current       int
	wall, elapsed time.Duration
}

// startOf is exact, so that no sliver of a moment carries its peak into the wrong step.
func (t *trend) startOf(step int) time.Duration {
	return t.wall/trendSteps*time.Duration(step) + t.wall%trendSteps*time.Duration(step)/trendSteps
}

func (t *trend) add(m overlay.Moment) {
	for left := m.Wall; left > 0 && t.current < trendSteps; {
		start, end := t.startOf(t.current), t.startOf(t.current+1)
		if t.elapsed >= end {
			t.current++
			continue
		}
		part := min(left, end-t.elapsed)
		step := &t.steps[t.current]
		step.CPUCores += m.Cores * float64(part) / float64(end-start)
		step.RSSBytes = max(step.RSSBytes, m.RSS)
		step.SandboxBytes = max(step.SandboxBytes, m.Sandbox)
		t.elapsed, left = t.elapsed+part, left-part
	}
}

func (t *trend) finish() []Step {
	if t.elapsed == 0 {
		return nil
	}
	for i := range t.steps {
		t.steps[i].CPUCores = math.Round(t.steps[i].CPUCores*1e4) / 1e4
	}
	return t.steps[:]
}
