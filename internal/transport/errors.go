package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"
)

// Error is a request that failed. It reads as one line: the endpoint, the cause and the way out.
type Error struct {
	Endpoint, Cause, Advice string
	// Temporary means that the request should be made again, and RetryAfter is how soon the server allows that.
	Temporary  bool
	RetryAfter time.Duration
	// Unserved means that the server has nothing at that path.
	Unserved bool
}

func (e *Error) Error() string {
	return strings.TrimSuffix(e.Endpoint+": "+e.Cause+"; "+e.Advice, "; ")
}

// Refused returns the error of a request that must not be made again. Cause may quote the server.
func (c *Client) Refused(cause, advice string) *Error {
	return &Error{Endpoint: c.server.String(), Cause: c.printable(cause), Advice: advice}
}

// Status returns the error for an HTTP status, with the retries that OTLP allows. Message is the server's own.
func (c *Client) Status(status int, header http.Header, message string) *Error {
	const cloudflareBlocked = 520
	cause := strings.TrimSpace(fmt.Sprint("it answered ", status, " ", http.StatusText(status)))
	if message = strings.TrimSpace(message); message != "" && message[0] != '<' {
		cause += " (" + c.printable(message) + ")"
	}
	e := &Error{Endpoint: c.server.String(), Cause: cause, Advice: "see the server's log"}
	switch status {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		e.Temporary, e.RetryAfter, e.Advice = true, retryAfter(header), "check the server's load and limits"
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		e.Advice = "check the credentials"
	case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		e.Unserved, e.Advice = true, "check the endpoint's port and path"
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		e.Advice = "name the address that it redirects to"
	case http.StatusRequestEntityTooLarge:
		e.Advice = "raise the server's limit on a request's size"
	case cloudflareBlocked:
		e.Advice = cmp.Or(c.options.Blocked, e.Advice)
	}
	return e
}

// retryAfter takes a date by the server's own clock if it can, since a guest's may be days wrong.
func retryAfter(header http.Header) time.Duration {
	text := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	then, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return max(then.Sub(now), 0)
	}
	return max(time.Until(then), 0)
}

// unreachable describes a request that got no answer.
func (c *Client) unreachable(err error) *Error {
	e := &Error{Endpoint: c.server.String(), Temporary: true}
	e.Cause, e.Advice = c.diagnose(err)
	if e.Advice == "" {
		e.Advice = c.adviceOnReach()
	}
	if proxy := c.proxyInUse(); proxy != nil {
		e.Cause += ", through the proxy " + proxy.Host
	}
	e.Cause = c.printable(e.Cause)
	return e
}

func (c *Client) diagnose(err error) (cause, advice string) {
	text := err.Error()
	switch {
	case is[x509.UnknownAuthorityError](err):
		return "its certificate is signed by an unknown authority", "name that CA with --ca-file"
	case is[x509.HostnameError](err):
		return "its certificate is for another host", "use a name that the certificate has"
	case is[x509.CertificateInvalidError](err):
		return "its certificate is not valid: " + strings.TrimPrefix(text, "x509: "), "check it, and this sandbox's clock"
	case is[tls.RecordHeaderError](err):
		return "it does not speak TLS", "use http:// or another port"
	case strings.Contains(text, "remote error: tls"):
		return "it broke off TLS" + text[strings.LastIndex(text, ": "):], "check --client-cert and --client-key"
	case strings.Contains(text, "malformed HTTP"), strings.Contains(text, "frame too large"), strings.Contains(text, "frame header looked like"):
		return "it speaks another protocol", "check the port, the scheme and --protocol"
	case is[*net.DNSError](err):
		return "its name could not be looked up", ""
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused", ""
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "no answer within the timeout of " + c.timeout().String(), ""
	case errors.Is(err, context.Canceled):
		return "no answer before the agent had to exit", ""
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was reset", "check the port, the scheme, --protocol and any proxy on the way"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error(), ""
	}
	return text, ""
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

func (c *Client) adviceOnReach() string {
	const noEgress = ", or use --export stdout, which needs no network"
	switch {
	case c.server.socket.scheme != "":
		return "check that a server listens there, and that the sandbox is given that socket"
	case c.options.PrivateBlocked != "" && IsPrivate(c.server.Host()):
		return c.options.PrivateBlocked + noEgress
	}
	return cmp.Or(c.options.Blocked, "check that the server runs and that the sandbox may reach it") + noEgress
}

// printable makes a server's words one short line without the client's secrets, which it may have echoed.
func (c *Client) printable(text string) string {
	const mostBytes, leastSecret = 240, 4
	secrets := c.secrets()
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= leastSecret {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " ")
	if len(text) > mostBytes {
		text = text[:mostBytes] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func (c *Client) secrets() []string {
	var values []string
	for _, header := range c.options.Headers {
		values = append(values, header...)
	}
	for _, u := range []*url.URL{&c.server.url, cmp.Or(c.proxyInUse(), new(url.URL))} {
		if password, has := u.User.Password(); has {
			values = append(values, password, basicAuth(u.User))
		} else if u.User != nil {
			values = append(values, u.User.Username(), basicAuth(u.User))
		}
		for _, query := range u.Query() {
			values = append(values, query...)
		}
		values = append(values, u.RawQuery)
	}
	for _, value := range values {
		// What follows a scheme such as Bearer.
		values = append(values, value[strings.LastIndexByte(value, ' ')+1:])
	}
	return values
}
