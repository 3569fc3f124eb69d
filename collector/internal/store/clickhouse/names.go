package clickhouse

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/window"
)

// summed is a stack with its sums. Its term is nil if that is lost.
type summed struct {
	key  uint64
	sums values
	term *window.Term
}

func (s *summed) weight() int64 { return s.sums[window.ValueCPU] + s.sums[window.ValueWait] }

// name looks up the heaviest stacks. What a program has beyond those is truncated.
func (m *summing) name(ctx context.Context, sums map[uint64]values, cut bool) error {
	stacks := make([]summed, 0, len(sums))
	rests, keys := map[uint64]values{}, make(map[uint64]bool, min(len(sums), m.most))
	for key, own := range sums {
		if key&programBit != 0 {
			rests[key&^programBit], keys[key&^programBit] = own, true
		} else {
			stacks = append(stacks, summed{key: key, sums: own})
		}
	}
	slices.SortFunc(stacks, func(a, b summed) int { return cmp.Or(cmp.Compare(b.weight(), a.weight()), cmp.Compare(a.key, b.key)) })
	stacks, cut = stacks[:min(len(stacks), m.most)], cut || len(stacks) > m.most
	for _, stack := range stacks {
		keys[stack.key] = true
	}
	terms, err := m.terms(ctx, keys)
	if err != nil {
		return err
	}
	for i := range stacks {
		stacks[i].term = terms[stacks[i].key]
	}
	named := slices.DeleteFunc(stacks, func(s summed) bool { return s.term == nil })
	// Neighbours that begin alike are quick to spell and to draw. The heavy ones still come first, for a graph that fills.
	const ofLikeWeight = 4096
	for some := range slices.Chunk(named, ofLikeWeight) {
		slices.SortFunc(some, func(a, b summed) int { return slices.Compare(a.term.Frames, b.term.Frames) })
	}
	m.Stacks = func(yield func([]window.Frame, values) bool) {
		if yield([]window.Frame{{Function: window.UnprofiledProgram}, {Function: window.FrameNotSampled}}, values{window.ValueCPU: m.unprofiled}) {
			yieldStacks(named, terms, maps.Clone(rests), cut || len(named) < len(stacks), yield)
		}
	}
	return nil
}

// yieldStacks takes each stack out of its program's rest, and ends with the rests.
func yieldStacks(stacks []summed, terms map[uint64]*window.Term, rests map[uint64]values, cut bool, yield func([]window.Frame, values) bool) {
	s := speller{terms: terms}
	for _, stack := range stacks {
		frames := s.spell(stack.term)
		if len(frames) == 0 {
			cut = true
			continue
		}
		program := stack.term.Frames[0]
		if rests[program] = plus(rests[program], stack.sums, -1); !yield(frames, stack.sums) {
			return
		}
	}
	for program, rest := range rests {
		var frames []window.Frame
		if terms[program] != nil {
			frames = append(frames, terms[program].Frame)
		}
		// Without a cut, a rest is only rounding.
		if cut && !yield(append(frames, window.Frame{Function: window.FrameTruncated}), values{max(rest[0], 0), max(rest[1], 0), max(rest[2], 0)}) {
			return
		}
	}
}

// speller looks up only those frames of a stack that the one before it did not begin with.
type speller struct {
	terms  map[uint64]*window.Term
	keys   []uint64
	frames []window.Frame
}

// spell returns none if any is lost. They are valid until the next call, and may be appended to.
func (s *speller) spell(stack *window.Term) []window.Frame {
	if stack == nil {
		return nil
	}
	shared := 0
	for shared < min(len(s.frames), len(stack.Frames)) && s.keys[shared] == stack.Frames[shared] {
		shared++
	}
	s.keys, s.frames = stack.Frames, s.frames[:shared]
	for _, key := range stack.Frames[shared:] {
		frame := s.terms[key]
		if frame == nil {
			return nil
		}
		s.frames = append(s.frames, frame.Frame)
	}
	return s.frames
}
