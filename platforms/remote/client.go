package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
)

const (
	mostAnswerBytes = 16 << 20
	// mostAnswerValues bounds what an answer can decode to: three bytes of JSON can ask for a whole record.
	mostAnswerValues = 300_000
	mostPages        = 200

	requestTimeout = 15 * time.Second
	mostTries      = 3
	// A pause of up to longestWait is sat out. A longer one fails rounds until it is over.
	longestWait, longestBackoff, longestRetryAfter = 10 * time.Second, 5 * time.Minute, time.Hour
)

// client makes GET requests of one server, at a bounded rate. It follows no redirect.
type client struct {
	Config
	server transport.Endpoint
	http   *transport.Client
	// token is for a credential that is renewed, and may be nil.
	token func() (string, error)

	// next is the earliest time of a request. Failures are those in a row, of which failure is the last.
	next     time.Time
	failures int
	failure  *transport.Error
}

// newClient takes headers as names and values, and leaves out those that have no value.
func newClient(config Config, address string, headers ...string) (*client, error) {
	server, err := transport.ParseEndpoint(address)
	if err != nil {
		return nil, fmt.Errorf("the address is malformed: %w", err)
	}
	options := transport.Options{Headers: http.Header{}, CAFiles: config.CAFiles, Timeout: requestTimeout}
	for ; len(headers) > 0; headers = headers[2:] {
		if headers[1] == "" {
			continue
		}
		if err := transport.AddHeader(options.Headers, headers[0]+":"+headers[1]); err != nil {
			return nil, err
		}
	}
	c := &client{Config: config, server: server}
	c.http, err = transport.NewClient(server, options)
	return c, err
}

// withPath ends an address with path, which it may already have.
func withPath(server transport.Endpoint, path string) transport.Endpoint {
	return server.At(strings.TrimSuffix(strings.TrimSuffix(server.Path(), "/"), path) + path)
}

// key is the one that was given, or else that in a variable.
func (c Config) key(variable string) string {
	return strings.TrimSpace(cmp.Or(c.Key, c.Getenv(variable)))
}

func bearer(key string) string {
	if key == "" {
		return ""
	}
	return "Bearer " + key
}

func (c *client) hangUp() { c.http.HangUp() }

// get passes the answer to decode, and tries again after a passing fault.
func (c *client) get(ctx context.Context, path string, query url.Values, decode func([]byte) error) (http.Header, error) {
	to := c.server.Under(path)
	if len(query) > 0 {
		to = to.With(query)
	}
	for try := 1; ; try++ {
		if err := c.await(ctx); err != nil {
			return nil, err
		}
		header, err := c.request(ctx, to, decode)
		if ctx.Err() != nil && err != nil {
			return nil, ctx.Err()
		}
		failure, is := errors.AsType[*transport.Error](err)
		if !is || !failure.Temporary {
			c.failures, c.failure = 0, nil
			return header, err
		}
		if c.backOff(failure); try == mostTries {
			return nil, err
		}
	}
}

func (c *client) getJSON(ctx context.Context, path string, query url.Values, into any) (http.Header, error) {
	return c.get(ctx, path, query, func(body []byte) error { return decodeJSON(body, into) })
}

func decodeJSON(body []byte, into any) error {
	if bytes.Count(body, []byte{','}) > mostAnswerValues {
		return fmt.Errorf("it holds more than %d values", mostAnswerValues)
	}
	return json.Unmarshal(body, into)
}

func (c *client) await(ctx context.Context) error {
	wait := c.next.Sub(c.Now())
	if wait > longestWait && c.failure != nil {
		held := *c.failure
		held.Cause += fmt.Sprint(", so no request is made for ", wait.Round(time.Second))
		return &held
	}
	if wait > 0 {
		if err := c.Sleep(ctx, min(wait, longestWait)); err != nil {
			return err
		}
	}
	c.next = c.Now().Add(time.Duration(float64(time.Second) / c.RequestsPerSecond))
	return nil
}

func (c *client) backOff(failure *transport.Error) {
	wait := time.Second << min(c.failures, 10)
	// Collectors that share a key must not come back in step.
	wait = max(min(wait+rand.N(wait/4), longestBackoff), min(failure.RetryAfter, longestRetryAfter))
	if until := c.Now().Add(wait); until.After(c.next) {
		c.next = until
	}
	c.failures, c.failure = c.failures+1, failure
}

func (c *client) request(ctx context.Context, to transport.Endpoint, decode func([]byte) error) (http.Header, error) {
	headers, hide := http.Header{}, strings.NewReplacer()
	if c.token != nil {
		token, err := c.token()
		if err != nil {
			return nil, err
		}
		headers.Set("Authorization", bearer(token))
		hide = strings.NewReplacer(token, "***") // transport knows only the fixed headers
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.http.Do(ctx, http.MethodGet, to, headers, nil)
	if err != nil {
		if failure, is := errors.AsType[*transport.Error](err); is {
			failure.Cause = hide.Replace(failure.Cause)
			if strings.Contains(failure.Advice, "--export") || strings.Contains(failure.Advice, "--protocol") {
				failure.Advice = "check the address, and that this machine may reach it" // transport's is for an agent
			}
		}
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, mostAnswerBytes+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, c.refusal(response, hide.Replace(message(body)))
	case err != nil:
		failure := c.http.Refused("its answer broke off", "")
		failure.Temporary = true
		return nil, failure
	case len(body) > mostAnswerBytes:
		return nil, c.http.Refused(fmt.Sprintf("its answer is over %d MiB", mostAnswerBytes>>20), "")
	}
	if err := decode(body); err != nil {
		return nil, c.unexpected(hide.Replace(err.Error()))
	}
	return response.Header, nil
}

func (c *client) unexpected(why string) error {
	return c.http.Refused("its answer is not that of "+c.Provider+": "+why, "check the address")
}

func (c *client) refusal(response *http.Response, message string) error {
	failure := c.http.Status(response.StatusCode, response.Header, message)
	failure.Temporary = failure.Temporary || response.StatusCode == http.StatusInternalServerError
	for name, values := range response.Header {
		// Daytona adds the name of the limit that was met.
		if seconds, err := strconv.ParseUint(values[0], 10, 31); err == nil && strings.HasPrefix(name, "Retry-After-") {
			failure.RetryAfter = max(failure.RetryAfter, time.Duration(seconds)*time.Second)
		}
	}
	return failure
}

// message finds a server's own words in the body of a refusal. A long body gives none: cut short, it
// could end in part of a key, which would not be recognised.
func message(body []byte) string {
	const mostBytes = 16 << 10
	if len(body) > mostBytes {
		return ""
	}
	var refusal struct{ Message string }
	if json.Unmarshal(body, &refusal) == nil {
		return refusal.Message
	}
	return string(body)
}

// pages calls get with each cursor that it returns, from none until none. A cursor only ever
// travels as a value in a query, so it cannot lead to another server.
func (c *client) pages(get func(cursor string) (next string, err error)) error {
	const mostCursorBytes = 8 << 10
	cursor := ""
	for range mostPages {
		next, err := get(cursor)
		switch {
		case err != nil || next == "":
			return err
		case next == cursor || len(next) > mostCursorBytes:
			return c.unexpected("a page does not lead to the next")
		}
		cursor = next
	}
	return c.http.Refused(fmt.Sprintf("its listing has more than %d pages", mostPages), "")
}

// query takes names and values, and leaves out those that have no value.
func query(pairs ...string) url.Values {
	values := url.Values{}
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if pairs[1] != "" {
			values.Add(pairs[0], pairs[1])
		}
	}
	return values
}

// each passes a page's records to found.
func each[R interface{ entry() entry }](records []R, found func(entry) error) error {
	for _, record := range records {
		if err := found(record.entry()); err != nil {
			return err
		}
	}
	return nil
}
