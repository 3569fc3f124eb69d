package collector

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	logs "go.opentelemetry.io/proto/otlp/collector/logs/v1"

	"github.com/sandprof/sandprof/collector/internal/ingest"
	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/pyroscope"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func zipped(data []byte) []byte {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}

func TestEveryEncodingAndARealGRPCClient(t *testing.T) {
	s, agent := serve(t, Config{}), agentOf(t, 1, "box")
	encoder, _ := zstd.NewWriter(nil)
	asJSON := fmt.Appendf(nil, `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"sandprof.window","body":{"bytesValue":%q}}]}]}]}`, base64.StdEncoding.EncodeToString(agent.Busy(5).Record))
	for header, body := range map[[2]string][]byte{
		{"Content-Encoding", "gzip"}: zipped(logsOf(0, agent.Busy(5))), {"Content-Encoding", "zstd"}: encoder.EncodeAll(logsOf(0, agent.Busy(5)), nil),
		{"Content-Type", "application/json; charset=utf-8"}: asJSON,
	} {
		if code, answer := s.do(http.MethodPost, "/v1/logs", body, header[:]...); code != http.StatusOK {
			t.Errorf("%s gets %d: %s", header, code, answer)
		}
	}
	conn, err := grpc.NewClient(strings.TrimPrefix(s.url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	defer conn.Close()
	export := func(all ...windowtest.Stored) (*logs.ExportLogsServiceResponse, error) {
		request := &logs.ExportLogsServiceRequest{}
		must(t, proto.Unmarshal(logsOf(0, all...), request))
		return logs.NewLogsServiceClient(conn).Export(t.Context(), request, grpc.UseCompressor("gzip"))
	}
	damaged := windowtest.Stored{Record: agentOf(t, 2, "").Busy(5).Record[:99]}
	if answer, err := export(agent.Busy(5), damaged); err != nil || answer.GetPartialSuccess().GetRejectedLogRecords() != 1 {
		t.Errorf("one damaged record of two gives %v and %v", answer, err)
	}
	if _, err := export(damaged); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "its header says") {
		t.Errorf("a damaged record gives %v", err)
	}
	if d := s.report("")[0].Delivery; d.Windows != 4 || d.Missing != 0 {
		t.Errorf("the report has %+v", d)
	}
}

func TestBadRequestsAreRefusedByName(t *testing.T) {
	s, agent := serve(t, Config{}), agentOf(t, 1, "box")
	edited := func(edit func(*window.Window)) []byte { return logsOf(0, agentOf(t, 2, "box").Idle(time.Second, edit)) }
	for _, c := range []struct {
		path   string
		body   []byte
		header []string
		code   int
		cause  string
	}{
		{"/v1/logs", zipped(make([]byte, ingest.MaxBody+1)), []string{"Content-Encoding", "gzip"}, 413, "16 MiB"},
		{"/v1/logs", []byte("plain"), []string{"Content-Encoding", "gzip"}, 400, "cannot be read"},
		{"/v1/logs", nil, []string{"Content-Encoding", "br"}, 415, "gzip, zstd"},
		{"/v1/logs", nil, []string{"Content-Type", "text/plain"}, 415, "Content-Type"},
		{"/v1/traces", []byte("{"), []string{"Content-Type", "application/json"}, 400, `"message"`},
		{"/v1development/profiles", []byte{0x0a, 0x7f}, nil, 400, ""},
		{"/ingest?name=x", zipped(zipped([]byte("junk"))), nil, 400, ""},
		{"/v1/logs", edited(func(w *window.Window) { w.Programs = map[string]window.Program{"x": {CPU: 1 << 55}} }), nil, 400, "4096 cores"},
		{"/v1/logs", edited(func(w *window.Window) { w.Paused = 1 << 58 }), nil, 400, "five years"},
		{"/v1/logs", edited(func(w *window.Window) { w.Memory.RSS = &window.Gauge{Peak: 1 << 60} }), nil, 400, "PiB"},
		{"/v1/logs", edited(func(w *window.Window) { w.Host = &window.Host{} }), nil, 400, "only the collector"},
		{"/v1/logs", edited(func(w *window.Window) { w.Sandbox.ID = "" }), nil, 400, "names no sandbox"},
	} {
		if code, answer := s.do(http.MethodPost, c.path, c.body, c.header...); code != c.code || !strings.Contains(answer, c.cause) || answer == "" {
			t.Errorf("%s gets %d and %q, want %d and %q", c.path, code, answer, c.code, c.cause)
		}
	}
	if s.send(agent.Busy(2)); len(s.report("")) != 1 || s.report("")[0].Delivery.Windows != 1 {
		t.Error("something that was refused was stored")
	}
}

func TestOneSandboxsFloodLeavesTheOthersTheirShare(t *testing.T) {
	s := serve(t, Config{WriteToken: writeToken, ReadToken: readToken})
	flood, bomb := s.as(SandboxToken(writeToken, "flood")), zipped(make([]byte, ingest.MaxBody+1))
	for tries, code := 0, 0; code != http.StatusTooManyRequests; tries++ {
		if code, _ = flood.do(http.MethodPost, "/v1/logs", bomb, "Content-Encoding", "gzip"); tries > 6 {
			t.Fatalf("after %d bombs it still gets %d", tries, code)
		}
	}
	s.as(SandboxToken(writeToken, "quiet")).send(agentOf(t, 1, "").Busy(5))

	// An agent is told to come back later, in either protocol.
	var waited time.Duration
	for _, protocol := range []string{otlp.ProtocolHTTP, otlp.ProtocolGRPC} {
		exporter, err := otlp.New(otlp.Config{Endpoint: s.url, Protocol: protocol, Transport: flood.options, Getenv: func(string) string { return "" }})
		must(t, err)
		err = exporter.Send(t.Context(), agentOf(t, 2, "").Busy(5).Record, nil)
		if failure, ok := errors.AsType[*transport.Error](err); !ok || !failure.Temporary || failure.RetryAfter < time.Second || !strings.Contains(failure.Cause, "its share") {
			t.Errorf("%s gives %v", protocol, err)
		} else {
			waited = failure.RetryAfter
		}
		exporter.HangUp()
	}
	s.now.Add(int64(waited))
	// A request that begins within the share may end beyond it.
	flood.send(slices.Repeat([]windowtest.Stored{agentOf(t, 2, "").Idle(time.Second)}, 500)...)
	if code, _ := flood.do(http.MethodPost, "/v1/logs", nil); code != http.StatusTooManyRequests {
		t.Errorf("after that it gets %d", code)
	}
}

func TestAGuestsClockMayBeDaysWrong(t *testing.T) {
	s := serve(t, Config{})
	for i, off := range []time.Duration{-75 * time.Hour, 75 * time.Hour, time.Second} {
		id := fmt.Sprint("box", i)
		stored := agentOf(t, uint64(i), id).Busy(5, func(w *window.Window) { w.Start = window.InstantOf(today.Add(off - w.Wall)) })
		if code, answer := s.do(http.MethodPost, "/v1/logs", logsOf(stored.End(), stored)); code != http.StatusOK {
			t.Fatal(answer)
		}
		got, want := s.report("sandbox=" + id + "&from=2027-02-28T23:00:00Z&to=2027-03-01T01:00:00Z")[0], -off.Truncate(time.Hour)
		if got.ClockOffsetSeconds != want.Seconds() || got.End.Sub(today).Abs() > time.Second {
			t.Errorf("a clock that is off by %v ends at %v, with %v s added", off, got.End, got.ClockOffsetSeconds)
		}
	}
	s.send(agentOf(t, 9, "imported").Busy(5))
	if got := s.report("clock=received&from=2027-02-28T23:00:00Z"); len(got) != 4 || len(s.report("from=2027-02-28T23:00:00Z")) != 3 {
		t.Errorf("%d sandboxes were received in the last hour", len(got))
	}
}

func TestPyroscopesRouteGivesStacks(t *testing.T) {
	s, stored := serve(t, Config{}), agentOf(t, 1, "box").Busy(20)
	exporter, err := pyroscope.New(pyroscope.Config{URL: s.url})
	must(t, err)
	defer exporter.HangUp()
	for range 2 {
		must(t, exporter.Send(t.Context(), stored.Record, nil))
	}
	if got := s.report("")[0]; got.ID != "box" || got.CPU.TotalSeconds != stored.CPU().Seconds() || len(got.Functions) == 0 {
		t.Errorf("%s has %v s of %v, in %d functions", got.ID, got.CPU.TotalSeconds, stored.CPU(), len(got.Functions))
	}
}
