package supervise

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	signalCount = 64
	allSignals  = ^uint64(0)
	forever     = time.Duration(-1)

	handlerDefault = 0
	handlerIgnore  = 1
)

// sigaction is the kernel's structure, which is the same on amd64 and arm64.
type sigaction struct {
	handler, flags, restorer uintptr
	mask                     uint64
}

//go:nosplit
//go:norace
func sys(number, a, b, c, d uintptr) (int, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(number, a, b, c, d, 0, 0)
	return int(result), errno
}

// fork returns the child's pid, 0 in the child, or -1.
//
//go:nosplit
//go:norace
func fork() int32 {
	pid, _ := sys(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0)
	return int32(pid)
}

//go:nosplit
//go:norace
func exit(code uintptr) {
	for {
		_, _ = sys(unix.SYS_EXIT_GROUP, code, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
func kill(pid int32, signal syscall.Signal) syscall.Errno {
	_, errno := sys(unix.SYS_KILL, uintptr(pid), uintptr(signal), 0, 0)
	return errno
}

//go:nosplit
//go:norace
func processGroup(pid int32) int32 {
	group, _ := sys(unix.SYS_GETPGID, uintptr(pid), 0, 0, 0)
	return int32(group)
}

// wait returns a child that changed state, or a number below 1.
//
//go:nosplit
//go:norace
func wait(pid int32, options uintptr) (child int32, status uint32) {
	result, _ := sys(unix.SYS_WAIT4, uintptr(pid), uintptr(unsafe.Pointer(&status)), options, 0)
	return int32(result), status
}

//go:nosplit
//go:norace
func closeFile(fd int32) { _, _ = sys(unix.SYS_CLOSE, uintptr(fd), 0, 0, 0) }

//go:nosplit
//go:norace
func writeString(fd uintptr, text string) {
	_, _ = sys(unix.SYS_WRITE, fd, uintptr(unsafe.Pointer(unsafe.StringData(text))), uintptr(len(text)), 0)
}

//go:nosplit
//go:norace
func setSignalMask(mask uint64) {
	_, _ = sys(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&mask)), 0, unsafe.Sizeof(mask))
}

//go:nosplit
//go:norace
func setHandler(signal syscall.Signal, handler uintptr) {
	// amd64 refuses to call a handler that has no restorer, even one that never returns.
	const onStack, hasRestorer = 0x08000000, 0x04000000
	action := sigaction{handler: handler}
	if handler > handlerIgnore {
		action = sigaction{handler: handler, flags: onStack | hasRestorer, restorer: handler, mask: allSignals}
	}
	_, _ = sys(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, unsafe.Sizeof(action.mask))
}

//go:nosplit
//go:norace
func signalBit(signal syscall.Signal) uint64 { return 1 << (uint(signal-1) % signalCount) }

// await waits until a descriptor can be read or is closed, and reports whether
// one can. It ignores negative descriptors.
//
//go:nosplit
//go:norace
func (s *state) await(first, second int32, timeout time.Duration) bool {
	s.polled[0] = unix.PollFd{Fd: first, Events: unix.POLLIN}
	s.polled[1] = unix.PollFd{Fd: second, Events: unix.POLLIN}
	limit := unix.Timespec{Sec: int64(timeout / time.Second), Nsec: int64(timeout % time.Second)}
	limitAddress := uintptr(unsafe.Pointer(&limit))
	if timeout == forever {
		limitAddress = 0
	}
	ready, _ := sys(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&s.polled)), uintptr(len(s.polled)), limitAddress, 0)
	return ready != 0
}

// openSignals returns a signalfd for every signal.
//
//go:nosplit
//go:norace
func openSignals() (int32, syscall.Errno) {
	const create = ^uintptr(0)
	mask := allSignals
	fd, errno := sys(unix.SYS_SIGNALFD4, create, uintptr(unsafe.Pointer(&mask)), unsafe.Sizeof(mask), unix.SFD_CLOEXEC|unix.SFD_NONBLOCK)
	return int32(fd), errno
}

// nextSignal takes one pending signal into s.info.
//
//go:nosplit
//go:norace
func (s *state) nextSignal() bool {
	n, _ := sys(unix.SYS_READ, uintptr(s.signals), uintptr(unsafe.Pointer(&s.info)), unsafe.Sizeof(s.info), 0)
	return n > 0
}

// The parts of a wait status. The methods of syscall.WaitStatus may grow the stack.
const (
	statusContinued = 0xffff
	statusStopped   = 0x7f
	statusSignal    = 0x7f
)

//go:nosplit
//go:norace
func isEnd(status uint32) bool { return status != statusContinued && status&0xff != statusStopped }
