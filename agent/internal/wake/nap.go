package wake

import (
	"fmt"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Napper sleeps without Go's scheduler, a pass through which is a third of what
// a sample costs. No other goroutine runs meanwhile, so a nap ends as soon as
// there is input for one, and the caller must wait in the ordinary way now and then.
type Napper struct{ epoll int }

// NewNapper returns a napper that input on any of the files wakes.
func NewNapper(files ...syscall.Conn) (*Napper, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	for _, file := range files {
		raw, err := file.SyscallConn()
		if err != nil {
			continue
		}
		_ = raw.Control(func(fd uintptr) {
			_ = unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET})
		})
	}
	return &Napper{epoll}, nil
}

// Nap sleeps for at least length, and reports whether it was left in peace.
func (n *Napper) Nap(length time.Duration) bool {
	var event unix.EpollEvent
	milliseconds := max(length+time.Millisecond-1, 0) / time.Millisecond
	events, _, _ := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(n.epoll), uintptr(unsafe.Pointer(&event)), 1, uintptr(milliseconds), 0, 0)
	return events == 0
}
