package control

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/unixsock"
	"github.com/sandprof/sandprof/agent/internal/wake"
	"github.com/sandprof/sandprof/internal/rawsys"
)

const (
	// Beyond maxClients, the one that has been silent longest is closed, and may connect again.
	maxClients = 256
	// readSize is the most that is taken from one client at a time.
	readSize = 32 << 10
)

// Server reads clients' lines. It never waits, and is for one goroutine.
type Server struct {
	*wake.Set
	listeners []rawsys.File
	clients   map[rawsys.File]*Client
	muted     []*Client
	buffer    []byte
	reads     uint64
}

// Client is one connection.
type Client struct {
	unixsock.Peer

	server  *Server
	fd      rawsys.File
	partial []byte
	// skipping means that the rest of an overlong line is still to come.
	skipping, hungUp, muted bool
	// owed counts the answers that it is waiting for.
	owed     int
	lastRead uint64
}

// Listen serves an address for as long as the process lives.
func Listen(address string) (*Server, error) {
	set, err := wake.NewSet()
	if err != nil {
		return nil, err
	}
	s := &Server{Set: set, clients: map[rawsys.File]*Client{}}
	if err := s.listen(address); err != nil {
		return nil, fmt.Errorf("listening on %s: %w", address, err)
	}
	// Some clients, such as Node 20, fill an abstract name to its greatest length.
	_ = s.listen(address + strings.Repeat("\x00", max(len(unix.RawSockaddrUnix{}.Path)-len(address), 0)))
	return s, nil
}

func (s *Server) listen(address string) error {
	listener, err := unixsock.Listen(address)
	if err != nil {
		return err
	}
	if err := s.Add(int(listener)); err != nil {
		listener.Close()
		return err
	}
	s.listeners = append(s.listeners, listener)
	return nil
}

// Receive visits the lines that have come, without their line ends. An overlong
// one is cut to just over LongestLine. It reports whether more may be waiting.
func (s *Server) Receive(visit func(*Client, []byte)) (more bool) {
	for _, c := range slices.Clone(s.muted) {
		if !c.read(visit) {
			c.unmute()
		}
	}
	ready := s.Ready()
	for _, fd := range ready {
		if c := s.clients[rawsys.File(fd)]; c != nil {
			c.read(visit)
		} else if slices.Contains(s.listeners, rawsys.File(fd)) {
			s.accept(rawsys.File(fd), visit)
		}
	}
	return len(ready) > 0
}

// Muted reports whether any client's lines come unannounced.
func (s *Server) Muted() bool { return len(s.muted) > 0 }

func (s *Server) accept(listener rawsys.File, visit func(*Client, []byte)) {
	fd, err := listener.Accept()
	if len(s.clients) >= maxClients && err == nil || errors.Is(err, syscall.EMFILE) {
		s.evict(visit)
	}
	if err != nil {
		return
	}
	peer, err := unixsock.PeerOf(fd)
	if err != nil || s.Add(int(fd)) != nil {
		fd.Close()
		return
	}
	c := &Client{Peer: peer, server: s, fd: fd, lastRead: s.reads}
	s.clients[fd] = c
	c.read(visit)
}

func (s *Server) evict(visit func(*Client, []byte)) {
	var idlest *Client
	for _, c := range s.clients {
		if idlest == nil || c.lastRead < idlest.lastRead {
			idlest = c
		}
	}
	if idlest != nil {
		// From here its writes fail, so none is lost between the last read and the close.
		_ = unix.Shutdown(int(idlest.fd), unix.SHUT_RD)
		for more := true; more; {
			more = idlest.read(visit)
		}
		idlest.close()
	}
}

// read reports whether there was anything to read.
func (c *Client) read(visit func(*Client, []byte)) bool {
	s := c.server
	if c.hungUp {
		return false
	}
	if s.buffer == nil {
		s.buffer = make([]byte, LongestLine+readSize)
	}
	start := copy(s.buffer, c.partial)
	n, err := c.fd.Read(s.buffer[start:])
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return false
	}
	s.reads++
	c.lastRead, c.hungUp = s.reads, n == 0
	text := s.buffer[:start+n]
	for len(text) > 0 {
		line, rest, whole := bytes.Cut(text, []byte("\n"))
		if !whole && !c.hungUp && len(line) <= LongestLine && !c.skipping {
			break
		}
		if line = bytes.TrimSuffix(line, []byte("\r")); len(line) > 0 && !c.skipping {
			visit(c, line[:min(len(line), LongestLine+1)])
		}
		text, c.skipping = rest, !whole
	}
	if c.partial = append(c.partial[:0], text...); c.hungUp {
		s.Remove(int(c.fd))
		c.closeIfDone()
	}
	return n > 0
}

// Mute stops a client's lines from ringing, until a Receive finds none.
func (c *Client) Mute() {
	if !c.muted && !c.hungUp {
		c.muted, c.server.muted = true, append(c.server.muted, c)
		c.server.Remove(int(c.fd))
	}
}

func (c *Client) unmute() {
	if c.muted {
		c.muted, c.server.muted = false, slices.DeleteFunc(c.server.muted, func(other *Client) bool { return other == c })
		if !c.hungUp && c.server.Add(int(c.fd)) != nil {
			c.close()
		}
	}
}

// Owe keeps the connection open until Answer is called.
func (c *Client) Owe() { c.owed++ }

// Answer follows Owe. A client that does not read its answers goes without.
func (c *Client) Answer(err error) {
	answer := "ok"
	if err != nil {
		answer = "error " + strings.ReplaceAll(err.Error(), "\n", " ")
	}
	c.Tell(answer)
	c.owed--
	c.closeIfDone()
}

// Tell sends a short line, if there is room for it.
func (c *Client) Tell(line string) {
	if c.fd != rawsys.NoFile {
		_, _ = c.fd.Send([]byte(line + "\n"))
	}
}

// Closed reports whether all that the client will send has been read.
func (c *Client) Closed() bool { return c.hungUp }

func (c *Client) closeIfDone() {
	if c.hungUp && c.owed == 0 {
		c.close()
	}
}

func (c *Client) close() {
	c.hungUp = true
	c.unmute()
	delete(c.server.clients, c.fd)
	c.fd.Close()
}
