package ptrace

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// handoverCalls is about how many system calls it takes to pass to another thread and back.
const handoverCalls = 8

// tracer stops threads from a thread of its own. A thread that has not stopped cannot be detached, and
// would stop later with nobody watching. The only way to be rid of it is for its tracer to end.
type tracer struct {
	orders   chan order
	outcomes chan outcome
}

type order struct {
	tid  int
	read func()
}

type outcome struct {
	attached bool
	err      error
}

// stop calls read while a thread is stopped. It always leaves the thread free.
func (t *tracer) stop(tid int, read func()) error {
	if t.orders == nil {
		t.orders, t.outcomes = make(chan order), make(chan outcome, 1)
		go serve(t.orders, t.outcomes, nil)
	}
	rawsys.Count(handoverCalls)
	t.orders <- order{tid, read}
	result := <-t.outcomes
	if result.attached {
		t.orders = nil
	}
	return result.err
}

// serve ends its thread by returning while it is locked to it.
func serve(orders <-chan order, outcomes chan<- outcome, started chan<- struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// Go never ends the main thread, so keep it busy until another has been found.
		found := make(chan struct{})
		go serve(orders, outcomes, found)
		<-found
		runtime.UnlockOSThread()
		return
	}
	if started != nil {
		close(started)
	}
	for o := range orders {
		attached, err := whileStopped(o.tid, o.read)
		if outcomes <- (outcome{attached, err}); attached {
			return
		}
	}
}

func (t *tracer) close() {
	if t.orders != nil {
		close(t.orders)
		t.orders = nil
	}
}
