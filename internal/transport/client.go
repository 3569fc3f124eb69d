package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	defaultTimeout = 10 * time.Second
	// mostAnswer bounds what is read of the answer to a Post.
	mostAnswer = 64 << 10
)

// Options say how to reach a server.
type Options struct {
	Headers http.Header
	// CAFiles are trusted as well as the system's roots, and so are those of OptionalCAFiles that exist.
	CAFiles, OptionalCAFiles []string
	// CertFile is the client's certificate. It also holds the key unless KeyFile does.
	CertFile, KeyFile string
	// Proxy takes the place of the proxy variables.
	Proxy   string
	Timeout time.Duration
	// HTTP2 speaks nothing else, with TLS or without.
	HTTP2 bool
	// Blocked is the way out when the server cannot be reached, and PrivateBlocked when it is also private.
	Blocked, PrivateBlocked string
}

// Client speaks to one server.
type Client struct {
	server  Endpoint
	options Options
	proxy   func(*http.Request) (*url.URL, error)
	http    *http.Transport

	mu    sync.Mutex
	conns []net.Conn
}

// NewClient checks the options, and makes no connection.
func NewClient(server Endpoint, options Options) (*Client, error) {
	c := &Client{server: server, options: options, proxy: http.ProxyFromEnvironment}
	if err := c.options.checkTLS(); err != nil {
		return nil, err
	}
	if options.Proxy != "" {
		proxy, err := url.Parse(options.Proxy)
		if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
			return nil, errors.New("a proxy must look like http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")
		}
		c.proxy = http.ProxyURL(proxy)
	}
	c.http = &http.Transport{
		DialContext: c.dial, TLSClientConfig: c.options.tlsConfig(server.Host()), Protocols: new(http.Protocols),
		DisableCompression: true, MaxResponseHeaderBytes: mostAnswer,
	}
	if server.socket.scheme == "" {
		c.http.Proxy = func(request *http.Request) (*url.URL, error) {
			proxy, err := c.proxy(request)
			if c.tunnels(proxy) {
				proxy = nil
			}
			return proxy, err
		}
	}
	if proxy := c.proxyInUse(); proxy != nil && proxy.Scheme == "https" {
		c.http.DialTLSContext = c.dialTLSProxy
	}
	c.http.Protocols.SetHTTP1(!options.HTTP2)
	c.http.Protocols.SetHTTP2(options.HTTP2)
	c.http.Protocols.SetUnencryptedHTTP2(options.HTTP2)
	return c, nil
}

// tunnels reports whether a connection has to be opened through a proxy by hand: net/http would hand it HTTP/2 to read.
func (c *Client) tunnels(proxy *url.URL) bool {
	return proxy != nil && proxy.Scheme == "http" && c.options.HTTP2 && c.server.url.Scheme == "http"
}

func (c *Client) proxyInUse() *url.URL {
	if c.server.socket.scheme != "" {
		return nil
	}
	proxy, _ := c.proxy(&http.Request{URL: &c.server.url})
	return proxy
}

func (c *Client) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A dial outlives the request that began it.
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	proxy := c.proxyInUse()
	switch dialer := (net.Dialer{KeepAlive: -1}); {
	case c.server.socket.scheme != "":
		conn, err = c.server.socket.dial(ctx)
	case c.tunnels(proxy):
		conn, err = dialer.DialContext(ctx, network, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	default:
		conn, err = dialer.DialContext(ctx, network, address)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.conns = append(c.conns, conn)
	c.mu.Unlock()
	if c.tunnels(proxy) {
		return conn, tunnel(conn, proxy, address)
	}
	return conn, nil
}

// dialTLSProxy checks the proxy's certificate against the proxy's name. The server's is checked inside the tunnel.
func (c *Client) dialTLSProxy(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address)
	config := c.options.tlsConfig(host)
	config.ServerName = host
	return tls.Client(conn, config), nil
}

func tunnel(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		request.Header.Set("Proxy-Authorization", basicAuth(proxy.User))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// One byte at a time, since the server's first frame may follow at once.
	answer, err := http.ReadResponse(bufio.NewReader(byteReader{io.LimitReader(conn, mostAnswer)}), request) //nolint:bodyclose // it is the tunnel
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %d", answer.StatusCode)
	}
	return err
}

type byteReader struct{ io.Reader }

func (r byteReader) Read(into []byte) (int, error) { return r.Reader.Read(into[:min(len(into), 1)]) }

func basicAuth(user *url.Userinfo) string {
	request := http.Request{Header: http.Header{}}
	password, _ := user.Password()
	request.SetBasicAuth(user.Username(), password)
	return request.Header.Get("Authorization")
}

func (c *Client) timeout() time.Duration { return cmp.Or(c.options.Timeout, defaultTimeout) }

// HangUp closes every connection. One that stays open can keep a sandbox awake, and is dead after a restore.
func (c *Client) HangUp() {
	c.http.CloseIdleConnections()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close() // most are closed already
	}
	c.conns = nil
}

// Do sends a request to an endpoint of the client's server, and follows no redirect. Its error is an *Error.
func (c *Client) Do(ctx context.Context, method string, to Endpoint, headers http.Header, body []byte) (*http.Response, error) {
	target := to.url
	target.User = nil
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, c.Refused("the request could not be made", "")
	}
	if request.Header.Set("User-Agent", "sandprof"); to.url.User != nil {
		request.Header.Set("Authorization", basicAuth(to.url.User))
	}
	maps.Copy(request.Header, c.options.Headers)
	maps.Copy(request.Header, headers)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := c.http.RoundTrip(request)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return response, nil
}

// Answer is a response that has been read.
type Answer struct {
	Status          int
	Header, Trailer http.Header
	Body            []byte
}

// Post is Do within the timeout, with the answer read.
func (c *Client) Post(ctx context.Context, to Endpoint, headers http.Header, body []byte) (*Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	response, err := c.Do(ctx, http.MethodPost, to, headers, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, mostAnswer))
	if err != nil && response.StatusCode == http.StatusOK {
		return nil, c.unreachable(err)
	}
	return &Answer{response.StatusCode, response.Header, response.Trailer, text}, nil
}
