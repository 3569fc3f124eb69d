package jvm

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	"github.com/sandprof/sandprof/agent/internal/unixsock"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// maxReply bounds an answer, which is a few lines.
const maxReply = 8 << 10

// request is an operation of the attach protocol, and its arguments.
type request [4]string

// call is some requests that have been sent, each on a connection of its own. The JVM serves them in order.
type call struct {
	unanswered []rawsys.File
	reply      []byte
}

// send never waits: a connection to a unix socket is made or refused at once.
func (l *listener) send(requests ...request) (*call, error) {
	if !l.hasSocket() {
		return nil, errLostSocket
	}
	c := &call{}
	for _, r := range requests {
		if err := c.send(l, r); err != nil {
			c.close()
			return nil, fmt.Errorf("no Java stacks, because the JVM's attach socket failed: %w", err)
		}
	}
	return c, nil
}

func (c *call) send(l *listener, r request) error {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.unanswered = append(c.unanswered, rawsys.File(fd))
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: path.Join(l.target.rootPath, l.socket())}); err != nil {
		return err
	}
	if peer, _ := unixsock.PeerOf(rawsys.File(fd)); peer.Told && peer.PID != l.target.pid {
		return errors.New("another process listens on it")
	}
	const version = "1"
	_, err = rawsys.File(fd).Send([]byte(version + "\x00" + strings.Join(r[:], "\x00") + "\x00"))
	return err
}

// done reads what has come of the replies, and reports whether that is all.
func (c *call) done() bool {
	var buffer [1024]byte
	for len(c.unanswered) > 0 {
		n, err := c.unanswered[0].Read(buffer[:])
		if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
			return false
		}
		if c.reply = append(c.reply, buffer[:n]...); n == 0 || len(c.reply) > maxReply {
			c.unanswered[0].Close()
			c.unanswered = c.unanswered[1:]
		}
	}
	return true
}

func (c *call) close() {
	for i := range c.unanswered {
		c.unanswered[i].Close()
	}
	c.unanswered = nil
}

// gist is the first line of a reply's text, which follows a line with its status.
func gist(reply string) string {
	_, text, _ := strings.Cut(reply, "\n")
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if line == "" {
		return "it gave no answer"
	}
	return line[:min(len(line), 200)]
}
