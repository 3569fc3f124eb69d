package fleet

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

const mostSteps = 60

// axis divides the time from start to end into steps that begin at round times.
type axis struct {
	start, end, first window.Instant
	step              time.Duration
	steps             int
}

// newAxis takes steps that the store's stretches fit, so that few of those need be read.
func newAxis(start, end window.Instant) axis {
	const s, m, h = time.Second, time.Minute, time.Hour
	lengths := []time.Duration{2 * s, 5 * s, 10 * s, 20 * s, 2 * m, 10 * m, h, 3 * h, 6 * h, 12 * h, 24 * h}
	a := axis{start: start, end: max(end, start+1)}
	for i := 0; a.steps == 0 || a.steps > mostSteps+1; i++ {
		if a.step *= 2; i < len(lengths) {
			a.step = lengths[i]
		}
		a.first = start - start%window.Instant(a.step)
		a.steps = int((a.end-1-a.first)/window.Instant(a.step)) + 1
	}
	return a
}

func (a *axis) startOf(step int) window.Instant { return a.first.Add(time.Duration(step) * a.step) }

// seconds is the length of a step, less what lies beyond the ends.
func (a *axis) seconds(step int) float64 {
	return min(a.startOf(step+1), a.end).Sub(max(a.startOf(step), a.start)).Seconds()
}

// point is what was used in one step.
type point struct{ usd, cpuSeconds, byteSeconds float64 }

func (p *point) add(other point, share float64) {
	p.usd, p.cpuSeconds, p.byteSeconds = p.usd+other.usd*share, p.cpuSeconds+other.cpuSeconds*share, p.byteSeconds+other.byteSeconds*share
}

// spread adds used evenly from one instant to another. What lies beyond an end of the axis goes to the step there.
func (a *axis) spread(into []point, used point, from, to window.Instant) {
	from, to = min(max(from, a.start), a.end-1), min(to, a.end)
	to = max(to, from+1)
	for step := int(from.Sub(a.first) / a.step); step < a.steps && a.startOf(step) < to; step++ {
		into[step].add(used, float64(min(to, a.startOf(step+1))-max(from, a.startOf(step)))/float64(to-from))
	}
}

func (a *axis) series(points []point, priced bool) Series {
	s := Series{CPUCores: make([]float64, a.steps), MemoryBytes: make([]float64, a.steps)}
	for step, p := range points {
		s.CPUCores[step], s.MemoryBytes[step] = p.cpuSeconds/a.seconds(step), p.byteSeconds/a.seconds(step)
		if priced {
			s.USD = append(s.USD, p.usd)
		}
	}
	return s
}
