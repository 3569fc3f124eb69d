// Package control is how other processes reach a running agent: one line in and
// one line back, on an abstract unix socket, which needs no writable folder.
package control

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"
)

const (
	// Variable is set by run to its agent's address.
	Variable = "SANDPROF_AGENT"
	// WellKnown is the address of watch.
	WellKnown = "@sandprof"

	longestLine = 4096
	maxClients  = 16
	// A client has sendTime to send its line.
	sendTime = 5 * time.Second
)

// Request is one client's line, split at its first space.
type Request struct {
	Verb, Argument string
	// PID and UID are the client's. Older gVisor gives the agent's own instead.
	PID, UID int
	// Reply must be called once, from any goroutine.
	Reply func(error)
}

// Server takes requests for as long as the process lives.
type Server struct {
	// Conn is the socket that clients connect to.
	syscall.Conn
	Requests <-chan Request
}

// Listen serves an address.
func Listen(address string) (*Server, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	if err != nil {
		return nil, err
	}
	requests := make(chan Request)
	go func() {
		places := make(chan struct{}, maxClients)
		for {
			places <- struct{}{}
			client, err := listener.AcceptUnix()
			if err != nil {
				time.Sleep(time.Second) // out of descriptors, most likely
				<-places
				continue
			}
			go func() {
				serve(client, requests)
				<-places
			}()
		}
	}()
	return &Server{Conn: listener, Requests: requests}, nil
}

func serve(client *net.UnixConn, requests chan<- Request) {
	defer func() { _ = client.Close() }()
	line, err := readLine(client, sendTime)
	if err != nil {
		return
	}
	result := make(chan error, 1)
	verb, argument, _ := strings.Cut(line, " ")
	peer, err := credentials(client)
	if err != nil {
		return
	}
	requests <- Request{Verb: verb, Argument: argument, PID: int(peer.Pid), UID: int(peer.Uid), Reply: func(err error) { result <- err }}
	answer := "ok"
	if err := <-result; err != nil {
		answer = "error " + strings.ReplaceAll(err.Error(), "\n", " ")
	}
	_ = client.SetWriteDeadline(time.Now().Add(sendTime))
	_, _ = io.WriteString(client, answer+"\n")
}

func credentials(client *net.UnixConn) (peer *syscall.Ucred, err error) {
	raw, err := client.SyscallConn()
	if err != nil {
		return nil, err
	}
	failure := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	return peer, cmp.Or(failure, err)
}

// ErrNoAgent means that nothing listens at an address, or that what does is not the caller's agent.
var ErrNoAgent = errors.New("no agent is running")

// Call sends a request, and returns the agent's answer as an error.
func Call(address, verb, argument string, patience time.Duration) error {
	agent, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address, Net: "unix"})
	if err != nil {
		return ErrNoAgent
	}
	defer func() { _ = agent.Close() }()
	if _, err := io.WriteString(agent, verb+" "+argument+"\n"); err != nil {
		return fmt.Errorf("asking the agent: %w", err)
	}
	answer, err := readLine(agent, patience)
	if err != nil {
		return fmt.Errorf("the agent did not answer: %w", err)
	}
	switch answer {
	case "ok":
		return nil
	case "error " + ErrNoAgent.Error():
		return ErrNoAgent
	default:
		return errors.New(strings.TrimPrefix(answer, "error "))
	}
}

func readLine(peer net.Conn, patience time.Duration) (string, error) {
	_ = peer.SetReadDeadline(time.Now().Add(patience))
	line, err := bufio.NewReaderSize(peer, longestLine).ReadSlice('\n')
	return strings.TrimSpace(string(line)), err
}
