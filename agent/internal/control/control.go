// Package control is how other processes reach a running agent: one line in and
// one line back, on an abstract unix socket, which needs no writable folder.
package control

import (
	"bufio"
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
			client, err := listener.Accept()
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

func serve(client net.Conn, requests chan<- Request) {
	defer func() { _ = client.Close() }()
	line, err := readLine(client, sendTime)
	if err != nil {
		return
	}
	result := make(chan error, 1)
	verb, argument, _ := strings.Cut(line, " ")
	requests <- Request{Verb: verb, Argument: argument, Reply: func(err error) { result <- err }}
	answer := "ok"
	if err := <-result; err != nil {
		answer = "error " + strings.ReplaceAll(err.Error(), "\n", " ")
	}
	_ = client.SetWriteDeadline(time.Now().Add(sendTime))
	_, _ = io.WriteString(client, answer+"\n")
}

// ErrNoAgent means that nothing listens at an address.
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
	if answer == "ok" {
		return nil
	}
	return errors.New(strings.TrimPrefix(answer, "error "))
}

func readLine(peer net.Conn, patience time.Duration) (string, error) {
	_ = peer.SetReadDeadline(time.Now().Add(patience))
	line, err := bufio.NewReaderSize(peer, longestLine).ReadSlice('\n')
	return strings.TrimSpace(string(line)), err
}
