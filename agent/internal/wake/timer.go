// Package wake holds the kernel's ways of waking the agent: at a time, when a
// process has used some CPU, and when a program starts.
//
// They go through descriptors in Go's poller and not through Go's timers, which
// wake the runtime's monitor thread as well and so more than double the cost.
package wake

import (
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ring sends on the channel it returns each time that a descriptor becomes
// readable, and once at the start. It never reads the descriptor.
func ring(file *os.File) (chan struct{}, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	rings := make(chan struct{}, 1)
	go func() {
		_ = raw.Read(func(uintptr) bool { // until the file is closed
			select {
			case rings <- struct{}{}:
			default:
			}
			return false
		})
	}()
	return rings, nil
}

// Timer is a one-shot alarm. It may also ring early, so check the time.
type Timer struct {
	C    <-chan struct{}
	fd   int
	file *os.File
}

// NewTimer returns a timer that is not set.
func NewTimer() (*Timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("creating a timer: %w", err)
	}
	t := &Timer{fd: fd, file: os.NewFile(uintptr(fd), "timer")}
	t.C, err = ring(t.file)
	return t, err
}

// Set makes the timer ring once, after a time, in place of any earlier setting.
func (t *Timer) Set(after time.Duration) {
	setting := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(after, 1)))}
	_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(t.fd), 0, uintptr(unsafe.Pointer(&setting)), 0, 0, 0)
}
