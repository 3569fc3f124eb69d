// Package wire speaks to one ClickHouse server over plain HTTP, which unlike the client libraries every version accepts.
package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The codes of errors that a caller can do something about.
const (
	UnknownTable    = 60
	UnknownDatabase = 81
	AccessDenied    = 497

	unknownUser, wrongPassword, passwordRequired, addressRefused, loginFailed = 192, 193, 194, 195, 516
)

// patience ends a request that a server never gets done with.
const patience = 5 * time.Minute

// Server is safe for concurrent use.
type Server struct {
	address  url.URL
	database string
	client   *http.Client
	pinned   url.Values
	vigil    vigil
}

// New makes no connection. The address has the user and the password.
func New(address url.URL, database string, trust *tls.Config) *Server {
	return &Server{address: address, database: database, vigil: usualVigil, client: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSClientConfig: trust, TLSHandshakeTimeout: 10 * time.Second,
			DisableCompression: true, MaxIdleConnsPerHost: 4, IdleConnTimeout: 2 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Outside returns the server with no database chosen, for making one.
func (s *Server) Outside() *Server { return &Server{s.address, "", s.client, s.pinned, s.vigil} }

// String has nothing secret.
func (s *Server) String() string { return s.address.Scheme + "://" + s.address.Host }

// Close ends the idle connections.
func (s *Server) Close() { s.client.CloseIdleConnections() }

// Error is one line that names the server and the cause.
type Error struct {
	Server, Cause string
	// Code is the server's own, or 0.
	Code int
	// Unreachable means that no answer came from ClickHouse itself.
	Unreachable bool
}

func (e *Error) Error() string { return "ClickHouse at " + e.Server + " " + e.Cause }

// Exec runs a statement that has no answer.
func (s *Server) Exec(ctx context.Context, sql SQL) error {
	return s.Query(ctx, sql, nil)
}

// Query calls row for each, which must read all its values.
func (s *Server) Query(ctx context.Context, sql SQL, row func(*Answer) error) error {
	answer, err := s.Open(ctx, sql)
	if err != nil {
		return err
	}
	defer answer.Close()
	for err == nil && row != nil && answer.Next() {
		err = row(answer)
	}
	// Values that were cut short explain any other error.
	return cmp.Or(answer.Err(), err)
}

// Open returns the answer to a statement, which the caller must close.
func (s *Server) Open(ctx context.Context, sql SQL) (*Answer, error) {
	const usual = 256 << 10
	// A late error would otherwise follow a status of 200, as if it were rows. Small blocks of wide rows stay in the processor's cache.
	settings := url.Values{"default_format": {"RowBinary"}, "wait_end_of_query": {"1"}, "max_block_size": {"512"}}
	if len(sql) > usual/8 {
		size := strconv.Itoa(len(sql) + usual)
		settings["max_query_size"], settings["max_ast_elements"], settings["max_expanded_ast_elements"] = []string{size}, []string{size}, []string{size + "0"}
	}
	return s.post(ctx, settings, []byte(sql))
}

// Insert adds rows to a table, whose columns are named after it in brackets.
func (s *Server) Insert(ctx context.Context, table SQL, rows Rows) error {
	answer, err := s.post(ctx, url.Values{"query": {"INSERT INTO " + string(table) + " FORMAT RowBinary"}, "wait_end_of_query": {"1"}}, rows)
	if err == nil {
		answer.Close()
	}
	return err
}

func (s *Server) post(ctx context.Context, settings url.Values, body []byte) (*Answer, error) {
	if maps.Copy(settings, s.pinned); s.database != "" {
		settings.Set("database", s.database)
	}
	target := s.address
	target.RawQuery = settings.Encode()
	failed := func(err error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return &Error{Server: s.String(), Cause: "cannot be reached: " + innermost(err), Unreachable: true}
	}
	watched, giveUp := context.WithCancelCause(ctx)
	limited, stop := context.WithTimeout(watched, patience)
	cancel := func() { stop(); giveUp(nil) }
	go s.watch(limited, giveUp)
	request, err := http.NewRequestWithContext(limited, http.MethodPost, target.String(), bytes.NewReader(body))
	var response *http.Response
	if err == nil {
		// Every statement may be repeated. This lets net/http do so on a connection that the server has just closed.
		request.Header["Idempotency-Key"] = nil
		request.Header.Set("User-Agent", "sandprof")
		response, err = s.client.Do(request) // the answer closes its body
	}
	if err != nil {
		cancel()
		return nil, failed(err)
	}
	end := func() {
		_ = response.Body.Close() // it was only read
		cancel()
	}
	if response.StatusCode != http.StatusOK {
		defer end()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10)) // the status will do
		return nil, s.refusal(response.StatusCode, string(text))
	}
	return &Answer{end: end, in: bufio.NewReaderSize(response.Body, 32<<10), failed: failed}, nil
}

// innermost leaves out the request's URL, which has the statement.
func innermost(err error) string {
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return "its certificate is signed by an unknown authority; name that with --ca-file"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

var exception = regexp.MustCompile(`Code: (\d+)[.,] (?:e\.displayText\(\) = )?(?:DB::\w+: )?(.*?)(?:, e\.what\(\).*|\n|$)`)

func (s *Server) refusal(status int, text string) *Error {
	e := &Error{Server: s.String()}
	parts := exception.FindStringSubmatch(text)
	if parts == nil {
		e.Cause, e.Unreachable = fmt.Sprintf("answered %d %s; check that this is its HTTP port", status, http.StatusText(status)), status > http.StatusInternalServerError
		return e
	}
	switch e.Code, _ = strconv.Atoi(parts[1]); e.Code {
	case unknownUser, wrongPassword, passwordRequired, loginFailed:
		e.Cause = "refuses the user or the password"
	case addressRefused:
		e.Cause = "does not let this user in from this address"
	default:
		e.Cause = fmt.Sprintf("answered with error %d: %.300s", e.Code, strings.ToValidUTF8(parts[2], ""))
	}
	return e
}
