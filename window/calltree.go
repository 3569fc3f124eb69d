package window

import (
	"cmp"
	"slices"

	"github.com/google/pprof/profile"
)

// weight is a sample's values.
type weight struct{ samples, cpu, wait int64 }

func weightOf(values []int64) weight {
	return weight{values[ValueSamples], values[ValueCPU], values[ValueWait]}
}

func (w *weight) add(other weight) {
	w.samples += other.samples
	w.cpu += other.cpu
	w.wait += other.wait
}

// plus stops at maxValue, and takes no account of what is negative.
func (w weight) plus(other weight) weight {
	return weight{plus(w.samples, max(other.samples, 0)), plus(w.cpu, max(other.cpu, 0)), plus(w.wait, max(other.wait, 0))}
}

// callTree sums stacks. Node 0 stands above the programs, and a node comes after its parent.
type callTree struct {
	nodes    []callNode
	frames   []Frame
	frameIDs map[Frame]int32
	// marked has the nodes of the programs under marks, and marksAt those marks.
	marked  map[markedRoot]int32
	marksAt map[int32]string
	// left is what the sums may still grow by.
	left weight
}

type callNode struct {
	frame, parent, depth    int32
	firstChild, nextSibling int32
	// self ended in this frame, and cut in frames below it that were folded away.
	self, cut weight
}

// truncatedFrame is the id of FrameTruncated in every tree.
const truncatedFrame = 0

// newCallTree has room for about so many frames, since growing leaves more garbage than the tree's size.
func newCallTree(frames int) *callTree {
	t := &callTree{
		nodes:    make([]callNode, 1, 1+2*frames),
		frames:   make([]Frame, 0, 1+frames),
		frameIDs: make(map[Frame]int32, 1+frames),
		marked:   map[markedRoot]int32{},
		marksAt:  map[int32]string{},
		left:     weight{maxValue, maxValue, maxValue},
	}
	t.frameID(Frame{Function: FrameTruncated})
	return t
}

func (t *callTree) frameID(frame Frame) int32 {
	id, known := t.frameIDs[frame]
	if !known {
		id = int32(len(t.frames))
		t.frames = append(t.frames, frame)
		t.frameIDs[frame] = id
	}
	return id
}

func (t *callTree) child(parent, frame int32) int32 {
	for at := t.nodes[parent].firstChild; at != 0; at = t.nodes[at].nextSibling {
		if t.nodes[at].frame == frame && (parent != 0 || t.marksAt[at] == "") {
			return at
		}
	}
	return t.newChild(parent, frame)
}

func (t *callTree) program(frame Frame, marks string) int32 {
	frame = cleanFrame(frame)
	if marks == "" {
		return t.child(0, t.frameID(frame))
	}
	root := markedRoot{frame.Function, marks}
	if t.marked[root] == 0 {
		t.marked[root] = t.newChild(0, t.frameID(frame))
		t.marksAt[t.marked[root]] = marks
	}
	return t.marked[root]
}

func (t *callTree) newChild(parent, frame int32) int32 {
	above := t.nodes[parent]
	t.nodes = append(t.nodes, callNode{frame: frame, parent: parent, depth: above.depth + 1, nextSibling: above.firstChild})
	t.nodes[parent].firstChild = int32(len(t.nodes) - 1)
	return t.nodes[parent].firstChild
}

// add adds a profile's stacks, with their frames cleaned and their programs renamed.
// Only the roots in keepMarks stay under their marks.
func (t *callTree) add(p *profile.Profile, renamed map[string]string, keepMarks map[markedRoot]weight) {
	var stack, previous []Frame
	path := []int32{0} // the nodes of the previous stack, whose start the next one mostly shares
	for _, sample := range p.Sample {
		if len(sample.Value) < valueCount {
			continue
		}
		stack, previous = AppendFrames(previous[:0], sample), stack
		if len(stack) > 0 && renamed[stack[0].Function] != "" {
			stack[0].Function = renamed[stack[0].Function]
		}
		cut := len(stack) == 0 || len(stack) >= maxDepth || stack[len(stack)-1] == t.frames[truncatedFrame]
		if cut {
			stack = stack[:max(min(len(stack), maxDepth)-1, 0)]
		}
		shared := 0
		if len(stack) > 0 {
			root := rootOf(sample)
			if _, kept := keepMarks[root]; !kept {
				root.marks = ""
			}
			program := t.program(stack[0], root.marks)
			if len(path) < 2 || path[1] != program {
				path, previous = append(path[:1], program), previous[:0]
			}
			for shared = 1; shared < min(len(stack), len(previous)) && stack[shared] == previous[shared]; {
				shared++
			}
		}
		path = path[:shared+1]
		for _, frame := range stack[shared:] {
			path = append(path, t.child(path[len(path)-1], t.frameID(cleanFrame(frame))))
		}

		value := weight{
			samples: min(max(sample.Value[ValueSamples], 0), t.left.samples),
			cpu:     min(max(sample.Value[ValueCPU], 0), t.left.cpu),
			wait:    min(max(sample.Value[ValueWait], 0), t.left.wait),
		}
		t.left.add(weight{-value.samples, -value.cpu, -value.wait})
		if leaf := &t.nodes[path[len(path)-1]]; cut {
			leaf.cut.add(value)
		} else {
			leaf.self.add(value)
		}
	}
}

// preorder lists the nodes depth first, in an order that depends only on their frames.
func (t *callTree) preorder() []int32 {
	order := make([]int32, 0, len(t.nodes))
	for pending := []int32{0}; len(pending) > 0; {
		at := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		order = append(order, at)
		first := len(pending)
		for child := t.nodes[at].firstChild; child != 0; child = t.nodes[child].nextSibling {
			pending = append(pending, child)
		}
		slices.SortFunc(pending[first:], func(i, j int32) int {
			a, b := &t.frames[t.nodes[j].frame], &t.frames[t.nodes[i].frame]
			return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Function, b.Function), cmp.Compare(a.Line, b.Line),
				cmp.Compare(t.marksAt[j], t.marksAt[i]))
		})
	}
	return order
}
