package pull

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/transport"
)

// ErrNotCollector is Get's error when a server lacks one of a collector's routes.
var ErrNotCollector = errors.New("it is not a collector")

// answerTime allows for a query over a fleet.
const answerTime = 5 * time.Minute

// Client reads from an agent or a collector. The token may also be a URL's password.
type Client struct {
	Token   string
	CAFiles []string
	// Partial, if set, is given the sentence of each answer that says which windows it may lack.
	Partial func(sentence string)
}

// Get passes the answer at a path under a URL to read.
func (c Client) Get(address, path string, query url.Values, read func(http.Header, io.Reader) error) error {
	endpoint, err := transport.ParseEndpoint(address)
	if err != nil {
		return err
	}
	options := transport.Options{
		Headers: http.Header{}, CAFiles: c.CAFiles, Blocked: "check that a collector listens there, or an agent with --serve whose port is exposed",
	}
	if c.Token != "" && transport.AddHeader(options.Headers, "Authorization=Bearer "+c.Token) != nil {
		return errors.New("the token has a control character")
	}
	client, err := transport.NewClient(endpoint, options)
	if err != nil {
		return err
	}
	defer client.HangUp()
	if !strings.HasSuffix(endpoint.Path(), path) {
		endpoint = endpoint.Under(path)
	}
	if len(query) > 0 {
		endpoint = endpoint.With(query)
	}
	// A sandbox may be frozen at any moment.
	patience := stallTime
	if path != routes.WindowsPath && answers(client, endpoint.At(strings.TrimSuffix(endpoint.Path(), path)+"/healthz")) {
		patience = answerTime
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	response, err := client.Do(ctx, http.MethodGet, endpoint, nil, nil)
	if err != nil && ctx.Err() != nil {
		return client.Refused("no answer within "+patience.String(), "check that the sandbox is not paused")
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if lacking := response.Header.Get(routes.PartialHeader); lacking != "" && c.Partial != nil {
		c.Partial(lacking)
	}
	if path != routes.WindowsPath && response.Header.Get(routes.CollectorHeader) == "" {
		return ErrNotCollector
	} else if response.StatusCode != http.StatusOK {
		return refusal(client, response)
	}
	return read(response.Header, watchedReader{response.Body, stalled})
}

// answers reports whether a server is awake.
func answers(client *transport.Client, endpoint transport.Endpoint) bool {
	_, err := client.Post(context.Background(), endpoint, nil, nil)
	return err == nil
}

func refusal(client *transport.Client, response *http.Response) error {
	message, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	failure := client.Status(response.StatusCode, response.Header, string(message))
	var answer struct{ Error string }
	if json.Unmarshal(message, &answer) == nil && response.Header.Get(routes.CollectorHeader) != "" {
		failure = client.Refused(answer.Error, "")
	}
	if response.StatusCode == http.StatusUnauthorized {
		failure.Advice = "give its --token"
	}
	return failure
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
	answer, err := client.Post(context.Background(), endpoint.Under(routes.WindowsPath), nil, nil)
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
