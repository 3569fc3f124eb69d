package supervise

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

type messageKind int32

const (
	// messageStarted carries the workload's pid, and the keeper's as its value.
	messageStarted messageKind = iota + 1
	// messageStatus carries a wait status.
	messageStatus
	// messageSignal carries a signal, and its sender's pid.
	messageSignal
	// messageInterrupt asks the sampler to pass a signal to the workload's
	// descendants, up to its pid.
	messageInterrupt
)

// message is small enough for a pipe to carry it whole.
type message struct {
	kind  messageKind
	pid   int32
	value uint32
	// adoptsOrphans, with messageStarted, says whether the keeper is a subreaper.
	adoptsOrphans bool
	// With the last status: the CPU nanoseconds and the highest RSS of all that the keeper reaped.
	cpu, peakRSS int64
}

// send never waits. A reader that is dead or far behind loses the message.
//
//go:nosplit
//go:norace
func (s *state) send(to pipe, kind messageKind, pid int32, value uint32) {
	s.message.kind, s.message.pid, s.message.value = kind, pid, value
	_, _ = sys(unix.SYS_WRITE, uintptr(to.write), uintptr(unsafe.Pointer(&s.message)), unsafe.Sizeof(s.message), 0)
}

// receive takes one message into s.message. When the writer has gone it closes
// the pipe and sets its descriptor to -1.
//
//go:nosplit
//go:norace
func (s *state) receive(from *pipe) bool {
	n, _ := sys(unix.SYS_READ, uintptr(from.read), uintptr(unsafe.Pointer(&s.message)), unsafe.Sizeof(s.message), 0)
	if n == 0 {
		closeFile(from.read)
		from.read = -1
	}
	return n > 0
}
