package ptrace

import (
	"errors"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// patience is how long a thread may take to stop. It has to get a processor first.
const patience = 100 * time.Millisecond

var (
	errSlow  = errors.New("the thread did not stop")
	errEnded = errors.New("the thread has ended")
)

// whileStopped calls read while a thread is stopped. If it is still attached afterwards, the calling thread must end.
func whileStopped(tid int, read func()) (attached bool, err error) {
	// Unlike PTRACE_ATTACH, these two send no signal.
	if err := request(unix.PTRACE_SEIZE, tid, 0, 0); err != nil {
		return false, err
	}
	if request(unix.PTRACE_INTERRUPT, tid, 0, 0) != nil {
		return true, errEnded
	}
	signal, err := awaitStop(tid)
	if err != nil {
		return true, err
	}
	read()
	if request(unix.PTRACE_DETACH, tid, 0, signal) != nil {
		return true, errEnded
	}
	return false, nil
}

// awaitStop returns the signal that the thread was about to take when it stopped, if any.
func awaitStop(tid int) (signal uintptr, err error) {
	// WNOWAIT leaves an exit status to the parent, and a signal to the thread even if the agent dies before it detaches.
	const options = unix.WSTOPPED | unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL
	var info unix.Siginfo
	start := time.Now()
	for pause := 50 * time.Microsecond; info.Signo == 0; pause = min(2*pause, 2*time.Millisecond) {
		if time.Since(start) > patience {
			return 0, errSlow
		}
		// The stop sends SIGCHLD, which cuts this short.
		length := unix.NsecToTimespec(int64(pause))
		_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
		_, _, errno := syscall.RawSyscall6(unix.SYS_WAITID, unix.P_PID, uintptr(tid), uintptr(unsafe.Pointer(&info)), options, 0, 0)
		if rawsys.Count(2); errno != 0 {
			return 0, errEnded
		}
	}
	// Older gVisor's waitid calls every stop a death, so the thread is asked.
	_, _, errno := syscall.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(tid), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
	switch rawsys.Count(1); {
	case errno != 0:
		return 0, errEnded
	case info.Code>>8 == unix.PTRACE_EVENT_STOP: // ours, or job control's, which outlasts the detaching
		return 0, nil
	}
	return uintptr(info.Signo), nil
}

func request(what, tid int, address, data uintptr) error {
	rawsys.Count(1)
	if _, _, errno := syscall.RawSyscall6(unix.SYS_PTRACE, uintptr(what), uintptr(tid), address, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// readRegisters fails for a 32-bit thread.
func readRegisters(tid int, registers *unix.PtraceRegs) error {
	const generalRegisters = 1 // NT_PRSTATUS
	size := uint64(unsafe.Sizeof(*registers))
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(registers)), Len: size}
	_, _, errno := syscall.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(tid), generalRegisters, uintptr(unsafe.Pointer(&vector)), 0, 0)
	if rawsys.Count(1); errno != 0 || vector.Len != size {
		return stacks.ErrOtherRuntime
	}
	return nil
}
