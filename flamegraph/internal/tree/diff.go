package tree

// Diff returns one tree with current's usage and, as Base, base's.
// With normalize, base's CPU is scaled so that the two totals are equal.
func Diff(base, current *Node, normalize bool) *Node {
	scale := NewScale(1, 1)
	if normalize {
		scale = NewScale(current.Total.CPU, base.Total.CPU)
	}
	var builder Builder
	for stack, weight := range base.Stacks() {
		builder.Add(stack, Weight{Base: Usage{CPU: scale.Next(weight.CPU), Samples: weight.Samples}})
	}
	for stack, weight := range current.Stacks() {
		builder.Add(stack, Weight{Usage: weight.Usage})
	}
	return builder.Tree()
}
