package rawsys

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watch adds a descriptor to an epoll instance, for input.
func Watch(epoll, fd int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}
	_, err := result3(syscall.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(epoll), unix.EPOLL_CTL_ADD, uintptr(fd), uintptr(unsafe.Pointer(&event)), 0, 0))
	return err
}

// Unwatch undoes Watch.
func Unwatch(epoll, fd int) {
	_, _ = result3(syscall.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(epoll), unix.EPOLL_CTL_DEL, uintptr(fd), 0, 0, 0))
}

// PollNow returns the number of events that an epoll instance has ready.
func PollNow(epoll int, events []unix.EpollEvent) (int, error) {
	return result3(syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0))
}

// Accept takes a connection that is waiting. Neither socket may block.
func (f File) Accept() (File, error) {
	fd, err := result3(syscall.RawSyscall6(unix.SYS_ACCEPT4, uintptr(f), 0, 0, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0, 0))
	if err != nil {
		return NoFile, err
	}
	return File(fd), nil
}

// Send writes to a socket what fits at once, and raises no signal.
func (f File) Send(data []byte) (int, error) {
	return result3(syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(f),
		uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0))
}
