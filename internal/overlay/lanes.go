package overlay

import "github.com/sandprof/sandprof/window"

// lanes holds the live spans at the leaves of a tournament tree, whose root
// combines them all and knows whose slice ends first.
type lanes struct {
	// tree has its root at 1, and lane i at len(ahead)+i.
	tree []node
	// ahead has, for each lane, the slices still to come.
	ahead [][]window.Slice
	free  []int
}

type node struct {
	State
	// end is when the first slice ends, and lane is where it is.
	end  window.Instant
	lane int
}

func (l *lanes) all() node {
	if len(l.tree) == 0 {
		return node{}
	}
	return l.tree[1]
}

func (l *lanes) add(index int, span Span) {
	if len(l.free) == 0 {
		l.grow()
	}
	lane := l.free[len(l.free)-1]
	l.free = l.free[:len(l.free)-1]
	first := window.Slice{Wall: span.Wall}
	if len(span.Slices) > 0 {
		first, l.ahead[lane] = span.Slices[0], span.Slices[1:]
	}
	l.set(lane, leaf(lane, index, span.Start, first))
}

// advance moves a lane on to its next slice, or frees it.
func (l *lanes) advance(lane int) {
	ahead := l.ahead[lane]
	if len(ahead) == 0 {
		l.free = append(l.free, lane)
		l.set(lane, node{})
		return
	}
	current := l.tree[len(l.ahead)+lane]
	l.ahead[lane] = ahead[1:]
	l.set(lane, leaf(lane, current.First, current.end, ahead[0]))
}

func leaf(lane, index int, start window.Instant, slice window.Slice) node {
	wall := float64(max(slice.Wall, 1))
	return node{lane: lane, end: start.Add(slice.Wall), State: State{
		Live:      1,
		First:     index,
		IdleShare: float64(slice.Idle) / wall,
		Cores:     float64(slice.CPU) / wall,
		RSS:       slice.RSS,
		PSS:       slice.PSS,
		Heap:      slice.Heap,
		LiveHeap:  slice.Live,
		Sandbox:   slice.Sandbox,
	}}
}

func (l *lanes) set(lane int, value node) {
	at := len(l.ahead) + lane
	l.tree[at] = value
	for at /= 2; at > 0; at /= 2 {
		l.combine(at)
	}
}

func (l *lanes) combine(at int) {
	first, second := &l.tree[2*at], &l.tree[2*at+1]
	if first.Live == 0 || second.Live > 0 && second.end < first.end {
		first, second = second, first
	}
	l.tree[at] = *first
	if second.Live > 0 {
		l.tree[at].State = first.with(second.State)
	}
}

func (l *lanes) grow() {
	before := len(l.ahead)
	after := max(2*before, 1)
	tree := make([]node, 2*after)
	copy(tree[after:], l.tree[before:])
	l.tree = tree
	for lane := before; lane < after; lane++ {
		l.ahead, l.free = append(l.ahead, nil), append(l.free, lane)
	}
	for at := after - 1; at > 0; at-- {
		l.combine(at)
	}
}
