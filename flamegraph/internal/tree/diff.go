package tree

import (
	"cmp"

	"github.com/sandprof/sandprof/window"
)

// Diff returns one tree with current's usage and, as Base, base's.
// With normalize, base is scaled so that the two totals are equal.
func Diff(base, current *Node, normalize bool) *Node {
	scale := NewScale(1, 1)
	if normalize {
		scale = NewScale(current.Total.Value, base.Total.Value)
	}
	var builder Builder
	var renamed []window.Frame
	moved := movedFiles(base, current)
	add := func(stack []window.Frame, weight Weight) {
		renamed = renamed[:0]
		for _, frame := range stack {
			frame.File = cmp.Or(moved[frame.File], frame.File)
			renamed = append(renamed, frame)
		}
		builder.Add(renamed, weight)
	}
	for stack, weight := range base.Stacks() {
		add(stack, Weight{Base: Usage{Value: scale.Next(weight.Value), Samples: weight.Samples}})
	}
	for stack, weight := range current.Stacks() {
		add(stack, Weight{Usage: weight.Usage})
	}
	return builder.Tree()
}
