package tree

// WithoutLines returns a tree in which the lines of a function are one frame.
func (n *Node) WithoutLines() *Node {
	type line struct {
		node   *Node
		number int
	}
	var builder Builder
	widths := map[line]int64{}

	var merge func(into, from *Node)
	merge = func(into, from *Node) {
		into.Self.add(from.Self)
		for _, child := range from.Children {
			function := child.Frame
			function.Line = 0
			merged := builder.child(into, function)

			this := line{merged, child.Frame.Line}
			widths[this] += child.Total.Width()
			if widths[this] > widths[line{merged, merged.HottestLine}] {
				merged.HottestLine = this.number
			}
			merge(merged, child)
		}
	}
	merge(&builder.root, n)
	return builder.Tree()
}
