package python

import (
	"slices"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// The values of a frame's owner, from 3.11.
const (
	ownedByThread = iota
	ownedByGenerator
	_ // a frame object, which only a frame that has returned belongs to
	// An entry frame marks a call from C. 3.14 has two kinds.
	firstEntryOwner
	lastEntryOwner
)

const (
	// referenceTags are the bits that 3.14 and later borrow from a pointer in a frame.
	referenceTags = 3
	// chunkSize is the least that a chunk of the data stack holds.
	chunkSize = 16 << 10
	// headroom is how far past the innermost frame the next sample reads, for the stack to grow into.
	headroom = 1 << 10
)

// frame is a copy of what matters in one of the interpreter's frames.
type frame struct {
	address, previous, code uint64
	// instruction is a pointer into the bytecode or, before 3.11, f_lasti.
	instruction uint64
	// context tells apart most calls of different code objects at one address.
	context uint64
	// copyIndex says which thread's copy of the bytecode is running.
	copyIndex uint32
	owner     byte
	// fromC is set if C code called it, rather than the frame at previous.
	fromC bool
	// executing is set, from 3.11 to 3.13, unless it waits for a frame that it called directly.
	executing bool
	// freed is set, before 3.11, if it has returned and nothing refers to it.
	freed bool
	// recalled is set if place comes from the last sample, and entry is then not looked up.
	recalled bool

	entry *code
	place *window.Frame
}

func (r *reader) parseFrame(address uint64, data []byte) frame {
	f := frame{
		address:  address,
		previous: le.Uint64(data[r.FramePrevious:]),
		code:     le.Uint64(data[r.FrameCode:]) &^ referenceTags,
		context:  le.Uint64(data[r.FrameContext:])<<16 ^ le.Uint64(data[r.FrameContext+8:]),
	}
	if !r.HasDataStack() {
		f.instruction, f.freed = uint64(le.Uint32(data[r.FrameInstruction:])), le.Uint64(data) == 0
		return f
	}
	f.instruction, f.owner = le.Uint64(data[r.FrameInstruction:]), data[r.FrameOwner]
	f.fromC = r.FrameIsEntry != 0 && data[r.FrameIsEntry] != 0
	f.executing = r.FrameStackTop != 0 && int32(le.Uint32(data[r.FrameStackTop:])) < 0
	if r.FrameCopy != 0 {
		f.copyIndex = le.Uint32(data[r.FrameCopy:])
	}
	return f
}

// walk appends a state's frames to r.frames.
func (r *reader) walk(s *state) (truncated bool, err error) {
	if s.cframe != 0 && s.top == 0 {
		var ok bool
		if s.top, ok = r.snapshot.Word(s.cframe + r.CFrameCurrent); !ok {
			return false, errMoved
		}
	}
	first := len(r.frames)
	if truncated, err = r.follow(s.top); truncated || err != nil || !r.HasDataStack() || len(r.frames) == first {
		return truncated, err
	}
	r.expectGrowth(s.chunk, r.frames[first:])
	if s.cframe != 0 && r.frames[first].address != s.top {
		// A _PyCFrame that has been left points at its entry frame, so it is worth reading again.
		s.top, r.suspect = 0, true
	}
	err = r.settle(first)
	r.suspect = r.suspect || r.mayHaveReturned(r.frames[first:])
	return false, err
}

// follow appends the chain of frames that starts at address, without its entry frames.
func (r *reader) follow(address uint64) (truncated bool, err error) {
	first := len(r.frames)
	isEntry := true
	for steps := 0; address != 0; steps++ {
		data := r.snapshot.Bytes(address, r.FrameSize)
		if data == nil || address%8 != 0 || steps > 4*stacks.MaxDepth {
			return false, errMoved
		}
		f := r.parseFrame(address, data)
		isEntry = f.owner == firstEntryOwner || f.owner == lastEntryOwner
		switch {
		case isEntry:
			if len(r.frames) > first {
				r.frames[len(r.frames)-1].fromC = true
			}
		case f.owner > ownedByGenerator, f.freed && f.previous == 0:
			return false, errMoved
		case len(r.frames) < stacks.MaxDepth:
			r.frames = append(r.frames, f)
		case slices.ContainsFunc(r.frames, func(seen frame) bool { return seen.address == address }):
			return false, errMoved // a cycle
		default:
			r.frames = r.frames[:stacks.MaxDepth-1]
			return true, nil
		}
		address = f.previous
	}
	if r.HasEntryFrames() && !isEntry {
		return false, errMoved // a generator has yielded, and dropped its link
	}
	return false, nil
}

// expectGrowth has the next sample read the chunk in one piece, with room for deeper calls.
func (r *reader) expectGrowth(chunk uint64, frames []frame) {
	for i := range frames {
		if used := frames[i].address - chunk; used < chunkSize {
			r.snapshot.Expect(remote.Span(chunk, min(used+headroom, chunkSize)))
			return
		}
	}
}
