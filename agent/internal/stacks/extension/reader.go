package extension

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/window"
)

const (
	// patience is how long a Python stack waits for its native frames.
	patience = 200 * time.Millisecond
	// A thread that has not run for quietTime loses its ring.
	quietTime  = 3 * time.Second
	maxThreads = 512
)

type thread struct {
	// shot is nil for a thread that gets only Python's frames.
	shot *event.Shot
	// pending means that python was read for the look at cuedAt, and has not been reported.
	pending bool
	cuedAt  time.Duration
	python  []*window.Frame
	// sampled means that its native frames have come.
	sampled bool
	native  []*window.Frame
}

type reader struct {
	*runtime
	python  stacks.Reader
	space   *native.Space
	threads map[int]*thread
	// now is the time of the latest look.
	now             time.Duration
	gone, withdrawn bool
	// interpreter is the file that has been seen to hold the interpreter's loop.
	interpreter string
}

func (r *reader) Source() string { return r.python.Source() + ", with native frames from perf events" }

func (r *reader) Method() stacks.Method { return stacks.Sighted }

func (r *reader) Executing(int) bool { return false }

func (r *reader) Waiting(tid int, since time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return r.python.Waiting(tid, since, buffer)
}

func (r *reader) Close() {
	for _, t := range r.threads {
		r.closeShot(t.shot)
	}
	clear(r.threads)
	r.python.Close()
	r.space.Close()
}

// Stack arms the thread's event, and reads its Python frames.
func (r *reader) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	t := r.threads[tid]
	if t == nil {
		if len(r.threads) >= maxThreads {
			return buffer, stacks.ErrPending
		}
		t = &thread{}
		if !r.withdrawn {
			t.shot = r.openShot(tid)
		}
		r.threads[tid] = t
	}
	if t.pending && r.receive(t) {
		return buffer, stacks.ErrPending
	}
	if t.shot != nil && t.shot.Arm() != nil {
		r.closeShot(t.shot)
		t.shot = nil
	}
	frames, err := r.python.Stack(tid, t.python[:0])
	r.gone = r.gone || errors.Is(err, stacks.ErrGone)
	// If the last sample is still to come the thread has hardly run since, and this one answers for that look.
	if !t.pending {
		t.cuedAt = r.lookTime()
	}
	t.python, t.pending, t.sampled = frames, err == nil, false
	return buffer, stacks.ErrPending
}

func (r *reader) lookTime() time.Duration {
	if r.now > 0 {
		return r.now
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It cannot fail.
	return time.Duration(now.Nano())
}

// receive reports whether the thread's native frames have come.
func (r *reader) receive(t *thread) bool {
	if t.sampled || t.shot == nil {
		return t.sampled
	}
	if _, t.sampled = t.shot.Read(&r.snapshot); t.sampled {
		var whole bool
		r.pcs, whole = r.space.Unwind(&r.snapshot, r.pcs[:0])
		t.native = r.space.Name(r.pcs, whole, t.native[:0])
	}
	return t.sampled
}

func (r *reader) Collect(moment stacks.Moment, sink stacks.Sink) error {
	final := moment.Closing || moment.Last || r.gone || moment.Withdrawn != r.withdrawn
	r.now, r.withdrawn = moment.Now, moment.Withdrawn
	for tid, t := range r.threads {
		// Without the privilege to sample the kernel, no sample comes while the thread is in it.
		if t.pending && (r.receive(t) || final || t.shot == nil || r.sampler.UserOnly || r.now-t.cuedAt >= patience) {
			r.report(tid, t, sink)
		}
		// A window also closes before a checkpoint, which a perf event would make fail.
		if final || r.now-t.cuedAt >= quietTime {
			r.closeShot(t.shot)
			delete(r.threads, tid)
		}
	}
	if r.gone {
		return stacks.ErrGone
	}
	return nil
}

func (r *reader) report(tid int, t *thread, sink stacks.Sink) {
	r.frames = r.frames[:0]
	if t.sampled && len(t.python) == 0 {
		r.frames = append(r.frames, t.native...)
	} else if t.sampled {
		inner := r.insideInterpreter(t.native)
		r.frames = append(r.frames, inner[:min(len(inner), max(stacks.MaxDepth-len(t.python), 0))]...)
	}
	r.frames, t.pending = append(r.frames, t.python...), false
	sink.Seen(tid, t.cuedAt, r.frames)
}
