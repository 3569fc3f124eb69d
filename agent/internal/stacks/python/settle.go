package python

import (
	"slices"

	"github.com/sandprof/sandprof/agent/internal/stacks"
)

// A running thread can return and call many times between the reading of its
// current frame and the copying of its data stack. The copy is nearly of one
// moment, so the top of the stack is taken from it: frames that have returned
// are dropped, and frames pushed since are added. Doing only the first would
// charge brief functions' time to their callers.

// settle corrects the innermost of r.frames[first:].
func (r *reader) settle(first int) error {
	frames := r.frames[first:]
	for i := len(frames) - 2; i >= 0; i-- {
		caller, callee := &frames[i+1], &frames[i]
		direct := !callee.fromC && callee.owner == ownedByThread
		// From 3.14 a frame's code is cleared as it returns.
		if direct && (callee.code == 0 || caller.executing || r.isUnstarted(caller)) {
			r.frames = slices.Delete(r.frames, first, first+i+1)
			break
		}
		if callee.code == 0 {
			return errMoved
		}
		if direct {
			r.calls.add(caller, callee)
		}
	}
	for range maxAdded {
		callee, ok := r.pushedSince(r.frames[first:])
		if !ok {
			break
		}
		r.frames = slices.Insert(r.frames, first, callee)
	}
	return nil
}

// maxAdded bounds the frames that settle adds.
const maxAdded = 32

// isUnstarted reports whether a frame has just been pushed, so that whatever lies after it is older.
func (r *reader) isUnstarted(f *frame) bool {
	if f.instruction-(f.code+r.CodeBytecode-2) > 2 {
		return false
	}
	known := r.codes.get(codeKey{r.id, f.code})
	return known != nil && !known.hidden
}

// pushedSince returns the frame that the innermost one was calling when the copy was made.
func (r *reader) pushedSince(frames []frame) (frame, bool) {
	caller := &frames[0]
	// A generator's frame lies in the generator, not on the data stack.
	last := slices.IndexFunc(frames, func(f frame) bool { return f.owner == ownedByThread })
	if caller.executing || last < 0 || len(r.frames) >= stacks.MaxDepth {
		return frame{}, false
	}
	known := r.codes.get(codeKey{r.id, frames[last].code})
	if known == nil {
		return frame{}, false
	}
	address := frames[last].address + r.FrameSize + 8*uint64(known.slots)
	data := r.snapshot.Peek(address, r.FrameSize)
	if data == nil {
		return frame{}, false
	}
	callee := r.parseFrame(address, data)
	direct := callee.previous == caller.address && !callee.fromC && callee.owner == ownedByThread
	if !direct || !r.calls.has(caller, &callee) {
		return frame{}, false
	}
	// It may be only half written.
	callee.entry = r.codes.get(codeKey{r.id, callee.code})
	return callee, callee.entry != nil && r.offset(&callee) >= 0
}

// mayHaveReturned reports whether the innermost frame looks like the remains of
// a call from C, whose caller may since have become another function. A frame
// that is being traced looks the same.
func (r *reader) mayHaveReturned(frames []frame) bool {
	f := &frames[0]
	return r.FrameStackTop != 0 && len(frames) > 1 && f.fromC && f.owner == ownedByThread && !f.executing
}

// callSet remembers which instructions were lately seen calling which code. Only
// such a call is ever added to a stack, since a frame left over from an earlier
// call can look like a live one.
type callSet [2048]uint32

func (c *callSet) add(caller, callee *frame) {
	slot, tag := c.locate(caller, callee)
	*slot = tag
}

func (c *callSet) has(caller, callee *frame) bool {
	slot, tag := c.locate(caller, callee)
	return *slot == tag
}

func (c *callSet) locate(caller, callee *frame) (slot *uint32, tag uint32) {
	const mixer = 0x9E3779B97F4A7C15
	hash := (caller.instruction*mixer ^ callee.code) * mixer
	return &c[hash>>48%uint64(len(c))], uint32(hash>>16) | 1
}

// sighting counts the readings in a row, within one sample, that ended at the same root.
type sighting struct {
	root  uint64
	count int
}

// confirmRoot guards against a chain that was cut short, which would show an
// inner function as a root. A thread's root seldom changes, so a new one must
// be seen twice.
func (t *thread) confirmRoot(frames []frame) error {
	var root uint64
	isGenerator := false
	if len(frames) > 0 {
		f := &frames[len(frames)-1]
		root = f.code
		isGenerator = f.previous == 0 && (f.owner == ownedByGenerator || f.entry.generator)
	}
	if root == t.root || len(t.states) == 0 {
		t.root = root
		return nil
	}
	if root != t.candidate.root {
		t.candidate = sighting{root: root}
	}
	t.candidate.count++
	// Before 3.12 a generator that has yielded looks like one that C code runs
	// with nothing beneath it, which is far less common.
	if isGenerator && (t.root != 0 || t.candidate.count < maxAttempts) {
		return errMoved
	}
	if t.candidate.count < 2 {
		return errDoubtful
	}
	t.root = root
	return nil
}
