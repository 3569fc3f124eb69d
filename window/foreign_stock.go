package window

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"
)

// interval is a stretch of time that is never empty: a moment takes a nanosecond.
type interval struct{ from, to Instant }

func intervalOf(start Instant, wall time.Duration) interval {
	return interval{start, start.Add(max(wall, 1))}
}

func (w *Window) interval() interval { return intervalOf(w.Start, w.Wall) }

func (i interval) length() time.Duration { return i.to.Sub(i.from) }

// overlap is 0 or less for intervals that are apart.
func (i interval) overlap(other interval) time.Duration {
	return min(i.to, other.to).Sub(max(i.from, other.from))
}

// union joins, in place, the intervals that overlap or meet.
func union(intervals []interval) []interval {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	joined := intervals[:0]
	for _, i := range intervals {
		if last := len(joined) - 1; last >= 0 && i.from <= joined[last].to {
			joined[last].to = max(joined[last].to, i.to)
		} else {
			joined = append(joined, i)
		}
	}
	return joined
}

// ending returns a union from its first interval that ends after an instant.
func ending(union []interval, after Instant) []interval {
	return union[sort.Search(len(union), func(i int) bool { return union[i].to > after }):]
}

// branch is a window that takes grafts.
type branch struct {
	*Window
	copied bool
	// twin means that a clone closed its own version of this window. What they share is found by comparing stacks.
	twin bool
}

// edit returns the window as a copy that may be changed, but for its stacks, which may only be replaced.
func (b *branch) edit() *Window {
	if !b.copied {
		stacks := b.Stacks
		b.Window, b.copied = b.clone(), true
		b.Stacks = stacks
	}
	return b.Window
}

func (b *branch) note(note Note) {
	if !slices.Contains(b.Notes, note) {
		w := b.edit()
		w.Notes = append(w.Notes, note)
	}
}

// stock is the windows of one sandbox that will count, to be found by time.
type stock struct {
	// branches are in the order of their starts.
	branches []*branch
	// reach is a binary tree in an array, with the latest end among the branches under each node.
	reach []Instant
	// covered is the time that the agents account for, with their pauses and lost windows.
	covered []interval
}

// newStock also returns the windows that blocks supersede, from which Resolve learns of forks and gaps.
func newStock(native []*Window) (s *stock, superseded []*Window) {
	streams := map[string][]*Window{}
	for _, w := range native {
		streams[w.Stream] = append(streams[w.Stream], w)
	}
	type opening struct {
		seq    uint64
		parent ID
		nonce  string
		start  Instant
	}
	type version struct {
		opening
		last ID
	}
	openingOf := func(w *Window) opening { return opening{w.Seq, w.Parent, w.Nonce, w.Start} }
	s = &stock{}
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		windows := streams[name]
		slices.SortFunc(windows, chainOrder)
		kept, openings, versions := newChain(windows).kept, map[opening]int{}, map[version]bool{}
		for _, w := range kept {
			openings[openingOf(w)]++
			versions[version{openingOf(w), w.LastID()}] = true
		}
		// A repeat of a kept window could win over its changed copy.
		superseded = append(superseded, slices.DeleteFunc(windows, func(w *Window) bool { return versions[version{openingOf(w), w.LastID()}] })...)
		before := &Window{Start: maxValue}
		for _, w := range kept {
			s.branches = append(s.branches, &branch{Window: w, twin: openings[openingOf(w)] > 1})
			covered, lost := w.interval(), max(w.totalsBefore().Wall-before.Totals.Wall, 0)
			covered.from = min(max(covered.from.Add(-plus(lost, w.Paused+w.Unobserved)), 0), before.End())
			s.covered, before = append(s.covered, covered), w
		}
	}
	s.covered = union(s.covered)
	s.index()
	return s, superseded
}

func (s *stock) index() {
	slices.SortStableFunc(s.branches, func(a, b *branch) int { return cmp.Compare(a.Start, b.Start) })
	leaves := 1
	for leaves < len(s.branches) {
		leaves *= 2
	}
	s.reach = make([]Instant, 2*leaves)
	for i, b := range s.branches {
		s.reach[leaves+i] = b.interval().to
	}
	for node := leaves - 1; node > 0; node-- {
		s.reach[node] = max(s.reach[2*node], s.reach[2*node+1])
	}
}

func (s *stock) covers(w *Window) bool {
	later := ending(s.covered, w.Start)
	return len(later) > 0 && later[0].overlap(w.interval()) > 0
}

// firstFrom returns the index of the first branch that does not start before an instant.
func (s *stock) firstFrom(at Instant) int {
	return sort.Search(len(s.branches), func(i int) bool { return s.branches[i].Start >= at })
}

// during returns the latest branches that overlap an interval, so many at most, in order.
func (s *stock) during(i interval, most int) (found []*branch) {
	end := s.firstFrom(i.to)
	var visit func(node, first, count int)
	visit = func(node, first, count int) {
		switch {
		case first >= end || s.reach[node] <= i.from || len(found) >= most:
		case count == 1:
			found = append(found, s.branches[first])
		default:
			visit(2*node+1, first+count/2, count/2)
			visit(2*node, first, count/2)
		}
	}
	visit(1, 0, len(s.reach)/2)
	slices.Reverse(found)
	return found
}

// next returns the branch that follows an instant, or else the last.
func (s *stock) next(at Instant) *branch { return s.branches[min(s.firstFrom(at), len(s.branches)-1)] }

func (s *stock) windows() []*Window {
	windows := make([]*Window, len(s.branches))
	for i, b := range s.branches {
		windows[i] = b.Window
	}
	return windows
}

// timeOutside returns the part of an interval that no agent accounts for.
func (s *stock) timeOutside(i interval) time.Duration {
	const mostRuns = 1024
	outside, later := i.length(), ending(s.covered, i.from)
	for k := 0; k < min(len(later), mostRuns) && later[k].from < i.to; k++ {
		outside -= later[k].overlap(i)
	}
	return outside
}
