// Package stacks is what the agent asks of a source of stacks. Each has a package
// of its own below this one.
//
// A process gets the Reader of the best Runtime that takes it. The Feed, which is the
// kernel's own sampler, covers the rest. No source adds CPU: all only say where the
// CPU that was measured has gone, so none is counted twice.
package stacks

import (
	"errors"
	"time"

	"github.com/sandprof/sandprof/window"
)

// MaxDepth bounds a stack. A deeper one keeps its innermost frames, under
// window.FrameTruncated.
const MaxDepth = 512

var (
	// ErrOtherRuntime means that the process does not run this runtime, or has not yet
	// loaded it. The agent asks again as it uses more CPU, even if a worse Runtime took it.
	ErrOtherRuntime = errors.New("not this runtime")
	// ErrGone means that the process has exited or replaced its program.
	ErrGone = errors.New("process image is gone")
	// ErrPending means that the stack has been asked for, and there is none to give yet.
	ErrPending = errors.New("stack is yet to come")
	// ErrTorn means that the stack moved while it was being read.
	ErrTorn = errors.New("stack changed while it was read")
)

// Runtime recognises its processes. It is used from one goroutine.
type Runtime interface {
	// Attach prepares to read a process. Any error other than ErrOtherRuntime and ErrGone
	// is final, and is shown to the user as the reason that the program lacks this runtime's stacks.
	// A process that ends without a Reader is offered once more, in case it has left a report.
	Attach(pid int) (Reader, error)
}

// Method says how a Reader comes by its stacks.
type Method int

// The methods.
const (
	// Read means that Stack answers at once.
	Read Method = iota
	// Sighted means that Collect calls Sink.Seen. Stack is then only a cue, and its result is ignored.
	Sighted
	// Weighed means that Collect calls Sink.Used, and Stack is never called.
	Weighed
)

// Reader reads the stacks of one process.
type Reader interface {
	// Source names the runtime and the method, such as "CPython 3.12, read from memory".
	Source() string
	Method() Method
	// Stack appends a thread's frames to buffer, innermost first. The id is the
	// thread's in the agent's PID namespace. A thread that is running none of the
	// runtime's code gives no frames and no error. Frames are never changed once
	// returned, and the same place in the code tends to give the same pointer.
	Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error)
	// Executing reports whether the last Stack found the thread running the runtime's
	// own code, which spares asking the kernel. It is false where that is unknown.
	Executing(tid int) bool
	// Waiting is Stack for a thread that has slept since a time. After ErrPending it is asked again,
	// and any frames that came with that hold meanwhile.
	// With no frames, or another error, the thread's native stack is used.
	Waiting(tid int, since time.Duration, buffer []*window.Frame) ([]*window.Frame, error)
	// Collect hands over what the runtime has reported since the last call, and never waits.
	// It is called at each look, so it should cost next to nothing while the process is idle.
	// ErrGone has the process detached, and any other error is shown as a note.
	Collect(moment Moment, sink Sink) error
	// Close releases the reader's descriptors, and undoes what it did to a process that lives on.
	Close()
}

// Moment describes a look.
type Moment struct {
	// Now is the kernel's CLOCK_MONOTONIC, as are all times in this package.
	Now time.Duration
	// Interval is the time that the agent wants between two samples of a busy thread.
	// Fixed means that the user chose it.
	Interval time.Duration
	Fixed    bool
	// Used is all the CPU of the process so far, and Quiet how long it has used none. For a Feed they are the whole tree's.
	Used, Quiet time.Duration
	// Closing means that the window closes next, and Last that no look follows, mostly because the process has ended.
	Closing, Last bool
	// Withdrawn means that a snapshot is expected, which a perf event would make fail.
	Withdrawn bool
}

// Sink takes what a runtime reports of one process. Frames are innermost first, and the slice may be used again.
type Sink interface {
	// Seen says where a thread was at one time, whether or not it was on a processor. The
	// agent weighs it by the thread's own clock. Each thread's calls come in order of time.
	Seen(tid int, at time.Duration, frames []*window.Frame)
	// Used gives a stack of a CPU profile of the whole process.
	Used(frames []*window.Frame, samples int, cpu time.Duration)
	// Allocated estimates what a stack has allocated, whether or not it is still in use.
	Allocated(frames []*window.Frame, bytes int64)
	// Heap gives what the runtime's own allocator holds, and the part of that in use.
	Heap(allocator string, held, live int64)
	Note(topic window.Topic, reason string)
}

// Direct completes a Reader whose Method is Read.
type Direct struct{}

// Method implements Reader.
func (Direct) Method() Method { return Read }

// Collect implements Reader.
func (Direct) Collect(Moment, Sink) error { return nil }

// Reporting completes a Reader that has all its stacks from Collect.
type Reporting struct{}

// Stack implements Reader.
func (Reporting) Stack(_ int, buffer []*window.Frame) ([]*window.Frame, error) { return buffer, nil }

// Executing implements Reader.
func (Reporting) Executing(int) bool { return false }

// Waiting implements Reader.
func (Reporting) Waiting(_ int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return buffer, nil
}
