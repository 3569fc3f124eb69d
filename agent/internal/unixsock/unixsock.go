// Package unixsock has what the agent's unix sockets share: listening without Go's poller, and asking who is at the other end.
package unixsock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// Listen returns a stream socket that never blocks.
func Listen(address string) (rawsys.File, error) {
	const backlog = 1024
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return rawsys.NoFile, err
	}
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: address}); err == nil {
		err = unix.Listen(fd, backlog)
	}
	if err != nil {
		return rawsys.NoFile, errors.Join(err, unix.Close(fd))
	}
	return rawsys.File(fd), nil
}

// Peer is the process at the other end of a connection.
type Peer struct {
	// PID is 0 if it is not visible, or is not told.
	PID, UID int
	// Told is false in older gVisor, which gives the caller's own pid instead.
	Told bool
}

// PeerOf asks the kernel.
func PeerOf(conn rawsys.File) (Peer, error) {
	credentials, err := unix.GetsockoptUcred(int(conn), unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return Peer{}, err
	}
	if int(credentials.Pid) == os.Getpid() {
		return Peer{UID: int(credentials.Uid)}, nil
	}
	return Peer{PID: int(credentials.Pid), UID: int(credentials.Uid), Told: true}, nil
}
