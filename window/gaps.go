package window

import "slices"

// measureGaps sets Missing and Lost, and returns the windows in which branches end.
func (s *Stream) measureGaps(c *chain) (ends []*Window) {
	continued := map[*Window]bool{}
	for _, w := range c.kept {
		continued[c.keptByTip[w.Parent]] = true
	}
	// Branches that fork inside a gap share it.
	bridged := map[ID]bool{}
	for i, w := range c.kept {
		if w.Seq > 0 && !bridged[w.Parent] && !c.accountsForParentOf(w, c.kept[:i]) {
			bridged[w.Parent] = w.Parent != ID{}
			before := predecessor(w, ends, c.kept[:i])
			ends = slices.DeleteFunc(ends, func(end *Window) bool { return end == before })
			s.addGap(before, w.Seq, w.totalsBefore())
		}
		if !continued[w] {
			ends = append(ends, w)
		}
	}
	if w := c.overhang; w != nil && !slices.ContainsFunc(ends, func(end *Window) bool { return end.NextSeq() >= w.NextSeq() }) {
		s.addGap(c.kept[len(c.kept)-1], w.NextSeq(), w.Totals)
	}
	if len(ends) == 0 {
		// Only made-up ids can form a loop.
		return c.kept[len(c.kept)-1:]
	}
	return ends
}

// lookBack bounds the search among earlier windows, against a guest that makes up forks.
const lookBack = 1024

// accountsForParentOf reports whether w's parent is kept, alone or inside a block.
func (c *chain) accountsForParentOf(w *Window, earlier []*Window) bool {
	if c.keptByTip[w.Parent] != nil {
		return true
	}
	if !w.AfterBreak && c.anyByTip[w.Parent] == nil {
		return false
	}
	// A clone forks from the middle of a block when its source never noticed the snapshot.
	wall := w.totalsBefore().Wall
	return slices.ContainsFunc(earlier[max(len(earlier)-lookBack, 0):], func(block *Window) bool {
		return block.Seq < w.Seq && w.Seq < block.NextSeq() && block.totalsBefore().Wall <= wall && wall <= block.Totals.Wall
	})
}

// predecessor returns the window after which the gap before w most likely
// begins, or nil if it begins with the stream. The end of a branch is likelier
// than a fork, and likeliest if its clock runs on into w's.
func predecessor(w *Window, ends, earlier []*Window) *Window {
	before := w.totalsBefore()
	latest := func(candidates []*Window, sameClock bool) (best *Window) {
		for _, c := range candidates[max(len(candidates)-lookBack, 0):] {
			fits := c.NextSeq() < w.Seq && c.Totals.Wall <= before.Wall || c.NextSeq() == w.Seq && w.Parent == ID{}
			if sameClock {
				fits = fits && w.Start.Sub(c.End()) == before.Wall-c.Totals.Wall
			}
			if fits && (best == nil || c.NextSeq() > best.NextSeq()) {
				best = c
			}
		}
		return best
	}
	if best := latest(ends, true); best != nil {
		return best
	}
	if best := latest(ends, false); best != nil {
		return best
	}
	return latest(earlier, false)
}

// totalsBefore returns the stream's running totals at the window's start.
func (w *Window) totalsBefore() Totals {
	return Totals{
		Wall:     max(w.Totals.Wall-w.Wall, 0),
		CPU:      max(w.Totals.CPU-w.CPU(), 0),
		AgentCPU: max(w.Totals.AgentCPU-w.Agent.CPU, 0),
	}
}

// addGap counts what lies between a window, or the stream's start if it is nil,
// and the point at which the stream had reached seq and totals.
func (s *Stream) addGap(before *Window, seq uint64, totals Totals) {
	var from Totals
	var fromSeq uint64
	if before != nil {
		from, fromSeq = before.Totals, before.NextSeq()
	}
	if seq <= fromSeq {
		return
	}
	s.Missing += seq - fromSeq
	s.Lost.Wall = plus(s.Lost.Wall, max(totals.Wall-from.Wall, 0))
	s.Lost.CPU = plus(s.Lost.CPU, max(totals.CPU-from.CPU, 0))
	s.Lost.AgentCPU = plus(s.Lost.AgentCPU, max(totals.AgentCPU-from.AgentCPU, 0))
}
