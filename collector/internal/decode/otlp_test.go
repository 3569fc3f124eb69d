package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	profiles "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

func unmarshal[M proto.Message](body []byte, m M) M { return must(m, proto.Unmarshal(body, m)) }

func wantInvalid(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an invalid request and %q", err, cause)
	}
}

func TestOfAnAgentsSignalsOnlyTheRecordCounts(t *testing.T) {
	stored, bodies := agentsSignals(t, 50)
	data := unmarshal(bodies["/v1/logs"], &logs.LogsData{})
	sent := data.ResourceLogs[0].ScopeLogs[0].LogRecords[0].ObservedTimeUnixNano
	if got := must(both(t, Logs, data)); len(got.Items) != 1 || !bytes.Equal(got.Items[0].Record, stored.Record) || got.Items[0].Sent != window.Instant(sent) {
		t.Errorf("logs give %d items, and %q", len(got.Items), got.Reason)
	}
	for _, c := range []struct {
		decoder func(Request) (Result, error)
		message proto.Message
	}{
		{Metrics, unmarshal(bodies["/v1/metrics"], &metrics.MetricsData{})},
		{Traces, unmarshal(bodies["/v1/traces"], &trace.TracesData{})},
		{Profiles, unmarshal(bodies["/v1development/profiles"], &profiles.ProfilesData{})},
	} {
		if got := must(both(t, c.decoder, c.message)); proto.Size(c.message) == 0 || len(got.Items) > 0 || got.Rejected > 0 {
			t.Errorf("%T gives %+v", c.message, got)
		}
	}
}

func TestOtherLogsAndMetricsAreRejectedWithAReason(t *testing.T) {
	body := &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: []byte("record")}}
	got := must(both(t, Logs, &logs.LogsData{ResourceLogs: []*logs.ResourceLogs{{ScopeLogs: []*logs.ScopeLogs{{LogRecords: []*logs.LogRecord{
		{Body: textValue("hello")},
		{Body: body, EventName: "other"},
		{Body: textValue("text"), EventName: windowEvent},
		{Body: body, Attributes: attributes("sandprof.window.seq=1"), ObservedTimeUnixNano: 1 << 63},
	}}}}}}))
	if len(got.Items) != 1 || got.Items[0].Sent != 0 || got.Rejected != 3 || !strings.Contains(got.Reason, windowEvent) {
		t.Errorf("logs give %+v", got)
	}
	gauge := &metrics.Metric{Data: &metrics.Metric_Gauge{Gauge: &metrics.Gauge{DataPoints: []*metrics.NumberDataPoint{{}, {}}}}}
	got = must(both(t, Metrics, &metrics.MetricsData{ResourceMetrics: []*metrics.ResourceMetrics{{
		ScopeMetrics: []*metrics.ScopeMetrics{{Metrics: []*metrics.Metric{gauge}}},
	}}}))
	if got.Rejected != 2 || got.Reason == "" {
		t.Errorf("metrics give %+v", got)
	}
}

func TestJSONIsReadAsTheSpecificationAllows(t *testing.T) {
	record := func(fields string) Request {
		return rawJSON(`{"new":[{"]":"}\"\\"}],"resourceLogs":[{"resource":null,"scopeLogs":[{"logRecords":[{"eventName":"sandprof\u002ewindow",` + fields + `}]}]}]}`)
	}
	for _, fields := range []string{
		`"body":{"bytesValue":"//8="},"observedTimeUnixNano":"5000"`,
		`"observedTimeUnixNano":5000,"body":{"bytesValue":"\/\/8"}`,
		`"body" : { "bytesValue" : "__8=" } , "observedTimeUnixNano" : 5e3 , "attributes" : [ ]`,
	} {
		if got, err := Logs(record(fields)); err != nil || fmt.Sprint(got.Items) != "[{[255 255] 5000}]" {
			t.Errorf("%s gives %v, %v", fields, got, err)
		}
	}
	for fields, cause := range map[string]string{
		`"body":{"bytesValue":"*"}`: "bytesValue is not base64", `"body":7`: "body is not a message", `"body":`: "not valid JSON",
		`"observedTimeUnixNano":1.5`: "not a 64-bit integer", `"eventName":[[]]`: "eventName is not a string",
	} {
		_, err := Logs(record(fields))
		wantInvalid(t, err, cause)
	}
}

func TestFraming(t *testing.T) {
	for _, decoder := range []func(Request) (Result, error){Logs, Traces, Profiles, Metrics} {
		for _, empty := range []Request{raw(""), rawJSON(""), rawJSON(" {} ")} {
			if got, err := decoder(empty); err != nil || got.Rejected != 0 {
				t.Errorf("%q gives %v, %v", empty.Body, got, err)
			}
		}
		for _, broken := range []Request{raw("\x0a\x05ab"), raw("\x0b\x0c"), raw("\x08\x01"), raw("\x00"), rawJSON("[]"), rawJSON("null")} {
			_, err := decoder(broken)
			wantInvalid(t, err, " is not ")
		}
	}
}

func toolsOf(windows []*window.Window) string {
	var all []string
	for _, s := range report.Build(windows, 0).Sandboxes {
		for _, tool := range s.Tools {
			all = append(all, fmt.Sprint(s.ID, " ", tool.Name, " ", tool.Calls, " ", tool.WallSeconds))
		}
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

func TestToolSpansOfASandboxBecomeCalls(t *testing.T) {
	chat := toolSpan(9, "sandbox.id=a")
	chat.Attributes[0].Value, chat.StartTimeUnixNano = textValue("chat"), 0
	data := tracesOf("container.id=c sandprof.label.team=x",
		toolSpan(1, "gen_ai.tool.name=bash"), toolSpan(2, "gen_ai.tool.name=bash"), chat,
		toolSpan(3, "sandbox_id=b"), toolSpan(4, "sandprof.sandbox.id=a sandbox.id=b gen_ai.tool.name=edit"), toolSpan(5, "container.id=d"))
	got := must(both(t, Traces, data))
	windows := windowsOf(got)
	if tools := toolsOf(windows); tools != "a edit 1 1.5, b titled 1 1.5, c bash 2 3, d titled 1 1.5" || got.Rejected != 0 {
		t.Errorf("got %s, and %d rejected", tools, got.Rejected)
	}
	if w := windows[0]; w.Foreign != "otlp" || w.Sandbox.Labels["team"] != "x" || w.Start != epoch+1e9 {
		t.Errorf("the first is %+v", w)
	}

	nameless := inProtobuf(tracesOf("", toolSpan(1, ""), toolSpan(2, "sandbox.id=own")))
	if got := must(Traces(nameless)); len(got.Items) != 1 || got.Rejected != 0 {
		t.Errorf("without an id: %+v", got)
	}
	nameless.Sandbox = "vm"
	if tools := toolsOf(windowsOf(must(Traces(nameless)))); tools != "own titled 1 1.5, vm titled 1 1.5" {
		t.Errorf("with the transport's id: %s", tools)
	}
}

func TestSpansThatAreSentAgainInOtherBatchesCountOnce(t *testing.T) {
	a, b, c := toolSpan(1, ""), toolSpan(2, ""), toolSpan(3, "")
	first := must(Traces(inProtobuf(tracesOf("sandbox.id=s", a, b, c))))
	retry := inOTLPJSON(tracesOf("sandbox.id=s", c, a))
	retry.Now = now.Add(time.Hour)
	second := must(Traces(retry))
	if !bytes.Equal(first.Items[2].Record, second.Items[0].Record) {
		t.Error("one span gave two records")
	}
	relabelled := must(Traces(inProtobuf(tracesOf("sandbox.id=s sandprof.label.via=relay", b))))
	if tools := toolsOf(windowsOf(first, second, relabelled)); tools != "s titled 3 4.5" {
		t.Error(tools)
	}
}

func TestAbsurdSpansAreRefused(t *testing.T) {
	for cause, edit := range map[string]func(*trace.Span){
		"starts at 0":   func(s *trace.Span) { s.StartTimeUnixNano = 0 },
		"days from now": func(s *trace.Span) { s.StartTimeUnixNano, s.EndTimeUnixNano = 1<<64-2, 1<<64-1 },
		"lasts -1 ns":   func(s *trace.Span) { s.EndTimeUnixNano = s.StartTimeUnixNano - 1 },
		"0 to 30 days":  func(s *trace.Span) { s.EndTimeUnixNano += uint64(31 * day) },
		"spanId":        func(s *trace.Span) { s.SpanId = []byte{1} },
	} {
		span := toolSpan(1, "sandbox.id=s")
		edit(span)
		for _, request := range []Request{inProtobuf(tracesOf("", span)), inOTLPJSON(tracesOf("", span))} {
			_, err := Traces(request)
			wantInvalid(t, err, cause)
		}
	}
}

func TestCPUProfilesOfASandboxBecomeStacks(t *testing.T) {
	b := newProfiles("service.name=api", "samples", "count")
	attributes := &b.ResourceProfiles[0].Resource.Attributes
	*attributes = append(*attributes, &common.KeyValue{
		KeyStrindex: b.text("container.id"), Value: &common.AnyValue{Value: &common.AnyValue_StringValueStrindex{StringValueStrindex: b.text("box")}},
	})
	b.add("main;outer+inner;/lib/libc.so.6", "", 2)
	b.add("main;outer+inner;/lib/libc.so.6", "thread.name=t", 1, 1)
	b.add("run", "process.executable.path=/bin/node sandbox.id=second").TimestampsUnixNano = []uint64{epoch, epoch + 1, epoch + 2}
	b.add("nothing", "", 0)
	b.add("unused", "", 1).StackIndex = 0
	b.Dictionary.FunctionTable[1].FilenameStrindex, b.Dictionary.LocationTable[2].Lines[0].Line = b.text("a.c"), 7
	const want = `box: api;[no stacks] 50ms
box: api;main;outer;inner;[libc.so.6] 100ms
box: api;main;outer;inner@a.c:7;[libc.so.6] 100ms
second: node;run 150ms`
	windows := windowsOf(must(both(t, Profiles, b.ProfilesData)))
	if got := stacksOf(windows); got != want {
		t.Error(got)
	}
	if a, b := windows[0], windows[1]; a.Start != epoch || a.Wall != 5*time.Second ||
		a.Agent.StackSources["api"] != window.SourceService || b.Agent.StackSources["node"] != window.SourceExecutable {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestOtherProfilesAreRejected(t *testing.T) {
	for reason, b := range map[string]otlpProfiles{notCPU: newProfiles("sandbox.id=s", "alloc_space", "bytes"), noSandbox: newProfiles("", "cpu", "nanoseconds")} {
		b.add("main", "", 1)
		if got := must(both(t, Profiles, b.ProfilesData)); len(got.Items) > 0 || got.Rejected != 1 || got.Reason != reason {
			t.Errorf("got %+v, want %q", got, reason)
		}
	}
}

func TestAProfileCountsOnceHoweverItIsWritten(t *testing.T) {
	first, reordered := newProfiles("sandbox.id=s", "cpu", "nanoseconds"), newProfiles("sandbox.id=s", "cpu", "milliseconds")
	counted, neighbour := newProfiles("sandbox.id=s", "samples", "count"), newProfiles("sandbox.id=s process.pid=2", "samples", "count")
	first.add("a;b", "", 100e6)
	first.add("c", "", 50e6)
	reordered.add("c", "", 50)
	reordered.add("a;b", "", 50)
	reordered.add("a;b", "", 50)
	for _, b := range []otlpProfiles{counted, neighbour} {
		b.add("a;b", "", 2)
		b.add("c", "", 1)
	}
	var results []Result
	for _, b := range []otlpProfiles{first, reordered, counted, neighbour} {
		results = append(results, must(both(t, Profiles, b.ProfilesData)))
	}
	if !bytes.Equal(results[0].Items[0].Record, results[1].Items[0].Record) {
		t.Error("one profile gave two records")
	}
	if got := stacksOf(windowsOf(results...)); got != "s: unknown;a;b 200ms\ns: unknown;c 100ms" {
		t.Errorf("two processes have %s", got)
	}
}

func TestBadIndexesAndAbsurdValuesAreRefused(t *testing.T) {
	type parts struct {
		*profiles.ProfilesDictionary
		*profiles.Profile
		sample *profiles.Sample
	}
	for cause, edit := range map[string]func(parts){
		"stack index 99":     func(p parts) { p.sample.StackIndex = 99 },
		"stack index -1":     func(p parts) { p.sample.StackIndex = -1 },
		"link index 99":      func(p parts) { p.sample.LinkIndex = 99 },
		"attribute index 99": func(p parts) { p.sample.AttributeIndices = []int32{99} },
		"location index 99":  func(p parts) { p.StackTable[1].LocationIndices[0] = 99 },
		"mapping index 99":   func(p parts) { p.LocationTable[1].MappingIndex = 99 },
		"function index 99":  func(p parts) { p.LocationTable[1].Lines[0].FunctionIndex = 99 },
		"string index 99":    func(p parts) { p.FunctionTable[1].NameStrindex = 99 },
		"has 0 entries":      func(p parts) { p.StringTable = nil },
		"negative value":     func(p parts) { p.sample.Values[0] = -1 },
		"overflow":           func(p parts) { p.sample.Values = []int64{1 << 62, 1 << 62} },
		"4096 cores":         func(p parts) { p.sample.Values[0] = 1 << 50 },
		"sampling period":    func(p parts) { p.Period = -1 },
		"days from now":      func(p parts) { p.TimeUnixNano = 1 },
		"0 to 30 days":       func(p parts) { p.DurationNano = 1 << 63 },
	} {
		b := newProfiles("sandbox.id=s", "samples", "count")
		edit(parts{b.Dictionary, b.profile, b.add("main", "", 1)})
		_, err := both(t, Profiles, b.ProfilesData)
		wantInvalid(t, err, cause)
	}
}

func BenchmarkLogs(b *testing.B) {
	_, bodies := agentsSignals(b, 1000)
	data := unmarshal(bodies["/v1/logs"], &logs.LogsData{})
	for name, request := range map[string]Request{"protobuf": inProtobuf(data), "JSON": inOTLPJSON(data)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(request.Body)))
			for b.Loop() {
				must(Logs(request))
			}
		})
	}
}
