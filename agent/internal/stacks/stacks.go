// Package stacks is what the agent asks of a language runtime. Each runtime has
// a package of its own below this one.
package stacks

import (
	"errors"

	"github.com/sandprof/sandprof/window"
)

// MaxDepth bounds a stack. A deeper one keeps its innermost frames, under
// window.FrameTruncated.
const MaxDepth = 512

var (
	// ErrOtherRuntime means that the process does not run this runtime, or has
	// not yet loaded it. The agent asks again as the process uses more CPU.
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
	// Attach prepares to read a process without pausing it. Any error other than
	// ErrOtherRuntime and ErrGone is final, and is shown to the user as the reason
	// that the program has no stacks.
	Attach(pid int) (Reader, error)
}

// Reader reads the stacks of one process.
type Reader interface {
	// Source names the runtime and the method, such as "CPython 3.12, read from memory".
	Source() string
	// Stack appends a thread's frames to buffer, innermost first. The id is the
	// thread's in the agent's PID namespace. A thread that is running none of the
	// runtime's code gives no frames and no error. Frames are never changed once
	// returned, and the same place in the code tends to give the same pointer.
	Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error)
	// Executing reports whether the last Stack found the thread running the runtime's
	// own code, which spares asking the kernel. It is false where that is unknown.
	Executing(tid int) bool
	// Close releases the reader's descriptors.
	Close()
}
