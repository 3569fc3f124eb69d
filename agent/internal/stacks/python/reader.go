package python

import (
	"errors"
	"hash/maphash"
	"time"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/locate"
	"github.com/sandprof/sandprof/window"
)

const (
	// maxAttempts bounds the readings of one stack.
	maxAttempts = 7
	// attemptsPerTop is how many of them wait for the same innermost frame to run
	// again. Starting afresh each time would favour callers over brief callees.
	attemptsPerTop = 3
	// markSize is the length of the mark by which exec is noticed.
	markSize = 32
)

var (
	// errMoved means that the frames read are not all from one moment.
	errMoved = errors.New("frames moved")
	// errDoubtful asks for a reading that shares nothing with the last.
	errDoubtful = errors.New("stack is unconfirmed")
)

// origin is where a reading of a stack starts.
type origin int

const (
	fromRuntime origin = iota
	fromStates
	fromSameTop
)

type reader struct {
	stacks.Direct
	*shared
	locate.Interpreter
	id     uint64
	memory remote.Memory
	tasks  taskIDs

	// mark is the hash of the bytes at markAddress, which only exec changes.
	markAddress, mark uint64

	threads     map[int]*thread
	threadLimit int
	// newestInterpreter heads the list of interpreters, and mainInterpreter ends it.
	newestInterpreter, mainInterpreter uint64

	// These are the types of objects that were found to be code and str.
	codeType, stringType uint64
}

func newReader(s *shared, interpreter locate.Interpreter, memory remote.Memory, tasks taskIDs) (*reader, error) {
	s.readers++
	r := &reader{
		shared: s, Interpreter: interpreter, id: s.readers, memory: memory, tasks: tasks,
		markAddress: interpreter.StackEnd - markSize, threads: map[int]*thread{},
	}
	if interpreter.StackEnd == 0 {
		r.markAddress = interpreter.Runtime
	}
	r.snapshot.Take(memory, nil)
	mark := r.snapshot.Bytes(r.markAddress, markSize)
	if mark == nil {
		return nil, stacks.ErrGone
	}
	r.mark = maphash.Bytes(r.seed, mark)
	return r, nil
}

func (r *reader) Source() string { return r.Build() + ", read from memory" }

func (r *reader) Close() {
	r.memory.Close()
	r.codes.drop(r.id)
}

func (r *reader) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	t := r.thread(tid)
	t.samples++
	t.candidate = sighting{}
	var err error
	for attempt := range maxAttempts {
		last := attempt == maxAttempts-1
		r.snapshot.Take(r.memory, t.plan)
		if r.checkIsDue(t) && !r.checkProcess() {
			return buffer, stacks.ErrGone
		}
		from := fromStates
		if last {
			from = fromRuntime // the fault may be that a state has been freed
		} else if errors.Is(err, errMoved) && attempt%attemptsPerTop != 0 {
			from = fromSameTop
		}
		var stack []*window.Frame
		stack, err = r.read(t, from, buffer)
		switch {
		case r.snapshot.Err() != nil, errors.Is(err, stacks.ErrGone):
			// If permission was withdrawn, attaching again will say so.
			return buffer, stacks.ErrGone
		case err == nil && !last && r.suspect:
			err = errMoved
		case err == nil:
			return stack, nil
		}
	}
	return buffer, stacks.ErrTorn
}

func (r *reader) Waiting(tid int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return r.Stack(tid, buffer)
}

func (r *reader) Executing(tid int) bool {
	t := r.threads[tid]
	return t != nil && t.executing
}

func (r *reader) checkIsDue(t *thread) bool { return t.samples%r.schedule().process == 1 }

// checkProcess reports whether the process still runs the same program, and looks for new interpreters in it.
func (r *reader) checkProcess() bool {
	mark := r.snapshot.Bytes(r.markAddress, markSize)
	if mark == nil || maphash.Bytes(r.seed, mark) != r.mark {
		return false
	}
	r.newestInterpreter, _ = r.snapshot.Word(r.Runtime + r.RuntimeInterpreters)
	return true
}

func (r *reader) read(t *thread, from origin, stack []*window.Frame) ([]*window.Frame, error) {
	truncated, err := r.collect(t, from)
	t.executing = r.holdsInterpreter(t)
	t.plan = r.snapshot.Plan(t.plan)
	if err != nil {
		return nil, err
	}
	if stack, err = r.appendNames(t, stack); err != nil {
		return nil, err
	}
	if truncated {
		return append(stack, truncatedFrame), nil
	}
	return stack, t.confirmRoot(r.frames)
}

// collect sets r.frames to the thread's frames, innermost first.
func (r *reader) collect(t *thread, from origin) (truncated bool, err error) {
	if from == fromSameTop {
		return r.walkStates(t)
	}
	if from == fromStates && r.newestInterpreter == r.mainInterpreter && r.readTops(t) {
		truncated, err = r.walkStates(t)
		if err != nil || len(r.frames) > 0 || !r.mayHaveNewState(t) {
			return truncated, err
		}
	}
	if err := r.findStates(t); err != nil {
		return false, err
	}
	if r.newestInterpreter == r.mainInterpreter {
		// The next sample will not search, so its plan need not hold every thread.
		r.plan = r.snapshot.Plan(r.plan)
	}
	if !r.readTops(t) {
		return false, errDoubtful
	}
	return r.walkStates(t)
}

// walkStates joins the stacks that a thread has in each interpreter.
func (r *reader) walkStates(t *thread) (truncated bool, err error) {
	r.frames, r.suspect = r.frames[:0], false
	for i := range t.states {
		if truncated, err = r.walk(&t.states[i]); truncated || err != nil {
			break
		}
	}
	return truncated, err
}

var truncatedFrame = &window.Frame{Function: window.FrameTruncated}
