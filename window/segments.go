package window

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// Segment is a run of one stream's windows that does not fork.
type Segment struct {
	// Name is a few hex digits that come from the segment's beginning, so it stays
	// the same as the segment grows or ages. A branch has the name of its last segment.
	Name string
	// Parent is the index of the segment at whose end this one begins, or -1.
	Parent int
	// Children are the segments that begin at its end, the earliest first. The last segment of a branch has none.
	Children []int
	// Windows is never empty.
	Windows []*Window
}

// Tree is a stream divided at its forks. Each of the stream's windows is in one
// segment, and a parent comes before its children. It has several roots only if
// all that they shared was lost.
type Tree []Segment

// Segments divides the stream at its forks.
func (s *Stream) Segments() Tree {
	followers := make([]int, len(s.Windows))
	for i := range s.Windows {
		if at := s.before(i); at >= 0 {
			followers[at]++
		}
	}
	var tree Tree
	segmentOf := make([]int, len(s.Windows))
	for i, w := range s.Windows {
		switch at := s.before(i); {
		case at < 0:
			segmentOf[i], tree = len(tree), append(tree, Segment{Parent: -1})
		case followers[at] == 1:
			segmentOf[i] = segmentOf[at]
		default:
			parent := segmentOf[at]
			tree[parent].Children = append(tree[parent].Children, len(tree))
			segmentOf[i], tree = len(tree), append(tree, Segment{Parent: parent})
		}
		tree[segmentOf[i]].Windows = append(tree[segmentOf[i]].Windows, w)
	}
	tree.name()
	return tree
}

// before returns the index of the window that the one at i follows, perhaps after a gap, or -1.
func (s *Stream) before(i int) int {
	w := s.Windows[i]
	for at := i - 1; at >= 0 && w.Parent != (ID{}) && s.Branches > 1; at-- {
		if s.Windows[at].LastID() == w.Parent {
			return at
		}
	}
	at := i - 1
	for at >= 0 && s.Windows[at].Seq >= w.Seq {
		at--
	}
	return at
}

// nameDigits makes a clash among a thousand segments a 3% chance. The later of the two is then named anew.
const nameDigits = 6

func (t Tree) name() {
	taken := make(map[string]bool, len(t))
	for i := range t {
		first := t[i].Windows[0]
		sum := sha256.Sum256(fmt.Append(nil, first.Stream, first.Seq, first.Nonce))
		for taken[hex.EncodeToString(sum[:nameDigits/2])] {
			sum = sha256.Sum256(fmt.Append(sum[:], i))
		}
		t[i].Name = hex.EncodeToString(sum[:nameDigits/2])
		taken[t[i].Name] = true
	}
}

// Find returns the index of the segment with a name, or -1.
func (t Tree) Find(name string) int {
	return slices.IndexFunc(t, func(s Segment) bool { return s.Name == name })
}

// Tips returns the last segment of each branch.
func (t Tree) Tips() []int {
	var tips []int
	for i := range t {
		if len(t[i].Children) == 0 {
			tips = append(tips, i)
		}
	}
	return tips
}

// Main returns the tip of the branch that stands for the stream where only one
// can: the last to end of those that finished, or else of all.
func (t Tree) Main() int {
	var best *Window
	main := -1
	for _, tip := range t.Tips() {
		end := t[tip].Windows[len(t[tip].Windows)-1]
		if best == nil || end.Last && !best.Last || end.Last == best.Last && end.End() >= best.End() {
			best, main = end, tip
		}
	}
	return main
}

// Line returns one line of history: the windows from the stream's start to the end of a segment, in order.
func (t Tree) Line(segment int) []*Window {
	var parts [][]*Window
	for at := segment; at >= 0; at = t[at].Parent {
		parts = append(parts, t[at].Windows)
	}
	slices.Reverse(parts)
	return slices.Concat(parts...)
}
