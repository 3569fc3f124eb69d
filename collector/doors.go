package collector

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/internal/transport"
)

// door is an address at which the collector listens.
type door struct {
	transport.Address
	// sandbox, if set, is the only one that can reach it.
	sandbox   string
	writeOnly bool
}

func (c *Config) doors() (doors []door, _ error) {
	listen := c.Listen
	if len(listen) == 0 {
		listen = []string{DefaultListen}
	}
	for i, text := range slices.Concat(listen, c.Ingest) {
		d, flag := door{writeOnly: i >= len(listen)}, "--listen"
		if id, rest, ok := strings.Cut(text, "="); d.writeOnly && ok && !strings.Contains(id, "://") {
			d.sandbox, text = id, rest
		}
		if d.writeOnly {
			flag = "--ingest"
		}
		var err error
		switch d.Address, err = transport.ParseAddress(text); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", flag, err)
		case d.sandbox != "" && d.Socket() == "":
			return nil, fmt.Errorf("--ingest: only a unix socket can belong to one sandbox; give %s a token from sandprof token", d.sandbox)
		case d.Socket() == "" && !d.IsLoopback() && !c.tokens().Any():
			return nil, fmt.Errorf("%s %s can be reached from outside, so it needs a token: set SANDPROF_WRITE_TOKEN and SANDPROF_READ_TOKEN, or listen on 127.0.0.1", flag, text)
		}
		doors = append(doors, d)
	}
	return doors, nil
}

// open serves a door until the listener that it returns is closed.
func (c *Collector) open(d door) (net.Listener, error) {
	if path := d.Socket(); path != "" && path[0] != '@' {
		_ = os.MkdirAll(filepath.Dir(path), 0o755) // Listen says if it is absent
	}
	raw, err := d.Listen()
	if err != nil {
		return nil, err
	}
	if path := d.Socket(); path != "" && path[0] != '@' {
		// A guest may run as anybody, so the folder decides who reaches its socket.
		if err := chmodSocket(path, map[bool]os.FileMode{true: 0o666, false: 0o600}[d.writeOnly]); err != nil {
			_ = raw.Close()
			return nil, err
		}
	}
	var listener net.Listener = &doorway{raw, d, c}
	if _, tcp := raw.(*net.TCPListener); tcp && c.tls != nil {
		listener = tls.NewListener(listener, c.tls)
	}
	go func() { _ = c.server.Serve(listener) }() // it ends when the listener is closed
	return listener, nil
}

// doorway tells who is at the other end of each connection, and keeps one peer from taking them all.
type doorway struct {
	net.Listener
	door
	collector *Collector
}

type guest struct {
	net.Conn
	peer  access.Peer
	leave func()
}

func (g *guest) Close() error {
	g.leave()
	return g.Conn.Close()
}

func (d *doorway) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if peer, ok := d.identify(conn); ok && d.collector.crowd.admit(peer.Name) {
			return &guest{conn, peer, sync.OnceFunc(func() { d.collector.crowd.leave(peer.Name) })}, nil
		}
		_ = conn.Close() // the sender tries again
	}
}

// identify fails for a process that has left its connection to another, since it may have been a sandbox's.
func (d *doorway) identify(conn net.Conn) (peer access.Peer, ok bool) {
	peer = access.Peer{Sandbox: d.sandbox, WriteOnly: d.writeOnly}
	switch conn := conn.(type) {
	case *net.TCPConn:
		if address, _ := conn.RemoteAddr().(*net.TCPAddr); address != nil && !address.IP.IsLoopback() {
			peer.Name = address.IP.String()
		}
		peer.TCP = true
	case *net.UnixConn:
		if pid := peerPID(conn); peer.Sandbox == "" && pid > 0 && d.collector.prober != nil {
			if peer.Sandbox, ok = d.collector.prober.SandboxOf(pid); !ok && !lives(pid) {
				return peer, false
			}
		}
		peer.Name = peer.Sandbox
	default:
		// A vsock's address is its VM's number and a port.
		peer.Name, _, _ = strings.Cut(conn.RemoteAddr().String(), ":")
	}
	return peer, true
}

func peerOf(conn net.Conn) access.Peer {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if g, ok := conn.(*guest); ok {
		return g.peer
	}
	return access.Peer{WriteOnly: true}
}
