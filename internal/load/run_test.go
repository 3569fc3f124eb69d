package load

import (
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

var ample = Bounds{Windows: 1 << 20, Time: time.Hour}

// server reads requests with the protocol's own types.
type server struct {
	sync.Mutex
	t *testing.T
	// refuse may answer the nth request itself.
	refuse      func(n int, w http.ResponseWriter) bool
	requests    int
	largest     int
	windows     []*window.Window
	tokens      map[string]string
	connections map[string]bool
}

func serve(t *testing.T, batch, senders int) (*server, Delivery) {
	s := &server{t: t, tokens: map[string]string{}, connections: map[string]bool{}}
	running := httptest.NewServer(s)
	t.Cleanup(running.Close)
	to, err := transport.ParseEndpoint(running.URL)
	if err != nil {
		t.Fatal(err)
	}
	return s, Delivery{To: to, Batch: batch, Senders: senders, Backfill: true, Token: "all", SandboxToken: func(id string) string { return "of " + id }}
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	if s.requests++; s.refuse != nil && s.refuse(s.requests, w) {
		return
	}
	var in io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		in, _ = gzip.NewReader(in)
	}
	var request logs.LogsData
	if body, err := io.ReadAll(in); err != nil || proto.Unmarshal(body, &request) != nil || r.URL.Path != "/v1/logs" {
		s.t.Errorf("a request to %s cannot be read: %v", r.URL, err)
	}
	s.largest, s.connections[r.RemoteAddr] = max(s.largest, len(request.ResourceLogs)), true
	for _, resource := range request.ResourceLogs {
		log := resource.ScopeLogs[0].LogRecords[0]
		got, err := window.Check(log.Body.GetBytesValue())
		if err != nil || log.EventName != otlp.EventName {
			s.t.Errorf("the event %q: %v", log.EventName, err)
			return
		}
		s.windows, s.tokens[got.Sandbox.ID] = append(s.windows, got), r.Header.Get("Authorization")
	}
}

func TestTotalsAreWhatArrived(t *testing.T) {
	g := generatorOf(t, recording(t, 5), smallFleet)
	for batch, token := range map[int]string{1: "Bearer of job-3", 8: "Bearer all"} {
		s, how := serve(t, batch, 2)
		result, err := g.Run(t.Context(), how, ample)
		sum, got := windowtest.SumOf(s.windows...), result.Acknowledged
		if err != nil || result.StoppedBy != "" || got != result.Sent || got.Windows != int64(sum.Originals) || got.CPU != sum.CPU || got.AgentCPU != sum.AgentCPU ||
			got.Sandboxes != 8 || got.Ended != 8 || int(got.WallSeconds) != int(sum.Wall.Seconds()) || result.Requests != int64(s.requests) {
			t.Errorf("batches of %d: got %+v and %v, while %+v arrived", batch, result, err, sum)
		}
		if keptAlive := len(s.connections) <= how.Senders; s.largest != batch || s.tokens["job-3"] != token || keptAlive != (batch > 1) {
			t.Errorf("batches of %d: up to %d windows came at once, over %d connections, with %v", batch, s.largest, len(s.connections), s.tokens)
		}
		next := map[string]uint64{}
		for _, w := range s.windows {
			if w.Seq != next[w.Stream] || w.End().Time().After(time.Now()) {
				t.Fatalf("window %d came in place of %d, and ends at %v", w.Seq, next[w.Stream], w.End().Time())
			}
			next[w.Stream]++
		}
	}
}

func TestABusyServerIsTriedAgainAsAnAgentWould(t *testing.T) {
	s, how := serve(t, 1, 1)
	s.refuse = func(n int, w http.ResponseWriter) bool {
		if n == 1 {
			w.Header().Set("Retry-After", "90")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if n <= 8 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return n <= 8
	}
	var waits []time.Duration
	how.wait = func(_ context.Context, length time.Duration) bool { waits = append(waits, length); return true }
	result, err := generatorOf(t, recording(t, 5), smallFleet).Run(t.Context(), how, Bounds{Windows: 5, Time: time.Hour})
	if err != nil || result.StoppedBy != StopWindows || result.Retries != 8 || result.Sent.Windows != 5 || len(s.windows) != 5 {
		t.Fatalf("got %+v and %v, while %d windows arrived", result, err, len(s.windows))
	}
	if waits[0] != 90*time.Second || waits[1] > 3*time.Second || waits[7] < 20*time.Second || slices.Max(waits[1:]) > time.Minute {
		t.Errorf("it waited %v", waits)
	}
}

func TestWhatIsRefusedIsNotAcknowledged(t *testing.T) {
	g := generatorOf(t, recording(t, 5), smallFleet)
	for cause, answer := range map[string]struct {
		status int
		body   message
	}{
		"401 Unauthorized (no token)":               {http.StatusUnauthorized, message{}.nested(statusMessage, []byte("no token"))},
		"rejected 1 of a request's windows (wrong)": {http.StatusOK, message{}.nested(responsePartialSuccess, pair(1, 0).nested(partialMessage, []byte("wrong")))},
	} {
		s, how := serve(t, 1, 1)
		s.refuse = func(n int, w http.ResponseWriter) bool {
			if n == 3 {
				w.Header().Set("Content-Type", "application/x-protobuf")
				w.WriteHeader(answer.status)
				_, _ = w.Write(answer.body)
			}
			return n == 3
		}
		result, err := g.Run(t.Context(), how, ample)
		if err == nil || !strings.Contains(err.Error(), cause) || result.StoppedBy != StopFailure || result.Sent.Windows != 3 || result.Acknowledged.Windows != 2 {
			t.Errorf("got %+v and %v, want %q", result, err, cause)
		}
	}
}

func TestTheBoundOnTimeEndsARun(t *testing.T) {
	g, brief := generatorOf(t, recording(t, 5), smallFleet), Bounds{Windows: 100, Time: 50 * time.Millisecond}
	s, how := serve(t, 1, 1)
	s.refuse = func(_ int, w http.ResponseWriter) bool { w.WriteHeader(http.StatusServiceUnavailable); return true }
	if result, err := g.Run(t.Context(), how, brief); err != nil || result.StoppedBy != StopTime || result.Acknowledged.Windows != 0 {
		t.Errorf("with a server that is never ready, got %+v and %v", result, err)
	}
	how.Backfill = false
	if result, err := g.Run(t.Context(), how, brief); err != nil || result.StoppedBy != StopTime || result.Requests != 0 {
		t.Errorf("in real time, before any window has ended, got %+v and %v", result, err)
	}
}
