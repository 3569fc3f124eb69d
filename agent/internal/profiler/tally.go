package profiler

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/window"
)

// A tally this large asks for its window to be closed, which bounds memory
// without cutting any stack.
const (
	maxNodes       = 8 << 10
	maxStackFrames = 64 << 10
)

// nodeID is an index into tally.nodes. The first node has no frame. Its children
// are the roots of stacks, and their frames index tally.shares.
type nodeID int32

type edge struct {
	parent nodeID
	frame  int32
}

type node struct {
	edge
	depth, samples int32
	cpu, wait      time.Duration
}

type recentChild struct {
	frame         *window.Frame
	parent, child nodeID
}

// tally sums samples in a tree of frames.
type tally struct {
	nodes    []node
	children map[edge]nodeID
	frames   []window.Frame
	frameIDs map[window.Frame]int32
	shares   []marks.Share
	roots    map[marks.Share]nodeID
	// marked means that some root is under marks.
	marked bool
	// stackFrames sums the depths of the nodes that have samples.
	stackFrames int

	// One stack mostly repeats the last, whose frames and nodes are kept here, root first.
	lastShare  marks.Share
	lastFrames []*window.Frame
	lastNodes  []nodeID
	// Its innermost frames move among a few lines, which are found here without hashing their names.
	recent [32]recentChild
}

func newTally() *tally {
	return &tally{nodes: make([]node, 1), children: map[edge]nodeID{}, frameIDs: map[window.Frame]int32{}, roots: map[marks.Share]nodeID{}}
}

func (t *tally) root(share marks.Share) nodeID {
	id, known := t.roots[share]
	if !known {
		id = nodeID(len(t.nodes))
		t.nodes, t.roots[share] = append(t.nodes, node{edge: edge{frame: int32(len(t.shares))}, depth: 1}), id
		t.shares, t.marked = append(t.shares, share), t.marked || share.Scope != ""
	}
	return id
}

func (t *tally) child(parent nodeID, frame window.Frame) nodeID {
	id, known := t.frameIDs[frame]
	if !known {
		id = int32(len(t.frames))
		t.frames, t.frameIDs[frame] = append(t.frames, frame), id
	}
	link := edge{parent, id}
	child, known := t.children[link]
	if !known {
		child = nodeID(len(t.nodes))
		t.nodes, t.children[link] = append(t.nodes, node{edge: link, depth: t.nodes[parent].depth + 1}), child
	}
	return child
}

// bracketed returns the node for a program's CPU that has no stack. With no
// reason given, that is the program's own node.
func (t *tally) bracketed(share marks.Share, reason string) nodeID {
	id := t.root(share)
	if reason == "" {
		return id
	}
	return t.child(id, window.Frame{Function: reason})
}

// stack returns the node of a stack given innermost first.
func (t *tally) stack(share marks.Share, frames []*window.Frame) nodeID {
	if share != t.lastShare || len(t.lastNodes) == 0 {
		t.lastShare, t.lastFrames = share, t.lastFrames[:0]
		t.lastNodes = append(t.lastNodes[:0], t.root(share))
	}
	same := 0
	for same < len(frames) && same < len(t.lastFrames) && frames[len(frames)-1-same] == t.lastFrames[same] {
		same++
	}
	t.lastFrames, t.lastNodes = t.lastFrames[:same], t.lastNodes[:same+1]
	for _, frame := range slices.Backward(frames[:len(frames)-same]) {
		t.lastFrames = append(t.lastFrames, frame)
		t.lastNodes = append(t.lastNodes, t.recentChild(t.lastNodes[len(t.lastNodes)-1], frame))
	}
	return t.lastNodes[len(t.lastNodes)-1]
}

func (t *tally) recentChild(parent nodeID, frame *window.Frame) nodeID {
	slot := &t.recent[uint(frame.Line+len(frame.Function))%uint(len(t.recent))]
	if slot.frame != frame || slot.parent != parent {
		*slot = recentChild{frame, parent, t.child(parent, *frame)}
	}
	return slot.child
}

// stackOr is stack, with a bracketed frame in place of an empty one.
func (t *tally) stackOr(share marks.Share, frames []*window.Frame, reason string) nodeID {
	if len(frames) == 0 {
		return t.bracketed(share, reason)
	}
	return t.stack(share, frames)
}

func (t *tally) count(id nodeID, samples int) {
	n := &t.nodes[id]
	if n.samples == 0 {
		t.stackFrames += int(n.depth)
	}
	n.samples = int32(min(int(n.samples)+samples, math.MaxInt32))
}

func (t *tally) full() bool { return len(t.nodes) >= maxNodes || t.stackFrames >= maxStackFrames }

// rescale makes the stacks of each root sum to what is wanted of it. That of a root without any goes under a bracketed frame.
func (t *tally) rescale(wanted map[nodeID]time.Duration, reason func(program string) string) {
	rootOf, had := make([]nodeID, len(t.nodes)), map[nodeID]time.Duration{}
	weight := func(n *node) time.Duration { return n.cpu + time.Duration(n.samples) }
	for id := 1; id < len(t.nodes); id++ {
		if rootOf[id] = rootOf[t.nodes[id].parent]; rootOf[id] == 0 {
			rootOf[id] = nodeID(id)
		}
		had[rootOf[id]] += weight(&t.nodes[id])
	}
	left := maps.Clone(wanted)
	for id, root := range rootOf {
		if n := &t.nodes[id]; weight(n) > 0 {
			part := left[root] // the last takes all that is left
			if weight(n) < had[root] {
				part = time.Duration(float64(part) * float64(weight(n)) / float64(had[root]))
			}
			had[root], left[root], n.cpu = had[root]-weight(n), left[root]-part, part
		}
	}
	for _, root := range slices.Sorted(maps.Keys(left)) {
		if share := t.shares[t.nodes[root].frame]; left[root] > 0 {
			t.nodes[t.bracketed(share, reason(share.Program))].cpu += left[root]
		}
	}
}

func (t *tally) profile() *profile.Profile {
	builder := window.NewStackBuilder()
	var stack []window.Frame
	for id, n := range t.nodes {
		if n.cpu == 0 && n.samples == 0 && n.wait == 0 {
			continue
		}
		stack = slices.Grow(stack[:0], int(n.depth))[:n.depth]
		at := &t.nodes[id]
		for ; at.parent != 0; at = &t.nodes[at.parent] {
			stack[at.depth-1] = t.frames[at.frame]
		}
		share := t.shares[at.frame]
		stack[0] = window.Frame{Function: share.Program}
		if n.cpu > 0 || n.samples > 0 {
			builder.Add(stack, int64(n.samples), int64(n.cpu), share.Scope.Marks()...)
		}
		if n.wait > 0 {
			builder.AddWait(stack, int64(n.wait), share.Scope.Marks()...)
		}
	}
	return builder.Profile()
}
