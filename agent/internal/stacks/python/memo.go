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

// memos is one thread's last stack, outermost first.
type memos struct {
	owner  *thread
	frames []memo
}

// memoTable serves the few threads that are running, in all processes.
type memoTable struct {
	slots [4]memos
	next  int
}

func (table *memoTable) of(t *thread) *memos {
	for i := range table.slots {
		if table.slots[i].owner == t {
			return &table.slots[i]
		}
	}
	slot := &table.slots[table.next]
	table.next = (table.next + 1) % len(table.slots)
	slot.owner, slot.frames = t, slot.frames[:0]
	return slot
}

func (f *frame) position() position { return position{f.code, f.instruction, f.context} }

// recall gives their places to the frames that have not moved, except the root.
func (last *memos) recall(frames []frame) {
	for depth := 1; depth < min(len(frames), len(last.frames)); depth++ {
		if f, m := &frames[len(frames)-1-depth], &last.frames[depth]; f.position() == m.position {
			f.place, f.recalled = m.place, m.place != nil
		}
	}
}

// memorise keeps the frames, which have been named.
func (last *memos) memorise(frames []frame, schedule *schedule) {
	for depth := range frames {
		f := &frames[len(frames)-1-depth]
		m := memo{position: f.position()}
		if f.recalled || !f.entry.isModule && !f.entry.onProbation(schedule) {
			m.place = f.place
		}
		last.frames = append(last.frames, m)
	}
}
