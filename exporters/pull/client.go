package pull

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/transport"
)

// Fetch passes the archive of the agent at a URL to read. The token may also be the URL's password.
func Fetch(url, token string, read func(io.Reader) error) error {
	endpoint, err := transport.ParseEndpoint(url)
	if err != nil {
		return err
	}
	options := transport.Options{Headers: http.Header{}, Blocked: "check that the agent runs with --serve, and that its port is exposed"}
	if token != "" {
		if transport.AddHeader(options.Headers, "Authorization=Bearer "+token) != nil {
			return errors.New("the token has a control character")
		}
	}
	client, err := transport.NewClient(endpoint, options)
	if err != nil {
		return err
	}
	defer client.HangUp()
	if !strings.HasSuffix(endpoint.Path(), WindowsPath) {
		endpoint = endpoint.Under(WindowsPath)
	}
	// A sandbox may be frozen at any moment.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stalled := time.AfterFunc(stallTime, cancel)
	defer stalled.Stop()
	response, err := client.Do(ctx, http.MethodGet, endpoint, nil, nil)
	if err != nil && ctx.Err() != nil {
		return client.Refused("no answer within "+stallTime.String(), "check that the sandbox is not paused")
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		failure := client.Status(response.StatusCode, response.Header, string(message))
		if response.StatusCode == http.StatusUnauthorized {
			failure.Advice = "give the agent's --token"
		}
		return failure
	}
	return read(watchedReader{response.Body, stalled})
}

// IsAgent reports whether it is an agent that serves at a URL. It sends no token.
func IsAgent(url string) bool {
	endpoint, err := transport.ParseEndpoint(url)
	if err != nil {
		return false
	}
	client, err := transport.NewClient(endpoint, transport.Options{})
	if err != nil {
		return false
	}
	defer client.HangUp()
	answer, err := client.Post(context.Background(), endpoint.Under(WindowsPath), nil, nil)
	return err == nil && answer.Header.Get("WWW-Authenticate") == challenge
}

type watchedReader struct {
	io.Reader
	stalled *time.Timer
}

func (r watchedReader) Read(into []byte) (int, error) {
	r.stalled.Reset(stallTime)
	return r.Reader.Read(into)
}
