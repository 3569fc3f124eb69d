package tree

// WithoutLines returns a Plain tree in which the lines of a function are one frame.
func (n *Node) WithoutLines() *Node { return n.plain(false) }

// Plain returns a tree whose frames are as people read them.
func (n *Node) Plain() *Node { return n.plain(true) }

func (n *Node) plain(keepLines bool) *Node {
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
			function := child.Frame.Plain()
			if keepLines {
				merge(builder.child(into, function), child)
				continue
			}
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
