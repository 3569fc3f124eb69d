package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
)

const secret = "key-0123456789abcdef"

var dawn = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

type object = map[string]any

// guest is the truth about one sandbox: it uses cores from its start until its stop.
type guest struct {
	id               string
	started, stopped time.Time
	cores            float64
}

func (g *guest) runs(at time.Time) bool {
	return !at.Before(g.started) && (g.stopped.IsZero() || at.Before(g.stopped))
}

// world is a provider on loopback, with a clock that moves only when it is told to or slept on.
// A request for a route that the test has not served fails the test: any other may wake a sandbox.
type world struct {
	t      *testing.T
	mux    *http.ServeMux
	server *httptest.Server
	config Config
	env    map[string]string
	poller *Poller
	// readings are all that any poller has given.
	readings []host.Reading

	// mu is held through each request, and by a test that changes what follows.
	mu       sync.Mutex
	now      time.Time
	guests   []*guest
	requests []time.Time
	// fault may answer in the place of a route.
	fault func(http.ResponseWriter, *http.Request) bool
}

func newWorld(t *testing.T, provider string) *world {
	w := &world{t: t, mux: http.NewServeMux(), now: dawn, env: map[string]string{}}
	w.mux.HandleFunc("/", func(out http.ResponseWriter, r *http.Request) {
		t.Errorf("%s %s may wake a sandbox", r.Method, r.URL)
		http.NotFound(out, r)
	})
	w.server = httptest.NewServer(w)
	t.Cleanup(w.server.Close)
	w.config = Config{
		Provider: provider, URL: w.server.URL, Getenv: func(name string) string { return w.env[name] },
		Now:   func() time.Time { return w.pass(0) },
		Sleep: func(ctx context.Context, length time.Duration) error { w.pass(length); return ctx.Err() },
	}
	return w
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.requests = append(w.requests, w.now); w.fault == nil || !w.fault(out, r) {
		w.mux.ServeHTTP(out, r)
	}
}

// serve adds a route that needs a header, and answers JSON.
func (w *world) serve(path, header, value string, answer func(http.Header, *http.Request) any) {
	w.mux.HandleFunc("GET "+path, func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get(header) != value {
			http.Error(out, fmt.Sprintf(`{"code":401,"message":"bad key\n%s"}`, r.Header.Get(header)), http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(out).Encode(answer(out.Header(), r))
	})
}

func (w *world) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) pass(length time.Duration) (now time.Time) {
	w.change(func() { w.now = w.now.Add(length); now = w.now })
	return now
}

// fail answers requests whose URL holds part.
func (w *world) fail(part string, answer http.HandlerFunc) {
	w.change(func() {
		w.fault = func(out http.ResponseWriter, r *http.Request) bool {
			hit := answer != nil && strings.Contains(r.URL.String(), part)
			if hit {
				answer(out, r)
			}
			return hit
		}
	})
}

func (w *world) mend() { w.fail("", nil) }

func status(code int, headers ...string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			out.Header().Set(headers[i], headers[i+1])
		}
		out.WriteHeader(code)
	}
}

func text(body string) http.HandlerFunc {
	return func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, body) }
}

func (w *world) requested() (times []time.Time) {
	w.change(func() { times = slices.Clone(w.requests) })
	return times
}

func (w *world) add(id string, age time.Duration, cores float64) *guest {
	g := &guest{id: id, started: w.pass(0).Add(-age), cores: cores}
	w.change(func() { w.guests = append(w.guests, g) })
	return g
}

func (w *world) stop(g *guest) { w.change(func() { g.stopped = w.now }) }

// page is for handlers: it returns the running guests from an index, and the next index if any are left.
func (w *world) page(from, limit string, most int) (page []*guest, next string) {
	start, _ := strconv.Atoi(from)
	size, _ := strconv.Atoi(limit)
	if size < 1 || size > most {
		w.t.Errorf("a page of %q is asked for, and the most is %d", limit, most)
	}
	running := slices.DeleteFunc(slices.Clone(w.guests), func(g *guest) bool { return !g.runs(w.now) })
	if page = running[min(start, len(running)):]; len(page) > size {
		return page[:size], strconv.Itoa(start + size)
	}
	return page, ""
}

// sampled is for handlers: it visits each time at which a guest was sampled, both ends included.
func (w *world) sampled(id string, every time.Duration, from, to time.Time, visit func(*guest, time.Time)) {
	for _, g := range w.guests {
		for at := g.started.Add(every); g.id == id && !at.After(earlier(to, w.now)) && g.runs(at.Add(-1)); at = at.Add(every) {
			if !at.Before(from) {
				visit(g, at)
			}
		}
	}
}

func (w *world) want(r *http.Request, parameter, value string) {
	if got := r.FormValue(parameter); got != value {
		w.t.Errorf("%s has %s=%q, want %q", r.URL.Path, parameter, got, value)
	}
}

// start starts a poller, as a collector does each time that it is started.
func (w *world) start() *world {
	w.t.Helper()
	var err error
	if w.poller, err = New(w.config); err != nil {
		w.t.Fatal(err)
	}
	return w
}

// try makes a round at the next half minute.
func (w *world) try() error {
	w.t.Helper()
	w.change(func() { w.now = w.now.Truncate(30 * time.Second).Add(30 * time.Second) })
	readings, err := w.poller.Poll(w.t.Context())
	w.readings = append(w.readings, readings...)
	checkReadings(w.t, w.readings, w.config.Provider, w.pass(0))
	if err != nil && (strings.Contains(err.Error(), secret) || strings.Contains(err.Error(), "\n")) {
		w.t.Errorf("the error is not one line without the key: %v", err)
	}
	return err
}

func (w *world) poll(rounds int) {
	w.t.Helper()
	for range rounds {
		if err := w.try(); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) pollFails(want string) {
	w.t.Helper()
	wantError(w.t, w.try(), want)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("the error is %v, want %q and no key", err, want)
	}
}

// checkReadings holds what a collector relies on.
func checkReadings(t *testing.T, readings []host.Reading, source string, now time.Time) {
	t.Helper()
	last := map[[2]string]*host.Reading{}
	for i := range readings {
		r := &readings[i]
		if r.Source != source || r.Sandbox.Provider != source || r.Sandbox.ID == "" || r.Life == "" ||
			r.At.Before(r.Since) || r.At.After(now) || r.Guest.CPU < 0 || r.Guest.Memory < 0 {
			t.Fatalf("a malformed reading: %+v", r)
		}
		key := [2]string{r.Sandbox.ID, r.Life}
		if before := last[key]; before != nil && !follows(r, before) {
			t.Fatalf("%+v\nfollows\n%+v", r, before)
		}
		last[key] = r
	}
}

func follows(r, before *host.Reading) bool {
	for name, count := range before.Counts {
		if r.Counts[name] < count {
			return false
		}
	}
	return !before.Ended && r.Since.Equal(before.Since) && !r.At.Before(before.At) &&
		r.Guest.CPU >= before.Guest.CPU && r.Overhead[cubeOverhead].CPU >= before.Overhead[cubeOverhead].CPU
}

// lives returns the last reading of each of a sandbox's lives, which must be n and must not overlap.
func (w *world) lives(id string, n int) (lives []host.Reading) {
	w.t.Helper()
	for _, r := range w.readings {
		switch last := len(lives) - 1; {
		case r.Sandbox.ID != id:
		case last >= 0 && lives[last].Life == r.Life:
			lives[last] = r
		case last >= 0 && r.Since.Before(lives[last].At):
			w.t.Fatalf("%s is counted twice from %v to %v", id, r.Since, lives[last].At)
		default:
			lives = append(lives, r)
		}
	}
	if len(lives) != n {
		w.t.Fatalf("%s has %d lives, want %d: %+v", id, len(lives), n, lives)
	}
	return lives
}

func (w *world) last(id string) host.Reading {
	w.t.Helper()
	return w.lives(id, 1)[0]
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
