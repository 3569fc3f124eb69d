package ptrace

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
)

// restartUnlessHandled is the kernel's ERESTARTNOHAND: the call starts again, unless a signal handler runs, and then it fails with EINTR.
const restartUnlessHandled = 514

func convert(r *unix.PtraceRegs, to *native.Registers) {
	to.PC = r.Rip
	for number, value := range [...]uint64{
		r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15,
	} {
		to.Set(number, value)
	}
}

// undoInterruption restarts a call that the stop has made fail. Most restart by themselves, but signal(7) lists some that do not.
func undoInterruption(tid int, r *unix.PtraceRegs, memory remote.Memory) {
	if int64(r.Rax) != -int64(unix.EINTR) {
		return
	}
	switch r.Orig_rax {
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_RT_SIGTIMEDWAIT,
		unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_IO_GETEVENTS, unix.SYS_IO_URING_ENTER,
		// These fail on a socket that has a timeout.
		unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
		unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG, unix.SYS_CONNECT:
	default:
		return
	}
	// gVisor does not promise to clear the call's number once the thread is back in its own code.
	const systemCall = "\x0f\x05"
	code := []remote.Part{{Address: r.Rip - uint64(len(systemCall)), Data: make([]byte, len(systemCall))}}
	if memory.Read(code) == nil && string(code[0].Data) == systemCall {
		result := -int64(restartUnlessHandled)
		_ = request(unix.PTRACE_POKEUSR, tid, unsafe.Offsetof(r.Rax), uintptr(result)) // It fails if the thread has been killed.
	}
}
