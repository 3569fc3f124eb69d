package stacks

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Feed is a sampler in the kernel, which sees the whole tree. It is used from one goroutine.
type Feed interface {
	// Start begins to sample the members and all that they start. Its error is final, and is shown to the user.
	Start(moment Moment, members []*tree.Process) error
	// Stop gives back every descriptor and buffer. Start may follow again.
	Stop()
	// Collect hands over all that has happened since the last call, and follows the moment's Interval.
	// The members may include some that no sampled process started, as under watch.
	Collect(moment Moment, members []*tree.Process, sink FeedSink)
	// Patience is how long its buffers last between two calls of Collect, at the present rate.
	Patience() time.Duration
	// CountsWaits reports whether a process's waits go to FeedSink.Waited.
	CountsWaits(pid int) bool
	// Held is the size of its buffers in the kernel, in bytes.
	Held() int64
}

// Sample is a stack that a Feed saw.
type Sample struct {
	// Parent and TID are 0 where they are unknown.
	PID, Parent, TID int
	// Program is empty unless the Feed saw it start.
	Program string
	Source  string
	// At is 0 for a sum of samples.
	At time.Duration
	// Frames are innermost first, and the slice may be used again.
	Frames []*window.Frame
	// Count samples stand for Time.
	Count int
	Time  time.Duration
}

// FeedSink takes what a Feed saw.
type FeedSink interface {
	// Wants is false for a process that has a better source, whose samples need not be unwound.
	Wants(pid int) bool
	Ran(*Sample)
	// Waited takes time off the processor. A wait that is under way is reported up to a Closing moment.
	Waited(*Sample)
	Exited(tree.Exit)
	Note(topic window.Topic, reason string)
}

// Sleepers reads the native stack of a thread that sleeps, without waking it.
type Sleepers interface {
	// Waiting gives no frames where the kernel does not tell, or if the thread runs.
	Waiting(pid, tid int, buffer []*window.Frame) []*window.Frame
	// Forget is told of a process that has ended or has a new program.
	Forget(pid int)
}
