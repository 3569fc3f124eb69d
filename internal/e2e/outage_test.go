package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/duefile"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// answer deals with a request, or returns false to let it through.
type answer func(w http.ResponseWriter, r *http.Request) bool

// receiver is an OTLP/HTTP server that keeps the windows it takes.
type receiver struct {
	*httptest.Server
	fault atomic.Pointer[answer]
	open  atomic.Int32

	mu      sync.Mutex
	records []byte
	repeats int
	taken   map[window.ID]bool
}

func newReceiver(t *testing.T, f answer, prepare ...func(*httptest.Server)) *receiver {
	r := &receiver{taken: map[window.ID]bool{}}
	r.fault.Store(&f)
	r.Server = httptest.NewUnstartedServer(r)
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		r.open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state])
	}
	for _, do := range prepare {
		do(r.Server)
	}
	if r.URL == "" {
		r.Start()
	}
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if f := *r.fault.Load(); f != nil && f(w, request) || request.URL.Path != "/v1/logs" {
		return
	}
	body := io.Reader(request.Body)
	if request.Header.Get("Content-Encoding") == "gzip" {
		body, _ = gzip.NewReader(body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = ring.Scan(body, func(record []byte) {
		if w, err := window.Decode(record); err == nil && r.taken[w.ID] {
			r.repeats++
		} else if err == nil {
			r.taken[w.ID], r.records = true, append(r.records, record...)
		}
	})
}

func (r *receiver) delivered() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return uint64(len(r.taken))
}

// wantBalance checks that every window in "out" was delivered, waits or is counted as dropped.
func (r *receiver) wantBalance(t *testing.T, s *rig.Sandbox) (delivered, waiting, dropped uint64) {
	t.Helper()
	d := reportOf(t, s, "out").Delivery
	delivered, waiting, dropped = r.delivered(), d.Waiting["otlp"], d.Dropped["otlp"]
	t.Logf("%d produced: %d delivered, %d waiting, %d dropped", d.Windows+d.Missing, delivered, waiting, dropped)
	if d.Windows+d.Missing != delivered+waiting+dropped {
		t.Errorf("%d were delivered, and the report says %s", delivered, asJSON(d))
	}
	return delivered, waiting, dropped
}

func status(code int, headers ...string) answer {
	return func(w http.ResponseWriter, r *http.Request) bool {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		http.Error(w, "no, "+r.Header.Get("Authorization"), code)
		return true
	}
}

func hang(_ http.ResponseWriter, r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
	return true
}

func reset(w http.ResponseWriter, r *http.Request) bool {
	_, _ = r.Body.Read(make([]byte, 100))
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
	}
	return true
}

func partlyRejected(w http.ResponseWriter, _ *http.Request) bool {
	w.Header().Set("Content-Type", "application/x-protobuf")
	_, _ = io.WriteString(w, "\x0a\x0b\x08\x01\x12\x07too old")
	return true
}

// threeWindows does not wait for its flushes, and so ends with the same status whatever becomes of them.
var threeWindows = []string{"sh", "-c", "for i in 1 2; do timeout 0.3 sandprof-agent flush 2>/dev/null; done; echo done; exit 7"}

func TestEveryFaultIsToldOnceAndLosesNothingSilently(t *testing.T) {
	t.Parallel()
	const secret = "hunter2hunter2"
	for name, c := range map[string]struct {
		fault answer
		cause string
		waits bool
	}{
		"refused":         {nil, "the connection was refused", true},
		"black-holed":     {nil, "no answer", true},
		"bad certificate": {nil, "unknown authority; name that CA with --ca-file", true},
		"slow":            {hang, "no answer", true},
		"429":             {status(429, "Retry-After", "30"), "429 Too Many Requests", true},
		"503":             {status(503), "503 Service Unavailable", true},
		"reset mid-body":  {reset, "the connection was reset", true},
		"400":             {status(400), "400 Bad Request (no, ***)", false},
		"500":             {status(500), "500 Internal Server Error", false},
		"partial success": {partlyRejected, "rejected 1 of the logs sent (too old)", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, server := rig.New(t, rig.Native), newReceiver(t, c.fault)
			s.Env = []string{"SANDPROF_HEADER=Authorization=Bearer " + secret}
			endpoint := server.URL
			switch name {
			case "refused":
				endpoint = "http://" + rig.FreeAddress(t)
			case "black-holed":
				s.Network, _ = rig.Link(t)
				succeed(t, s, "ip", "neighbour", "add", "192.0.2.9", "lladdr", "02:00:00:00:00:09", "dev", "eth0")
				endpoint = "http://192.0.2.9:4318"
			case "bad certificate":
				endpoint = newReceiver(t, nil, (*httptest.Server).StartTLS).URL
			}
			result := wantStatus(t, s.Run(t, profiled("--export stdout --endpoint "+endpoint, threeWindows...)...), 7)
			if line := result.Stderr; strings.Count(line, "\n") != 1 || !strings.Contains(line, endpoint) || !strings.Contains(line, c.cause) || strings.Contains(line, secret) {
				t.Errorf("stderr has %q", line)
			}
			delivered, waiting, dropped := server.wantBalance(t, s)
			if delivered > 0 || c.waits != (waiting > 0) || c.waits == (dropped > 0) {
				t.Errorf("%d wait and %d were dropped", waiting, dropped)
			}
			logged, err := tryReport(s, result.Stdout, "-")
			must(t, err)
			summary := fmt.Sprintf(`%q:{"otlp":%d}`, map[bool]string{true: "waiting", false: "dropped"}[c.waits], waiting+dropped)
			if logged.Delivery.Windows != waiting+dropped || !strings.Contains(result.Stdout, summary) {
				t.Errorf("the other export has %s, and lacks %s: %s", asJSON(logged.Delivery), summary, result.Stdout)
			}

			s.Network = ""
			server.fault.Store(new(answer))
			succeed(t, s, profiled("--endpoint "+server.URL, "true")...)
			if _, left, lost := server.wantBalance(t, s); left > 0 || lost != dropped || server.repeats > 0 {
				t.Errorf("after a restart %d wait, %d were dropped and %d were repeated", left, lost, server.repeats)
			}
		})
	}
}

func TestAnOutageLongerThanTheRing(t *testing.T) {
	t.Parallel()
	s, server := rig.New(t, rig.Native), newReceiver(t, status(503))
	// Labels that do not compress make each window some 12 KB.
	flags := []string{"--max-disk 256KiB --signals logs --endpoint", server.URL}
	for i := range 16 {
		flags = append(flags, fmt.Sprintf("--label k%d=%s", i, noise()))
	}
	p := s.Start(t, profiled(strings.Join(flags, " "), "sh", "-c", "for i in $(seq 90); do sandprof-agent flush 2>/dev/null; done; echo full; read _; sandprof-agent flush")...)
	p.Await(t, "full")
	// The agent is alive, and may be between the two writes of one more window.
	must(t, p.Until("all wait or were dropped", func() bool {
		d := reportOf(t, s, "out").Delivery
		return server.delivered() == 0 && d.Windows+d.Missing == d.Waiting["otlp"]+d.Dropped["otlp"]
	}))
	server.fault.Store(new(answer))
	_, _ = io.WriteString(p.Stdin, "\n")
	p.Wait(t)
	if delivered, waiting, dropped := server.wantBalance(t, s); delivered < 10 || waiting > 0 || dropped < 10 {
		t.Errorf("%d were delivered, %d wait and %d were dropped", delivered, waiting, dropped)
	}
	must(t, os.WriteFile(filepath.Join(s.Dir, "arrived"), server.records, 0o644))
	own, arrived := reportOf(t, s, "out"), reportOf(t, s, "arrived")
	if arrived.Delivery.Missing != own.Delivery.Dropped["otlp"] {
		t.Errorf("the server sees %s, and the agent %s", asJSON(arrived.Delivery), asJSON(own.Delivery))
	}
	wantNear(t, "CPU that the server knows of", arrived.CPU.TotalSeconds, own.CPU.TotalSeconds, 1e-6)
}

func TestWhatAKilledAgentLeftIsSentByTheNext(t *testing.T) {
	t.Parallel()
	s, server := rig.New(t, rig.Native), newReceiver(t, hang)
	p := s.Start(t, profiled("--idle-window 1s --endpoint "+server.URL, "cat")...)
	must(t, p.Until("three windows wait", func() bool {
		due := duefile.List(filepath.Join(s.Dir, "out"))
		records, _, _ := ring.Read(filepath.Join(s.Dir, "out"))
		return len(due) == 1 && due[0].Waiting() >= 3 && due[0].Waiting() == uint64(len(records))
	}))
	p.Kill()
	server.fault.Store(new(answer))
	succeed(t, s, profiled("--endpoint "+server.URL, "true")...)
	// The kill may fall between the two writes of one more window.
	if d := reportOf(t, s, "out").Delivery; server.delivered() < 4 || d.Waiting != nil || d.Windows > server.delivered()+1 {
		t.Errorf("%d were delivered, of %s", server.delivered(), asJSON(d))
	}
}

func TestRetriesObeyTheServerAndHoldNoConnection(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var tries []time.Time
	s, server := rig.New(t, rig.Native), newReceiver(t, func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/v1/metrics" {
			tries = append(tries, time.Now())
		}
		return r.URL.Path == "/v1/metrics" && len(tries) == 1 && status(429, "Retry-After", "3")(w, r)
	})
	stuck := newReceiver(t, hang)
	p := s.Start(t, profiled("--pyroscope "+stuck.URL+" --endpoint "+server.URL, "sh", "-c", "sandprof-agent flush & cat")...)
	must(t, p.Until("a retry, and then no connection", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(tries) >= 2 && server.open.Load() == 0
	}))
	must(t, p.Stdin.Close())
	p.Wait(t)
	if _, waiting, dropped := server.wantBalance(t, s); tries[1].Sub(tries[0]) < 3*time.Second || waiting+dropped > 0 || server.repeats > 0 {
		t.Errorf("it tried at %v, and repeated %d windows", tries, server.repeats)
	}
	if d := reportOf(t, s, "out").Delivery; d.Waiting["pyroscope"] != d.Windows {
		t.Errorf("the stuck export leaves %s", asJSON(d))
	}
}
