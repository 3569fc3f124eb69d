package window

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/google/pprof/profile"
)

// LostProgram is the name under which every view shows a stream's Lost.CPU.
const LostProgram = "[lost windows]"

// Stream is what is known of one start of an agent.
type Stream struct {
	// Sandbox is as the last window describes it.
	Sandbox Sandbox
	ID      string
	// Windows is never empty, and is in the order of Seq and then of Start. No
	// original is in it twice, alone or inside a block, so its figures add.
	Windows []*Window
	// Sums hold the stacks of the sandbox's Summed windows, of whichever stream.
	Sums []*profile.Profile
	// StandsIn means that Sides made the stream of a host's figures.
	StandsIn bool
	// Branches is 1 unless a snapshot of the sandbox was resumed more than once.
	Branches int
	// Splits counts the windows that Resolve made, of a past that clones had each put into their own.
	Splits int
	// Unfinished counts the branches that do not end with a Last window: their
	// agent still runs or was killed, and what came after is unknown.
	Unfinished int
	// Missing counts the originals that are known to be absent, and Lost is what
	// they held. Lost.Dropped has those that each export said it gave up on.
	Missing uint64
	Lost    Totals
}

// Resolve sorts windows from any mix of sources into streams, in the order of
// their starts. It leaves out repeats and whatever a block contains, keeps every
// branch of a fork, and measures the gaps. It changes no window.
//
// A ring's ledger comes out as a stream of one empty window, with what the ring
// evicted as its Missing and Lost.
func Resolve(windows []*Window) []*Stream {
	type key struct{ sandbox, stream string }
	groups := map[key][]*Window{}
	for _, w := range graft(windows) {
		k := key{w.Sandbox.ID, w.Stream}
		if w.Evicted != nil {
			// A ledger changes its sandbox when it comes to cover several.
			k = key{"\xffledger", w.Stream}
		}
		groups[k] = append(groups[k], w)
	}
	streams := make([]*Stream, 0, len(groups))
	for _, group := range groups {
		slices.SortFunc(group, chainOrder)
		if last := group[len(group)-1]; last.Evicted != nil {
			streams = append(streams, ledgerStream(last))
		} else {
			streams = append(streams, resolveStream(group))
		}
	}
	slices.SortFunc(streams, func(a, b *Stream) int {
		return cmp.Or(cmp.Compare(a.Windows[0].Start, b.Windows[0].Start),
			cmp.Compare(a.Sandbox.ID, b.Sandbox.ID), cmp.Compare(a.ID, b.ID))
	})
	return streams
}

// chainOrder puts a block before what it contains, and of two windows that stand
// for the same originals, the more detailed first.
func chainOrder(a, b *Window) int {
	if a.Seq != b.Seq {
		return cmp.Compare(a.Seq, b.Seq)
	}
	return cmp.Or(
		cmp.Compare(b.Originals(), a.Originals()),
		cmp.Compare(a.Merged, b.Merged),
		cmp.Compare(b.stackCount(), a.stackCount()),
		byID(a, b),
	)
}

// byID breaks a tie in the same way for an original and for a block of it alone.
func byID(a, b *Window) int {
	lastA, lastB := a.LastID(), b.LastID()
	return cmp.Or(bytes.Compare(lastA[:], lastB[:]), bytes.Compare(a.ID[:], b.ID[:]))
}

func (w *Window) stackCount() int {
	if w.Stacks == nil {
		return 0
	}
	return len(w.Stacks.Sample)
}

func ledgerStream(ledger *Window) *Stream {
	lost := ledger.Evicted.Totals
	lost.Dropped = nil
	return &Stream{
		Sandbox: ledger.Sandbox, ID: ledger.Stream, Windows: []*Window{ledger},
		Branches: 1, Missing: ledger.Evicted.Windows, Lost: lost,
	}
}

// resolveStream takes one stream's windows in chainOrder.
func resolveStream(windows []*Window) *Stream {
	c := newChain(windows)
	slices.SortStableFunc(c.kept, func(a, b *Window) int {
		return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Start, b.Start))
	})
	last := c.kept[len(c.kept)-1]
	s := &Stream{Sandbox: last.Sandbox, ID: last.Stream, Windows: c.kept}
	for _, end := range s.measureGaps(c) {
		s.Branches++
		if !end.Last {
			s.Unfinished++
		}
	}
	if s.Branches > 1 {
		s.separateTwins()
	}
	for _, w := range c.kept {
		for export, count := range w.Totals.Dropped {
			if s.Lost.Dropped == nil {
				s.Lost.Dropped = map[string]uint64{}
			}
			s.Lost.Dropped[export] = max(s.Lost.Dropped[export], count)
		}
	}
	return s
}
