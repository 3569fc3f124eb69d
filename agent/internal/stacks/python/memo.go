package python

import "github.com/sandprof/sandprof/window"

// The outer frames of a stack mostly stand still from one sample to the next.
// Naming them again would cost more than all the rest of a deep stack's reading.

// position is what a frame's name and line follow from.
type position struct{ code, instruction, context uint64 }

// memo is a frame of the last sample. Its place is nil unless its code has earned trust.
type memo struct {
	position
	place *window.Frame
}

func (f *frame) position() position { return position{f.code, f.instruction, f.context} }

// recall gives their places to the frames that have not moved, except the root.
func (t *thread) recall(frames []frame) {
	for depth := 1; depth < min(len(frames), len(t.memos)); depth++ {
		if f, m := &frames[len(frames)-1-depth], &t.memos[depth]; f.position() == m.position {
			f.place, f.recalled = m.place, m.place != nil
		}
	}
}

// memorise keeps the frames, which have been named, outermost first.
func (t *thread) memorise(frames []frame, schedule *schedule) {
	for depth := range frames {
		f := &frames[len(frames)-1-depth]
		m := memo{position: f.position()}
		if f.recalled || !f.entry.isModule && !f.entry.onProbation(schedule) {
			m.place = f.place
		}
		t.memos = append(t.memos, m)
	}
}
