package supervise

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Stream is one of the workload's output streams. It stays out of Go's poller,
// which would wake the sampler each time that the workload's output is read.
type Stream int

// Write waits for room, even if the workload has made the stream non-blocking.
func (s Stream) Write(data []byte) (written int, err error) {
	for written < len(data) {
		n, err := unix.Write(int(s), data[written:])
		switch {
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s), Events: unix.POLLOUT}}, -1)
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return written, err
		default:
			written += n
		}
	}
	return written, nil
}

// Fd returns the descriptor.
func (s Stream) Fd() uintptr { return uintptr(s) }

// Close closes the sampler's copy of the stream.
func (s Stream) Close() { _ = unix.Close(int(s)) }
