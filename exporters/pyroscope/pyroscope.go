// Package pyroscope sends windows' CPU profiles to a Pyroscope server's /ingest, within its default limits.
package pyroscope

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
)

// Config says where profiles go.
type Config struct {
	URL, Tenant string
	// User is for basic auth, and takes the place of one in URL.
	User *url.Userinfo
	// Service names the application.
	Service   string
	Transport transport.Options
}

// Exporter is for one goroutine.
type Exporter struct {
	reached  bool
	client   *transport.Client
	endpoint transport.Endpoint
	service  string

	// The window of this id has had so many parts taken.
	id   window.ID
	done int
}

// New checks a configuration, and makes no connection.
func New(config Config) (*Exporter, error) {
	endpoint, err := transport.ParseEndpoint(config.URL)
	if err != nil {
		return nil, fmt.Errorf("--pyroscope: %w", err)
	}
	if config.User != nil {
		endpoint = endpoint.As(config.User)
	}
	options := config.Transport
	options.Headers = http.Header{}
	if config.Tenant != "" {
		if err := transport.AddHeader(options.Headers, "X-Scope-OrgID="+config.Tenant); err != nil {
			return nil, fmt.Errorf("--pyroscope-tenant: %w", err)
		}
	}
	maps.Copy(options.Headers, config.Transport.Headers)
	client, err := transport.NewClient(endpoint, options)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(endpoint.Path(), "/ingest") {
		endpoint = endpoint.Under("/ingest")
	}
	return &Exporter{client: client, endpoint: endpoint, service: cmp.Or(config.Service, "sandprof")}, nil
}

// Endpoints returns the server's address, without what may be secret.
func (e *Exporter) Endpoints() []string { return []string{e.endpoint.String()} }

// Reached reports whether the server has ever accepted a profile.
func (e *Exporter) Reached() bool { return e.reached }

// HangUp closes the connection.
func (e *Exporter) HangUp() { e.client.HangUp() }

// Send sends a window's stacks, if it has any. After a temporary error, the same record goes on where it stopped.
func (e *Exporter) Send(ctx context.Context, record []byte, _ func(string, error)) error {
	w, err := window.Decode(record)
	if err != nil {
		return fmt.Errorf("reading a stored window: %w", err)
	}
	parts := split(w)
	if w.ID != e.id || e.done == len(parts) {
		e.id, e.done = w.ID, 0
	}
	for ; e.done < len(parts); e.done++ {
		if err := e.post(ctx, w, profileOf(w, parts[e.done], e.done)); err != nil {
			return err
		}
	}
	return nil
}

func (e *Exporter) post(ctx context.Context, w *window.Window, p *profile.Profile) error {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("profile", "profile.pprof")
	if err == nil {
		err = cmp.Or(p.Write(file), form.Close())
	}
	if err != nil {
		return fmt.Errorf("encoding a profile: %w", err)
	}
	answer, err := e.client.Post(ctx, e.endpoint.With(url.Values{
		"name": {seriesName(e.service, &w.Sandbox)},
		"from": {strconv.FormatInt(int64(w.Start), 10)}, "until": {strconv.FormatInt(int64(w.End()), 10)},
		"spyName": {"sandprof"}, "sampleRate": {strconv.Itoa(nominalRate)}, "units": {"samples"}, "aggregationType": {"sum"},
	}), http.Header{"Content-Type": {form.FormDataContentType()}}, body.Bytes())
	switch {
	case err != nil:
		return err
	case answer.Status == http.StatusOK && strings.HasPrefix(answer.Header.Get("Content-Type"), "text/html"):
		return e.client.Refused("it answered with a web page", "check the URL's port and path, and any proxy on the way")
	case answer.Status == http.StatusOK:
		e.reached = true
		return nil
	}
	failure := e.client.Status(answer.Status, answer.Header, string(answer.Body))
	failure.Temporary = failure.Temporary || answer.Status == http.StatusRequestTimeout // it could not read the body
	if time.Since(w.End().Time()) > time.Hour && answer.Status == http.StatusBadRequest {
		failure.Advice = "to take a backlog over an hour old, raise the server's -validation.reject-older-than"
	}
	return failure
}

// seriesName gives service{key=value,...}, without what the server would refuse or misread.
func seriesName(service string, sandbox *window.Sandbox) string {
	// The server adds labels of its own, up to 30 in all.
	const mostLabels, longestValue = 24, 2048
	labels := map[string]string{}
	add := func(key, value string) {
		key = strings.TrimLeft(only(key, "_"), "_")
		if key != "" && key[0] <= '9' {
			key = "_" + key
		}
		if _, taken := labels[key]; key != "" && value != "" && !taken && len(labels) < mostLabels {
			value = strings.NewReplacer(",", "_", "=", "_", "{", "_", "}", "_").Replace(value)
			labels[key] = strings.ToValidUTF8(value[:min(len(value), longestValue)], "")
		}
	}
	add("sandbox_id", sandbox.ID)
	add("tier", sandbox.Tier)
	add("provider", sandbox.Provider)
	for _, key := range slices.Sorted(maps.Keys(sandbox.Labels)) {
		add(key, strings.TrimSpace(sandbox.Labels[key]))
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return only(service, "_.-/") + "{" + strings.Join(pairs, ",") + "}"
}

// only puts an underscore for all but ASCII letters, digits and some marks.
func only(text, marks string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(marks, r) {
			return r
		}
		return '_'
	}, text)
}
