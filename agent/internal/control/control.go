// Package control is how other processes reach a running agent: lines on an
// abstract unix socket, which needs no writable folder.
package control

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Variable is set by run to its agent's address.
	Variable = "SANDPROF_AGENT"
	// WellKnown is the address of watch.
	WellKnown = "@sandprof"
	// LongestLine bounds a request, which may hold a path.
	LongestLine = 4096
)

var (
	// ErrNoAgent means that nothing listens at an address, or that what does is not the caller's agent.
	ErrNoAgent = errors.New("no agent is running")
	// ErrNoAnswer means that the agent took too long, or has gone.
	ErrNoAnswer = errors.New("the agent did not answer")
)

// Call sends a line, and returns the agent's answer as an error.
func Call(address, line string, patience time.Duration) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("opening a socket: %w", err)
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: address}); errors.Is(err, unix.EAGAIN) {
		return ErrNoAnswer
	} else if err != nil {
		return ErrNoAgent
	}
	if err := unix.Send(fd, []byte(line+"\n"), unix.MSG_NOSIGNAL); err != nil {
		return ErrNoAnswer
	}
	answer, err := readLine(fd, time.Now().Add(patience))
	switch {
	case err != nil || answer == "ok":
		return err
	case answer == "error "+ErrNoAgent.Error():
		return ErrNoAgent
	default:
		return errors.New(strings.TrimPrefix(answer, "error "))
	}
}

func readLine(fd int, deadline time.Time) (string, error) {
	text := make([]byte, 0, 2*LongestLine)
	for !bytes.HasSuffix(text, []byte("\n")) {
		left := time.Until(deadline)
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(max(left.Milliseconds()+1, 0)))
		n, err := unix.Read(fd, text[len(text):cap(text)])
		switch {
		case n > 0:
			text = text[:len(text)+n]
		case left <= 0 || !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
			return "", ErrNoAnswer
		}
	}
	return strings.TrimSpace(string(text)), nil
}
