package report

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

// shortestPoolWait tells a sandbox that waits to be claimed from one that waits for its disk or the network.
const shortestPoolWait = 5 * time.Second

// timeStart sets the cold start and the wait in a warm pool. A pool holds a sandbox either before
// its program has started, or once that is ready, so long idle stretches count on both sides of "ready".
func (h *history) timeStart(host *Host, outside []*window.Window) {
	started := outside[0].Host.Started
	line, ready, found := h.firstReady()
	if !found || ready < started {
		return
	}
	var before lulls
	for _, w := range outside {
		before.add(w, started, min(line[0].Start, ready))
	}
	for _, w := range line {
		if w.Start <= ready {
			before.run += w.Paused
		}
		before.add(w, started, ready)
	}
	before.end()
	host.ColdStartSeconds = new(max(ready.Sub(started)-before.total, 0).Seconds())
	host.WarmPoolSeconds = (before.total + lullAfter(line, ready)).Seconds()
}

func (h *history) firstReady() (line []*window.Window, ready window.Instant, found bool) {
	for _, r := range h.runs {
		own := r.line()
		for _, w := range own {
			for _, span := range w.Marks.Spans {
				if at := w.Start.Add(span.Offset); span.Kind == window.KindReady && (!found || at < ready) {
					line, ready, found = own, at, true
				}
			}
		}
	}
	return line, ready, found
}

// lulls sums the long idle stretches.
type lulls struct {
	total, run time.Duration
	// ended counts the stretches, of any length, that work has ended.
	ended int
	// most, if set, is how many are wanted.
	most int
}

func (l *lulls) add(w *window.Window, from, to window.Instant) {
	at := w.Start
	for _, slice := range w.Slices() {
		if inside := min(at.Add(slice.Wall), to).Sub(max(at, from)); inside > 0 && (l.most == 0 || l.ended < l.most) {
			l.run += min(slice.Idle, inside)
			// A slice that the range begins in may have been busy only before it.
			if slice.Idle < slice.Wall*9/10 && at >= from {
				l.end()
			}
		}
		at = at.Add(slice.Wall)
	}
}

func (l *lulls) end() {
	if l.run >= shortestPoolWait {
		l.total += l.run
	}
	l.run, l.ended = 0, l.ended+1
}

// lullAfter returns how long a ready sandbox waited for its first work or call.
func lullAfter(line []*window.Window, ready window.Instant) time.Duration {
	claimed := line[len(line)-1].End()
	for _, w := range line {
		for _, span := range w.Marks.Spans {
			isCall := span.Kind == window.KindTool || span.Kind == window.KindPhase || span.Kind == window.KindWait
			if at := w.Start.Add(span.Offset); isCall && at >= ready {
				claimed = min(claimed, at)
			}
		}
	}
	after := lulls{most: 1}
	for _, w := range line {
		if w.Start > ready && w.Start <= claimed && after.ended == 0 {
			after.run += w.Paused
		}
		after.add(w, ready, claimed)
	}
	after.end()
	return after.total
}
