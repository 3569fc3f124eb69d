package wake

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// Set waits for input on many raw descriptors as on one, with no goroutine for each.
type Set struct {
	// C rings when a descriptor has new input, and may ring for nothing.
	C <-chan struct{}
	// Conn is for a Napper.
	syscall.Conn
	rings  chan struct{}
	epoll  int
	events [64]unix.EpollEvent
	ready  []int
}

// NewSet returns an empty set.
func NewSet() (*Set, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err == nil {
		err = unix.SetNonblock(epoll, true) // or Go's poller would not take it
	}
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	file := os.NewFile(uintptr(epoll), "set")
	rings, err := ring(file)
	return &Set{C: rings, rings: rings, Conn: file, epoll: epoll}, err
}

// Add adds a descriptor. Closing it removes it.
func (s *Set) Add(fd int) error { return rawsys.Watch(s.epoll, fd) }

// Remove removes a descriptor that stays open.
func (s *Set) Remove(fd int) { rawsys.Unwatch(s.epoll, fd) }

// RingIfReady rings for input that was left unread.
func (s *Set) RingIfReady() {
	if count, _ := rawsys.PollNow(s.epoll, s.events[:1]); count > 0 {
		select {
		case s.rings <- struct{}{}:
		default:
		}
	}
}

// Ready returns up to 64 descriptors that have input, in turn. They last until the
// next call. C does not ring again for input that is left unread.
func (s *Set) Ready() []int {
	count, _ := rawsys.PollNow(s.epoll, s.events[:])
	s.ready = s.ready[:0]
	for _, event := range s.events[:count] {
		s.ready = append(s.ready, int(event.Fd))
	}
	return s.ready
}
