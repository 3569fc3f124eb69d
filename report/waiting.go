package report

import (
	"math"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

// Waiting divides the wall time that windows cover into executing and waiting.
type Waiting struct {
	// WaitingSeconds is the time in which every live run was idle, or in a marked wait and in no tool.
	WaitingSeconds   float64 `json:"waiting_seconds"`
	ExecutingSeconds float64 `json:"executing_seconds"`
	WaitingShare     float64 `json:"waiting_share"`
	// RSSGiBHours and SandboxGiBHours are the memory held in WaitingSeconds.
	RSSGiBHours     *float64 `json:"rss_gib_hours,omitempty"`
	SandboxGiBHours *float64 `json:"sandbox_gib_hours,omitempty"`
}

const byteSecondsPerGiBHour = 3600 << 30

// waiting lays the windows over each other with waits in place of idle time, and
// with the mean that each held while it waited in place of its memory.
func (h *history) waiting() *Waiting {
	spans := make([]overlay.Span, 0, len(h.windows)+len(h.gaps))
	var hasRSS, hasSandbox, waits bool
	for _, p := range h.windows {
		spans = append(spans, overlay.Span{Start: p.start, Wall: p.Wall, Slices: waitsOf(p.Window)})
		hasRSS, hasSandbox = hasRSS || p.Waiting.RSSByteSeconds > 0, hasSandbox || p.Waiting.SandboxByteSeconds > 0
	}
	var covered, waited, rss, sandbox float64
	overlay.Sweep(append(spans, h.gaps...), func(m overlay.Moment) {
		if m.First >= len(h.windows) {
			return // only missing windows, which may have done either
		}
		wait := m.IdleShare * float64(m.Wall)
		covered, waited, waits = covered+float64(m.Wall), waited+wait, waits || wait > 0
		rss, sandbox = rss+wait*float64(max(m.RSS, 0)), sandbox+wait*float64(m.Sandbox)
	})
	if covered == 0 {
		return nil
	}
	const second = float64(time.Second)
	waited = min(math.Round(waited), covered)
	w := &Waiting{WaitingSeconds: waited / second, ExecutingSeconds: (covered - waited) / second, WaitingShare: waited / covered}
	if hasRSS && waits {
		w.RSSGiBHours = new(rss / second / byteSecondsPerGiBHour)
	}
	if hasSandbox && waits {
		w.SandboxGiBHours = new(sandbox / second / byteSecondsPerGiBHour)
	}
	return w
}

// waitsOf returns a window's timeline for waiting. Neighbours that wait wholly, or not at all, are joined.
func waitsOf(w *window.Window) (timeline []window.Slice) {
	var waited time.Duration
	for _, slice := range w.Slices() {
		wait := min(plus(slice.Idle, slice.BusyWait), slice.Wall)
		waited = plus(waited, wait)
		if n := len(timeline) - 1; n >= 0 && (wait == 0 && timeline[n].Idle == 0 || wait == slice.Wall && timeline[n].Idle == timeline[n].Wall) {
			timeline[n].Wall, timeline[n].Idle = timeline[n].Wall+slice.Wall, timeline[n].Idle+wait
		} else {
			timeline = append(timeline, window.Slice{Wall: slice.Wall, Idle: wait})
		}
	}
	if waited > 0 {
		mean := func(byteSeconds int64) int64 {
			return int64(min(math.Round(float64(byteSeconds)/waited.Seconds()), maxFigure))
		}
		for i := range timeline {
			timeline[i].RSS, timeline[i].Sandbox = mean(w.Waiting.RSSByteSeconds), mean(w.Waiting.SandboxByteSeconds)
		}
	}
	return timeline
}
