// Package transport carries HTTP over TCP, unix sockets and vsock. Its errors say
// what to do, and hold no credentials.
package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const (
	schemeUnix, schemeVsock = "unix", "vsock"
	// A socket's path is at most longestSocket bytes.
	longestSocket = 107
)

// Endpoint is a server, and a path on it.
type Endpoint struct {
	// url is http or https, even if the connection is made to a socket.
	url    url.URL
	socket socket
}

// socket is an address that is not IP, or the zero value.
type socket struct {
	scheme, address string
	cid, port       uint32
}

var errForm = errors.New("it must look like https://HOST[:PORT], http://HOST[:PORT], unix:///PATH or vsock://CID:PORT")

// ParseEndpoint never repeats text in its error, since that may hold a password.
func ParseEndpoint(text string) (Endpoint, error) {
	text = strings.TrimSpace(text)
	if s, isSocket, err := parseSocket(text, false); isSocket {
		return Endpoint{url.URL{Scheme: "http", Host: "localhost"}, s}, err
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(text, " \t"):
		return Endpoint{}, errForm
	case strings.Contains(u.Path+u.Fragment, "@") || u.User == nil && u.Port() != "" && strings.Contains(u.RawQuery, "@"):
		return Endpoint{}, errors.New("write a /, ? or # in a password as %2F, %3F or %23")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return Endpoint{}, errors.New("its port must be from 1 to 65535")
	}
	return Endpoint{url: *u}, nil
}

func parseSocket(text string, listening bool) (s socket, isSocket bool, err error) {
	s.scheme, s.address, _ = strings.Cut(text, ":")
	s.scheme, s.address = strings.ToLower(s.scheme), strings.TrimPrefix(s.address, "//")
	switch s.scheme {
	case schemeUnix:
		if s.address == "" || len(s.address) > longestSocket {
			err = errors.New("a unix socket needs a path of at most 107 bytes, as in unix:///run/otel.sock")
		}
	case schemeVsock:
		cid, port, _ := strings.Cut(strings.TrimSuffix(s.address, "/"), ":")
		if cid == "" && listening {
			cid = strconv.FormatUint(anyCID, 10)
		}
		c, cidErr := strconv.ParseUint(cid, 10, 32)
		p, portErr := strconv.ParseUint(port, 10, 32)
		if s.cid, s.port = uint32(c), uint32(p); cidErr != nil || portErr != nil {
			err = errors.New("vsock needs two numbers, as in vsock://2:4318, where 2 is the host")
		}
	default:
		return socket{}, false, nil
	}
	return s, true, err
}

const anyCID = 1<<32 - 1

func (s socket) dial(ctx context.Context) (net.Conn, error) {
	if s.scheme == schemeVsock {
		return dialVsock(ctx, s.cid, s.port)
	}
	return new(net.Dialer).DialContext(ctx, "unix", s.address)
}

// String leaves out all that may be secret.
func (e Endpoint) String() string {
	if e.socket.scheme != "" {
		return e.socket.scheme + "://" + e.socket.address
	}
	return e.url.Scheme + "://" + e.url.Host
}

// Path is the one that requests go to.
func (e Endpoint) Path() string { return e.url.Path }

// Under returns the endpoint with more at the end of its path.
func (e Endpoint) Under(path string) Endpoint {
	if e.url.RawPath != "" {
		e.url.RawPath = strings.TrimSuffix(e.url.RawPath, "/") + path
	}
	e.url.Path = strings.TrimSuffix(e.url.Path, "/") + path
	return e
}

// At returns the endpoint with another path.
func (e Endpoint) At(path string) Endpoint {
	e.url.Path, e.url.RawPath = path, ""
	return e
}

// With returns the endpoint with more in its query.
func (e Endpoint) With(query url.Values) Endpoint {
	e.url.RawQuery = strings.TrimPrefix(e.url.RawQuery+"&"+query.Encode(), "&")
	return e
}

// As returns the endpoint with a user for basic auth.
func (e Endpoint) As(user *url.Userinfo) Endpoint {
	e.url.User = user
	return e
}

// Host is empty for a socket.
func (e Endpoint) Host() string {
	if e.socket.scheme != "" {
		return ""
	}
	return e.url.Hostname()
}

// IsPrivate reports whether a host is, by its name alone, one that only a private network can reach.
func IsPrivate(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		host = strings.ToLower(strings.TrimSuffix(host, "."))
		return host == "localhost" || strings.HasSuffix(host, ".localhost") || strings.HasSuffix(host, ".internal") ||
			strings.HasSuffix(host, ".local") || strings.HasSuffix(host, ".svc")
	}
	address = address.Unmap()
	return address.IsPrivate() || address.IsLoopback() || address.IsLinkLocalUnicast() || address.IsUnspecified() ||
		netip.MustParsePrefix("100.64.0.0/10").Contains(address)
}
