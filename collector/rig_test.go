package collector

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// served is a collector on loopback, whose clock stands still until the test moves it.
type served struct {
	*Collector
	t       *testing.T
	url     string
	options transport.Options
	now     *atomic.Int64
	end     func()
}

// today is after the windows that windowtest makes.
var today = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

func serve(t *testing.T, config Config) served {
	t.Helper()
	address, now := rig.FreeAddress(t), new(atomic.Int64)
	now.Store(today.UnixNano())
	config.Data, config.Listen, config.Now = cmp.Or(config.Data, t.TempDir()), append(config.Listen, address), func() time.Time { return time.Unix(0, now.Load()) }
	c, err := Start(config)
	must(t, err)
	end := sync.OnceFunc(func() { must(t, c.Close()) })
	t.Cleanup(end)
	return served{Collector: c, t: t, url: "http://" + address, now: now, end: end}
}

func (s served) at(url string) served {
	s.url = url
	return s
}

func (s served) as(token string) served {
	s.options.Headers = http.Header{"Authorization": {"Bearer " + token}}
	return s
}

// do takes headers as names and values in turn.
func (s served) do(method, path string, body []byte, headers ...string) (status int, answer string) {
	s.t.Helper()
	endpoint, err := transport.ParseEndpoint(s.url)
	must(s.t, err)
	client, err := transport.NewClient(endpoint, s.options)
	must(s.t, err)
	defer client.HangUp()
	header := http.Header{"Content-Type": {"application/x-protobuf"}}
	for i := 0; i < len(headers); i += 2 {
		header.Set(headers[i], headers[i+1])
	}
	target, err := transport.ParseEndpoint(map[bool]string{true: "http://localhost", false: s.url}[strings.HasPrefix(s.url, "unix:")] + path)
	must(s.t, err)
	response, err := client.Do(s.t.Context(), method, target, header, body)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return response.StatusCode, string(text)
}

func (s served) get(path string) string {
	s.t.Helper()
	status, answer := s.do(http.MethodGet, path, nil)
	if status != http.StatusOK {
		s.t.Fatalf("%s gives %d: %s", path, status, answer)
	}
	return answer
}

func (s served) send(all ...windowtest.Stored) {
	s.t.Helper()
	if status, answer := s.do(http.MethodPost, "/v1/logs", logsOf(0, all...)); status != http.StatusOK || answer != "" {
		s.t.Fatalf("windows get %d: %q", status, answer)
	}
}

func (s served) report(query string) []report.Sandbox {
	s.t.Helper()
	var r report.Report
	must(s.t, json.Unmarshal([]byte(s.get("/api/v1/report?"+query)), &r))
	return r.Sandboxes
}

func logsOf(sent window.Instant, all ...windowtest.Stored) []byte {
	scope := &logs.ScopeLogs{}
	for _, s := range all {
		scope.LogRecords = append(scope.LogRecords, &logs.LogRecord{
			EventName: otlp.EventName, ObservedTimeUnixNano: uint64(sent), Body: &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: s.Record}},
		})
	}
	body, _ := proto.Marshal(&logs.LogsData{ResourceLogs: []*logs.ResourceLogs{{ScopeLogs: []*logs.ScopeLogs{scope}}}})
	return body
}

func agentOf(t *testing.T, seed uint64, id string, labels ...string) *windowtest.Agent {
	agent := windowtest.NewAgent(t, seed)
	agent.Sandbox.ID, agent.Sandbox.Labels = cmp.Or(id, agent.Sandbox.ID), map[string]string{}
	for i := 0; i < len(labels); i += 2 {
		agent.Sandbox.Labels[labels[i]] = labels[i+1]
	}
	return agent
}

func sameJSON(t *testing.T, what string, got, want any) {
	t.Helper()
	a, _ := json.Marshal(got)
	if b, _ := json.Marshal(want); !bytes.Equal(a, b) {
		t.Errorf("%s:\ngot  %s\nwant %s", what, a, b)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
