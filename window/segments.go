package window

// Segment is a run of one stream's windows that does not fork.
type Segment struct {
	// Parent is the index of the segment at whose end this one begins, or -1.
	Parent  int
	Windows []*Window
}

// Segments divides the stream at its forks. A parent comes before its children,
// and the segments that are nobody's parent are the ends of the branches.
func (s *Stream) Segments() []Segment {
	before, followers := make([]int, len(s.Windows)), make([]int, len(s.Windows))
	byTip := map[ID]int{}
	for i, w := range s.Windows {
		at, linked := byTip[w.Parent]
		if !linked || w.Parent == (ID{}) {
			for at = i - 1; at >= 0 && s.Windows[at].Seq >= w.Seq; {
				at--
			}
		}
		if before[i], byTip[w.LastID()] = at, i; at >= 0 {
			followers[at]++
		}
	}
	var segments []Segment
	segmentOf := make([]int, len(s.Windows))
	for i, w := range s.Windows {
		switch at := before[i]; {
		case at >= 0 && followers[at] == 1:
			segmentOf[i] = segmentOf[at]
		case at >= 0:
			segmentOf[i], segments = len(segments), append(segments, Segment{Parent: segmentOf[at]})
		default:
			segmentOf[i], segments = len(segments), append(segments, Segment{Parent: -1})
		}
		segments[segmentOf[i]].Windows = append(segments[segmentOf[i]].Windows, w)
	}
	return segments
}
