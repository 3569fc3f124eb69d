package transport

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Address is somewhere to listen.
type Address struct {
	tcp    string
	socket socket
}

// ParseAddress reads [HOST]:PORT, unix:///PATH or vsock://:PORT.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if s, isSocket, err := parseSocket(text, true); isSocket {
		return Address{socket: s}, err
	}
	text = strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	_, port, err := net.SplitHostPort(text)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
		return Address{}, errors.New("it must look like :PORT, HOST:PORT, unix:///PATH or vsock://:PORT")
	}
	return Address{tcp: text}, nil
}

// Listen takes the place of a unix socket that nobody serves any more.
func (a Address) Listen() (net.Listener, error) {
	switch a.socket.scheme {
	case "":
		return net.Listen("tcp", a.tcp)
	case schemeVsock:
		return listenVsock(a.socket.cid, a.socket.port)
	}
	if info, err := os.Lstat(a.socket.address); err == nil && info.Mode().Type() == fs.ModeSocket {
		if conn, err := net.Dial("unix", a.socket.address); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(a.socket.address) // Listen says so if it is still there
		}
	}
	return net.Listen("unix", a.socket.address)
}

// Socket returns the path of a unix socket, and is otherwise empty.
func (a Address) Socket() string {
	if a.socket.scheme != schemeUnix {
		return ""
	}
	return a.socket.address
}

// IsLoopback reports whether it is a TCP address that only this machine reaches.
func (a Address) IsLoopback() bool {
	host, _, _ := net.SplitHostPort(a.tcp)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Local returns the endpoint at which this machine reaches the address. There is none for vsock.
func (a Address) Local() (_ Endpoint, ok bool) {
	text := a.socket.scheme + "://" + a.socket.address
	if host, port, err := net.SplitHostPort(a.tcp); err == nil {
		text = "http://" + net.JoinHostPort(cmp.Or(host, "localhost"), port)
	}
	endpoint, err := ParseEndpoint(text)
	return endpoint, err == nil && a.socket.scheme != schemeVsock
}
