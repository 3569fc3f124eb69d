package otlp

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	profiles "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// variables takes NAME=VALUE words, in which _ at the start stands for the common prefix.
func variables(words string) func(string) string {
	all := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		if rest, short := strings.CutPrefix(name, "_"); short {
			name = variablePrefix + rest
		}
		all[name] = value
	}
	return func(name string) string { return all[name] }
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func send(t *testing.T, config Config, times int) error {
	t.Helper()
	e, err := New(config)
	if err != nil {
		return err
	}
	defer e.HangUp()
	agent := windowtest.NewAgent(t, 1)
	for range times {
		err = errors.Join(err, e.Send(t.Context(), agent.Busy(50, windowtest.Last).Record, func(signal string, _ error) { t.Errorf("%s were refused", signal) }))
	}
	return err
}

func TestTheStandardVariablesSayWhereSignalsGo(t *testing.T) {
	var requests []string
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests = append(requests, strings.TrimSpace(strings.Join([]string{r.URL.Path, r.Header.Get("Key"), r.Header.Get("Content-Encoding")}, " ")))
		w.Header().Set("Grpc-Status", "0")
	})
	const only = " OTEL_METRICS_EXPORTER=none OTEL_TRACES_EXPORTER=none OTEL_PROFILES_EXPORTER=none"
	for _, c := range []struct{ endpoint, variables, want string }{
		{"", "_ENDPOINT=URL/base/ _COMPRESSION=none", "/base/v1/logs,/base/v1/metrics,/base/v1/traces,/base/v1development/profiles"},
		{"", "_ENDPOINT=URL _HEADERS=key=a%2Cb _PROTOCOL=http/json" + only, "/v1/logs a,b gzip"},
		{"", "_ENDPOINT=http://elsewhere.invalid _LOGS_ENDPOINT=URL/mine _HEADERS=key=all _LOGS_HEADERS=key=own" + only, "/mine own gzip"},
		{"", "_TRACES_ENDPOINT=URL/only _COMPRESSION=none", "/only"},
		{"", "_ENDPOINT=" + url[len("http://"):] + " _PROTOCOL=grpc _INSECURE=true" + only, signals[0].method},
		{url, "_HEADERS=key=shared", "/v1/logs shared gzip"},
		{url, "_ENDPOINT=https://vendor.invalid _HEADERS=key=vendors _PROTOCOL=grpc OTEL_SDK_DISABLED=true", "/v1/logs  gzip"},
		{url, "_TRACES_ENDPOINT=https://vendor.invalid _HEADERS=key=vendors", "/v1/logs  gzip"},
		{url, "_ENDPOINT=https://vendor.invalid _LOGS_ENDPOINT=URL _HEADERS=key=vendors", "/v1/logs  gzip"},
		{"", "_ENDPOINT=URL OTEL_SDK_DISABLED=TRUE", ""},
	} {
		requests = nil
		config := Config{Endpoint: c.endpoint, Getenv: variables(strings.ReplaceAll(c.variables, "URL", url))}
		if c.endpoint != "" {
			config.Signals = []string{SignalLogs}
		}
		if err := send(t, config, 1); strings.Join(requests, ",") != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s gives %q, and %v", c.variables, requests, err)
		}
	}
}

func TestAServerThatWantsOnlyRecordsGetsNothingElse(t *testing.T) {
	requests := 0
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests++
		w.Header().Set(routes.WantsHeader, "records")
	})
	if err := send(t, Config{Endpoint: url, Getenv: variables("")}, 3); err != nil || requests != 3 {
		t.Errorf("3 windows took %d requests: %v", requests, err)
	}
}

func TestALaterSignalsOutageHoldsUpOneWindowOnce(t *testing.T) {
	requests := map[string]int{}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests[r.URL.Path]++; r.URL.Path == "/v1/metrics" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	e, err := New(Config{Endpoint: url, Signals: []string{SignalLogs, SignalMetrics}, Getenv: variables("")})
	if err != nil || e.Reached() {
		t.Fatal(err)
	}
	defer e.HangUp()
	agent, held, refused := windowtest.NewAgent(t, 1), 0, 0
	for range 5 {
		record := agent.Busy(5).Record
		for ; held < 10 && e.Send(t.Context(), record, func(string, error) { refused++ }) != nil; held++ {
			continue
		}
	}
	if held != 1 || refused != 5 || requests["/v1/logs"] != 5 || requests["/v1/metrics"] != 2 || !e.Reached() {
		t.Errorf("5 windows were held %d times, with %d refusals and these requests: %v", held, refused, requests)
	}
}

func TestOnlyWhatTheSpecificationAllowsIsRetried(t *testing.T) {
	var answer func(w http.ResponseWriter)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { answer(w) })
	try := func(protocol string, status int, headers ...string) transport.Error {
		answer = func(w http.ResponseWriter) {
			for pair := range slices.Chunk(headers, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			w.WriteHeader(status)
		}
		failure, ok := errors.AsType[*transport.Error](send(t, Config{Endpoint: url, Protocol: protocol, Getenv: variables("")}, 1))
		if !ok {
			t.Fatalf("%d with %v is no failure", status, headers)
		}
		return *failure
	}
	for _, status := range []int{301, 400, 401, 404, 408, 413, 429, 500, 501, 502, 503, 504, 520} {
		for _, protocol := range []string{ProtocolHTTP, ProtocolGRPC} {
			if got := try(protocol, status); got.Temporary != slices.Contains([]int{429, 502, 503, 504}, status) {
				t.Errorf("%d over %s gives %+v", status, protocol, got)
			}
		}
	}
	for code := 1; code <= 16; code++ {
		if got := try(ProtocolGRPC, 200, "Grpc-Status", fmt.Sprint(code)); got.Temporary != slices.Contains([]int{1, 4, 10, 11, 14, 15}, code) {
			t.Errorf("gRPC's %d gives %+v", code, got)
		}
	}
	const name = "type.googleapis.com/google.rpc.RetryInfo"
	details := base64.RawStdEncoding.EncodeToString([]byte("\x08\x08\x1a\x30\x0a\x28" + name + "\x12\x04\x0a\x02\x08\x07"))
	for _, got := range []transport.Error{
		try(ProtocolGRPC, 200, "Grpc-Status", "8", "Grpc-Status-Details-Bin", details),
		try(ProtocolHTTP, 503, "Retry-After", "7"),
		try(ProtocolHTTP, 429, "Date", "Mon, 01 Jan 2001 00:00:00 GMT", "Retry-After", "Mon, 01 Jan 2001 00:00:07 GMT"),
	} {
		if !got.Temporary || got.RetryAfter != 7*time.Second {
			t.Errorf("a pause of 7 s gives %+v", got)
		}
	}
	try(ProtocolHTTP, 200, "Content-Type", "text/html")
	try(ProtocolGRPC, 200)
}

func TestProfilesKeepTheDictionarysRules(t *testing.T) {
	stored := windowtest.NewAgent(t, 2).Busy(500)
	data := newSubject(stored.Window, stored.Record, nil).profiles().(*profiles.ProfilesData)
	d := data.Dictionary
	if proto.Size(d.MappingTable[0])+proto.Size(d.LocationTable[0])+proto.Size(d.FunctionTable[0])+proto.Size(d.AttributeTable[0])+proto.Size(d.StackTable[0]) > 0 ||
		d.StringTable[0] != "" || !bytes.Equal(slices.Concat(d.LinkTable[0].TraceId, d.LinkTable[0].SpanId), make([]byte, 24)) {
		t.Error("a table does not begin with its zero value")
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(d.StringTable))); len(distinct) != len(d.StringTable) {
		t.Error("a string is there twice")
	}
	var cpu int64
	for _, sample := range data.ResourceProfiles[0].ScopeProfiles[0].Profiles[0].Samples {
		cpu += sample.Values[0]
	}
	if time.Duration(cpu) != stored.CPU() {
		t.Errorf("the samples have %d ns, want %v", cpu, stored.CPU())
	}
}

func TestProfilesHaveAddressesForUnnamedCodeAndNoWaits(t *testing.T) {
	code := window.Unnamed{File: "/usr/lib/libz.so.1", BuildID: "0a1b", Segment: 0x3000, Offset: 0x3a40}
	stack := []window.Frame{{Function: "gzip"}, code.Frame()}
	stored := windowtest.NewAgent(t, 2).Idle(time.Second, windowtest.Blocked(stack...))
	if data := newSubject(stored.Window, stored.Record, nil).profiles(); data != nil {
		t.Errorf("a wait is sent as %v", data)
	}
	stored.Stacks.Sample[0].Value[window.ValueCPU] = 1
	d := newSubject(stored.Window, stored.Record, nil).profiles().(*profiles.ProfilesData).Dictionary
	leaf := d.LocationTable[d.StackTable[1].LocationIndices[0]]
	mapping := d.MappingTable[leaf.MappingIndex]
	if len(leaf.Lines) > 0 || leaf.Address-mapping.MemoryStart+mapping.FileOffset != code.Offset || d.StringTable[mapping.FilenameStrindex] != code.File ||
		d.AttributeTable[mapping.AttributeIndices[0]].Value.GetStringValue() != code.BuildID {
		t.Errorf("the leaf is %v, in %v", leaf, mapping)
	}
}

func TestRecordsAreFoundInJSONHoweverItIsCut(t *testing.T) {
	agent := windowtest.NewAgent(t, 3)
	records := [][]byte{agent.Busy(20).Record, agent.Idle(time.Second).Record}
	text := fmt.Sprintf(`{"body":{"bytesValue":"%s"}}`+"\n"+`{"log":"{\"bytesValue\":\"%s\"}"}`, base64.StdEncoding.EncodeToString(records[0]),
		strings.ReplaceAll(base64.StdEncoding.EncodeToString(records[1]), "/", `\/`))
	for _, size := range []int{1, 5, 64, 1 << 20} {
		var found [][]byte
		scanner := &Scanner{Found: func(record []byte) { found = append(found, record) }}
		_, _ = io.CopyBuffer(scanner, struct{ io.Reader }{strings.NewReader(text)}, make([]byte, size))
		if !slices.EqualFunc(found, records, bytes.Equal) {
			t.Errorf("in pieces of %d, %d records were found", size, len(found))
		}
	}
}
