package load

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"time"

	"github.com/sandprof/sandprof/window"
)

// sandbox is one that is alive.
type sandbox struct {
	number, task int
	// stream differs from run to run, so that a second run of a fleet is not taken for a fork of the first.
	stream uint64
	// parent is its sender's alone, and all that follows the schedule's.
	parent window.ID

	random          *rand.Rand
	life, busyTime  time.Duration
	share           float64
	place, busyLeft int
	upcoming        step
}

// step is a window that has yet to be encoded.
type step struct {
	sandbox *sandbox
	variant *variant
	seq     uint64
	nonce   uint64
	start   window.Instant
	totals  window.Totals
	last    bool
}

func (s *step) end() window.Instant { return s.start.Add(s.variant.wall) }

// schedule gives a fleet's windows in the order of their ends. It holds only the sandboxes that are alive.
type schedule struct {
	*Generator
	start window.Instant
	born  int
	alive byEnd
}

func (g *Generator) schedule(start window.Instant) *schedule {
	return &schedule{Generator: g, start: start}
}

func (g *Generator) birthOf(number int) time.Duration {
	return time.Duration(float64(g.fleet.Ramp) * float64(number) / float64(g.fleet.Sandboxes))
}

// lifeOf draws from a log-normal distribution, cut at three standard deviations.
func (g *Generator) lifeOf(number int) (time.Duration, *rand.Rand) {
	random := rand.New(rand.NewPCG(g.fleet.Seed, uint64(number)*0x9e3779b97f4a7c15))
	return time.Duration(float64(g.fleet.Life) * math.Exp(g.fleet.Spread*min(max(random.NormFloat64(), -3), 3))), random
}

// span is a time within which the whole fleet lives and ends.
func (g *Generator) span() (span time.Duration) {
	for number := range g.fleet.Sandboxes {
		life, _ := g.lifeOf(number)
		span = max(span, g.birthOf(number)+life)
	}
	return span + idleLength + time.Second
}

func (s *schedule) next() (next step, more bool) {
	for s.born < s.fleet.Sandboxes && (len(s.alive) == 0 || s.start.Add(s.birthOf(s.born)) <= s.alive[0].upcoming.end()) {
		heap.Push(&s.alive, s.newborn(s.born))
		s.born++
	}
	if len(s.alive) == 0 {
		return step{}, false
	}
	box := s.alive[0]
	if next = box.upcoming; next.last {
		heap.Pop(&s.alive)
	} else {
		s.plan(box, next.seq+1, next.end())
		heap.Fix(&s.alive, 0)
	}
	return next, true
}

func (s *schedule) newborn(number int) *sandbox {
	life, random := s.lifeOf(number)
	busy := s.fleet.Busy
	box := &sandbox{
		number: number, task: number % s.fleet.Tasks, stream: random.Uint64() ^ uint64(s.start), random: random, life: life,
		share: busy + min(busy, 1-busy)*(random.Float64()-0.5), place: random.IntN(len(s.pool.busy)),
	}
	s.plan(box, 0, s.start.Add(s.birthOf(number)))
	return box
}

// plan draws a sandbox's next window. It begins with work, and works again, for a few windows, whenever it has fallen short of its share.
func (s *schedule) plan(box *sandbox, seq uint64, start window.Instant) {
	const longestStretch = 5
	totals := box.upcoming.totals
	if box.busyLeft == 0 && box.share > 0 {
		stretch := 1 + box.random.IntN(longestStretch)
		// Judged by what would follow, so that at its end it is as often over its share as under it.
		ahead := time.Duration(stretch) * busyLength / 2
		if seq == 0 {
			box.busyLeft = 1
		} else if float64(box.busyTime+ahead) <= box.share*float64(totals.Wall+ahead+idleLength) {
			box.busyLeft = stretch
		}
	}
	box.place = (box.place + 1) % len(s.pool.busy)
	v := &s.pool.idle[box.place]
	if box.busyLeft > 0 {
		v = &s.pool.busy[box.place]
		box.busyLeft, box.busyTime = box.busyLeft-1, box.busyTime+v.wall
	}
	totals.Wall, totals.CPU, totals.AgentCPU = totals.Wall+v.wall, totals.CPU+v.cpu, totals.AgentCPU+v.agentCPU
	box.upcoming = step{box, v, seq, box.random.Uint64(), start, totals, totals.Wall+v.wall/2 > box.life}
}

// byEnd is a heap, with the sandbox whose window ends first on top.
type byEnd []*sandbox

func (h byEnd) Len() int           { return len(h) }
func (h byEnd) Less(i, j int) bool { return h[i].upcoming.end() < h[j].upcoming.end() }
func (h byEnd) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byEnd) Push(box any)      { *h = append(*h, box.(*sandbox)) }

func (h *byEnd) Pop() any {
	box := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return box
}
