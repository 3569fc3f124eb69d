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
	// Until the tree is summed, a node's Total.Value is its hottest line's width. So only its other lines need an entry.
	cooler := map[line]int64{}
	weigh := func(node *Node, number int, width int64) {
		hottest := &node.Total.Value
		if number == node.HottestLine || *hottest == 0 && width > 0 {
			node.HottestLine, *hottest = number, *hottest+width
		} else if width += cooler[line{node, number}]; width > *hottest {
			cooler[line{node, node.HottestLine}] = *hottest
			node.HottestLine, *hottest = number, width
		} else {
			cooler[line{node, number}] = width
		}
	}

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
			weigh(merged, child.Frame.Line, child.Total.Width())
			merge(merged, child)
		}
	}
	merge(&builder.root, n)
	return builder.Tree()
}
