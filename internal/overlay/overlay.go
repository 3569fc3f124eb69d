// Package overlay lays stretches of time over each other and tells what held at each moment.
package overlay

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Span is a stretch of time. Its Slices divide it; without any, nothing is known of it but its length.
type Span struct {
	Start  window.Instant
	Wall   time.Duration
	Slices []window.Slice
}

// Moment is a stretch of time in which no span or slice begins or ends.
type Moment struct {
	Start window.Instant
	Wall  time.Duration
	State
}

// State combines the spans that cover a moment.
type State struct {
	// Live counts them, and First is the lowest index among them.
	Live, First int
	// IdleShare is that of the least idle. A slice does not say which part of it
	// was idle, so this is exact only where all but one are wholly idle, or one wholly busy.
	IdleShare float64
	// Cores, RSS, PSS, Heap and LiveHeap are sums.
	Cores                    float64
	RSS, PSS, Heap, LiveHeap int64
	// Sandbox is the highest reading: all spans look at the same thing.
	Sandbox int64
}

func (s State) with(other State) State {
	return State{
		Live:      s.Live + other.Live,
		First:     min(s.First, other.First),
		IdleShare: min(s.IdleShare, other.IdleShare),
		Cores:     s.Cores + other.Cores,
		RSS:       s.RSS + other.RSS,
		PSS:       s.PSS + other.PSS,
		Heap:      s.Heap + other.Heap,
		LiveHeap:  s.LiveHeap + other.LiveHeap,
		Sandbox:   max(s.Sandbox, other.Sandbox),
	}
}

// Sweep visits, in order, every moment that a span covers. Each slice costs
// the logarithm of the number of spans that are live with it.
func Sweep(spans []Span, visit func(Moment)) {
	waiting := make([]int, len(spans))
	for i := range waiting {
		waiting[i] = i
	}
	slices.SortFunc(waiting, func(a, b int) int { return cmp.Or(cmp.Compare(spans[a].Start, spans[b].Start), a-b) })

	var live lanes
	var now window.Instant
	for len(waiting) > 0 || live.all().Live > 0 {
		all := live.all()
		next := window.Instant(math.MaxInt64)
		if all.Live > 0 {
			next = all.end
		}
		starts := len(waiting) > 0 && (all.Live == 0 || spans[waiting[0]].Start < next)
		if starts {
			next = spans[waiting[0]].Start
		}
		if all.Live > 0 && next > now {
			visit(Moment{Start: now, Wall: next.Sub(now), State: all.State})
		}
		now = next
		if starts {
			live.add(waiting[0], spans[waiting[0]])
			waiting = waiting[1:]
		} else {
			live.advance(all.lane)
		}
	}
}

// Union returns the time that at least one span covers.
func Union(spans []Span) (total time.Duration) {
	Sweep(spans, func(m Moment) { total += m.Wall })
	return total
}

// Owned gives each moment to the first span that covers it, and returns each span's time.
func Owned(spans []Span) []time.Duration {
	owned := make([]time.Duration, len(spans))
	Sweep(spans, func(m Moment) { owned[m.First] += m.Wall })
	return owned
}
