package python

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
)

const (
	// maxStates bounds the walk over all interpreters and their threads.
	maxStates = 8192
	// maxStatesPerThread bounds how many interpreters one thread is followed through.
	maxStatesPerThread = 16
	// A reader forgets threads that have gone quiet, keeping between these numbers.
	minThreads, maxThreads = 32, 1024
	// searchInterval is the most samples between searches for a thread that has no frames.
	searchInterval = 64
)

// thread is what is remembered of a kernel thread between samples.
type thread struct {
	// tid is its id in our PID namespace, and inner in its own.
	tid, inner int
	samples    uint64
	recent     bool
	// executing says that it held the interpreter in the last sample.
	executing bool
	// states are its PyThreadStates, newest interpreter first. A native thread has none.
	states []state
	// newest is the head of the main interpreter's list when states was found.
	newest state
	plan   []remote.Range

	// root identifies its outermost frame in the last sample, and is 0 if it had none.
	root      uint64
	candidate sighting
}

// state is a PyThreadState.
type state struct {
	address, interpreter uint64
	// owner is the thread's id or, in older versions, its pthread_t.
	owner uint64
	// top is the innermost frame. In 3.11 and 3.12 the walk gets it from cframe.
	top, cframe uint64
	// chunk is the newest piece of the data stack.
	chunk uint64
	// active is known from 3.12.
	active bool
}

func (r *reader) thread(tid int) *thread {
	t := r.threads[tid]
	if t == nil {
		if len(r.threads) >= r.threadLimit {
			r.forgetQuietThreads()
		}
		t = &thread{tid: tid}
		r.threads[tid] = t
	}
	t.recent = true
	return t
}

func (r *reader) forgetQuietThreads() {
	maps.DeleteFunc(r.threads, func(_ int, t *thread) bool {
		quiet := !t.recent
		t.recent = false
		return quiet
	})
	if len(r.threads) >= maxThreads {
		clear(r.threads)
	}
	r.threadLimit = min(len(r.threads)+minThreads, maxThreads)
}

// readState reads the PyThreadState at address, and returns the next in its list too.
func (r *reader) readState(address uint64) (s state, next uint64, ok bool) {
	owner := r.ThreadPthread
	if r.HasNativeID() {
		owner = r.ThreadNativeID
	}
	data := r.snapshot.Bytes(address, max(r.ThreadNext, r.ThreadInterpreter, owner, r.ThreadFrame, r.ThreadChunk, r.ThreadStatus)+8)
	if data == nil {
		return state{}, 0, false
	}
	s = state{
		address: address, interpreter: le.Uint64(data[r.ThreadInterpreter:]), owner: le.Uint64(data[owner:]),
		top: le.Uint64(data[r.ThreadFrame:]), chunk: le.Uint64(data[r.ThreadChunk:]),
		active: r.ThreadStatus != 0 && data[r.ThreadStatus]>>r.ThreadActiveBit&1 != 0,
	}
	if r.HasCFrame() {
		s.top, s.cframe = 0, s.top
	}
	return s, le.Uint64(data[r.ThreadNext:]), true
}

// readTops brings a thread's states up to date, and reports whether they are still its own.
func (r *reader) readTops(t *thread) bool {
	for i, known := range t.states {
		s, _, ok := r.readState(known.address)
		if !ok || s.owner != known.owner || s.interpreter != known.interpreter {
			return false
		}
		// The C library gives a dead thread's pthread_t to the next thread.
		if !r.HasNativeID() && (r.memory.Batches() || r.checkIsDue(t)) && r.ownerID(s) != t.inner {
			return false
		}
		t.states[i] = s
	}
	return true
}

// holdsInterpreter reports whether one of a thread's states, as last read, is the one in use.
func (r *reader) holdsInterpreter(t *thread) bool {
	var current uint64
	if r.RuntimeCurrentThread != 0 && r.memory.Batches() { // a call of its own would save nothing
		current, _ = r.snapshot.Word(r.Runtime + r.RuntimeCurrentThread)
	}
	return slices.ContainsFunc(t.states, func(s state) bool { return s.active || s.address == current })
}

// mayHaveNewState says whether to search again for a thread that has no frames.
// A new state goes to the head of its list, but may be given to its thread later.
func (r *reader) mayHaveNewState(t *thread) bool {
	if bits.OnesCount64(t.samples) == 1 || t.samples%searchInterval == 0 {
		return true
	}
	head, _ := r.snapshot.Word(r.mainInterpreter + r.InterpreterThreads)
	s, _, _ := r.readState(head)
	return s.address != t.newest.address || s.owner != t.newest.owner
}

// findStates searches every interpreter for the thread's states.
func (r *reader) findStates(t *thread) error {
	if !r.checkProcess() {
		return stacks.ErrGone
	}
	t.inner = r.tasks.inner(t.tid)
	t.states, t.newest, r.mainInterpreter = t.states[:0], state{}, 0
	var oldest state
	steps := 0
	for interpreter := r.newestInterpreter; interpreter != 0; {
		address, ok := r.snapshot.Word(interpreter + r.InterpreterThreads)
		t.newest, _, _ = r.readState(address)
		for ; ok && address != 0 && steps < maxStates; steps++ {
			if oldest, address, ok = r.readState(address); !ok || oldest.interpreter != interpreter {
				return errDoubtful
			}
			if r.ownerID(oldest) == t.inner && len(t.states) < maxStatesPerThread {
				t.states = append(t.states, oldest)
			}
		}
		next, _ := r.snapshot.Word(interpreter + r.InterpreterNext)
		if steps++; !ok || steps > maxStates {
			return errDoubtful
		}
		if next == 0 {
			r.mainInterpreter = interpreter
		}
		interpreter = next
	}
	if len(t.states) == 0 && oldest.address != 0 && r.tasks.isMainInDisguise(t.tid, r.ownerID(oldest)) {
		t.states, t.inner = append(t.states, oldest), r.ownerID(oldest)
	}
	return nil
}

// ownerID returns the id of a state's thread in the process's own PID namespace, or 0.
func (r *reader) ownerID(s state) int {
	if r.HasNativeID() {
		return int(s.owner)
	}
	return pthreadID(&r.snapshot, s.owner, hostPthreads, r.GlibcTID)
}
