// Package tree holds the one call tree that every rendering is made from.
package tree

import (
	"cmp"
	"iter"
	"slices"

	"github.com/sandprof/sandprof/window"
)

// Usage is what one profile spent in a node.
type Usage struct {
	// Value is in the profile's unit.
	Value   int64
	Samples int64
}

// Weight is a node's usage. Base is zero unless the tree is a diff.
type Weight struct {
	Usage
	Base Usage
}

// Width is the room that a node takes. A diff gives room to both profiles,
// so that what went away is as visible as what appeared.
func (w Weight) Width() int64 { return w.Value + w.Base.Value }

func (w *Weight) add(other Weight) {
	w.Value += other.Value
	w.Samples += other.Samples
	w.Base.Value += other.Base.Value
	w.Base.Samples += other.Base.Samples
}

// Node is a frame reached by one path. The root has no frame; its children are programs.
type Node struct {
	Frame window.Frame
	// HottestLine is set by WithoutLines: the line of Frame's function that weighed most here.
	HottestLine int
	// Total is Self plus the children's Total.
	Self, Total Weight
	// Children are in order of falling width, then of name.
	Children []*Node
}

// Walk yields every node under n, parents first, with the stack that ends in it.
// The stack is valid until the next step.
func (n *Node) Walk() iter.Seq2[[]window.Frame, *Node] {
	return func(yield func([]window.Frame, *Node) bool) {
		var stack []window.Frame
		var descend func(*Node) bool
		descend = func(parent *Node) bool {
			for _, child := range parent.Children {
				stack = append(stack, child.Frame)
				if !yield(stack, child) || !descend(child) {
					return false
				}
				stack = stack[:len(stack)-1]
			}
			return true
		}
		descend(n)
	}
}

// Stacks yields the stacks that have a weight of their own. Each is valid until the next step.
func (n *Node) Stacks() iter.Seq2[[]window.Frame, Weight] {
	return func(yield func([]window.Frame, Weight) bool) {
		for stack, node := range n.Walk() {
			if node.Self != (Weight{}) && !yield(stack, node.Self) {
				return
			}
		}
	}
}

// Builder gathers stacks into a tree. Its zero value is ready.
type Builder struct {
	// MostFrames, if set, bounds the tree. Beyond it a new call counts as its caller's window.FrameTruncated.
	MostFrames int

	root  Node
	count int
	// indexed has the children of nodes with more than fewChildren. Most have one, and an entry for each would double the tree's size.
	indexed map[edge]*Node
	// path is the nodes of the last stack, with which the next one often begins.
	path []*Node
}

const fewChildren = 8

type edge struct {
	parent *Node
	frame  window.Frame
}

// Add adds weight to a stack, given root first. It does not keep the slice.
func (b *Builder) Add(stack []window.Frame, weight Weight) {
	if weight == (Weight{}) {
		return
	}
	node, shared := &b.root, 0
	for shared < min(len(stack), len(b.path)) && b.path[shared].Frame == stack[shared] {
		node, shared = b.path[shared], shared+1
	}
	b.path = b.path[:shared]
	for _, frame := range stack[shared:] {
		if b.MostFrames > 0 && b.count >= b.MostFrames && b.find(node, frame) == nil {
			node = b.child(node, window.Frame{Function: window.FrameTruncated})
			break
		}
		node = b.child(node, frame)
		b.path = append(b.path, node)
	}
	node.Self.add(weight)
}

// Tree returns the root of what was added.
func (b *Builder) Tree() *Node {
	sumAndSort(&b.root)
	return &b.root
}

func (b *Builder) find(parent *Node, frame window.Frame) *Node {
	if len(parent.Children) > fewChildren {
		return b.indexed[edge{parent, frame}]
	}
	for _, child := range parent.Children {
		if child.Frame == frame {
			return child
		}
	}
	return nil
}

func (b *Builder) child(parent *Node, frame window.Frame) *Node {
	if child := b.find(parent, frame); child != nil {
		return child
	}
	child := &Node{Frame: frame}
	parent.Children, b.count = append(parent.Children, child), b.count+1
	if len(parent.Children) == fewChildren+1 {
		for _, sibling := range parent.Children[:fewChildren] {
			b.index(parent, sibling)
		}
	}
	if len(parent.Children) > fewChildren {
		b.index(parent, child)
	}
	return child
}

func (b *Builder) index(parent, child *Node) {
	if b.indexed == nil {
		b.indexed = map[edge]*Node{}
	}
	b.indexed[edge{parent, child.Frame}] = child
}

func sumAndSort(node *Node) {
	node.Total = node.Self
	for _, child := range node.Children {
		sumAndSort(child)
		node.Total.add(child.Total)
	}
	slices.SortFunc(node.Children, func(a, b *Node) int {
		return cmp.Or(
			cmp.Compare(b.Total.Width(), a.Total.Width()),
			cmp.Compare(a.Frame.Function, b.Frame.Function),
			cmp.Compare(a.Frame.File, b.Frame.File),
			cmp.Compare(a.Frame.Line, b.Frame.Line),
		)
	})
}
