package decode

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pproflib "github.com/google/pprof/profile"
	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	profiles "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// epoch is about when windowtest's clocks start.
const epoch = 1_800_000_000_000_000_000

var now = time.Unix(0, epoch).Add(time.Minute)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func inProtobuf(m proto.Message) Request { return Request{Body: must(proto.Marshal(m)), Now: now} }

var idField = regexp.MustCompile(`"(traceId|spanId|parentSpanId|profileId)":\s*"([^"]*)"`)

// inOTLPJSON has ids in hex, and spaces between its tokens.
func inOTLPJSON(m proto.Message) Request {
	body := must(protojson.MarshalOptions{UseEnumNumbers: true, Multiline: true}.Marshal(m))
	body = idField.ReplaceAllFunc(body, func(field []byte) []byte {
		parts := idField.FindSubmatch(field)
		return fmt.Appendf(nil, `"%s":"%s"`, parts[1], hex.EncodeToString(must(base64.StdEncoding.DecodeString(string(parts[2])))))
	})
	return Request{Body: body, JSON: true, Now: now}
}

// both decodes a message from each encoding, which must agree.
func both(t *testing.T, decoder func(Request) (Result, error), m proto.Message) (Result, error) {
	t.Helper()
	result, err := decoder(inProtobuf(m))
	other, otherErr := decoder(inOTLPJSON(m))
	if fmt.Sprint(result, err) != fmt.Sprint(other, otherErr) {
		t.Errorf("protobuf gives %d items and %v, and JSON %d others and %v", len(result.Items), err, len(other.Items), otherErr)
	}
	return result, err
}

func windowsOf(results ...Result) (windows []*window.Window) {
	for _, result := range results {
		for _, item := range result.Items {
			windows = append(windows, must(window.Decode(item.Record)))
		}
	}
	return windows
}

// stacksOf lists the CPU of every sandbox's stacks, as the views would have them.
func stacksOf(windows []*window.Window) string {
	sums := map[string]time.Duration{}
	for _, stream := range window.Resolve(windows) {
		for _, w := range stream.Windows {
			if w.Stacks == nil {
				continue
			}
			for _, sample := range w.Stacks.Sample {
				var names []string
				for _, f := range window.AppendFrames(nil, sample) {
					if f.File != "" {
						f.Function += fmt.Sprintf("@%s:%d", f.File, f.Line)
					}
					names = append(names, f.Function)
				}
				sums[w.Sandbox.ID+": "+strings.Join(names, ";")] += time.Duration(sample.Value[window.ValueCPU])
			}
		}
	}
	var lines []string
	for _, stack := range slices.Sorted(maps.Keys(sums)) {
		lines = append(lines, fmt.Sprint(stack, " ", sums[stack]))
	}
	return strings.Join(lines, "\n")
}

type upload struct {
	path, contentType string
	query             url.Values
	body              []byte
}

// capture returns a server's address, and a way to get what it has been sent.
func capture(t testing.TB) (address string, uploads func() []upload) {
	var lock sync.Mutex
	var all []upload
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		lock.Lock()
		defer lock.Unlock()
		all = append(all, upload{r.URL.Path, r.Header.Get("Content-Type"), r.URL.Query(), body})
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []upload {
		lock.Lock()
		defer lock.Unlock()
		return slices.Clone(all)
	}
}

// agentsSignals returns a window, and by path what the real exporter sends for it.
func agentsSignals(t testing.TB, samples int) (windowtest.Stored, map[string][]byte) {
	address, uploads := capture(t)
	exporter := must(otlp.New(otlp.Config{Endpoint: address, Compression: "none", Getenv: func(string) string { return "" }}))
	defer exporter.HangUp()
	stored := windowtest.NewAgent(t, 1).Busy(samples, windowtest.Last, func(w *window.Window) {
		place := window.TraceContext{Trace: [16]byte{1}, Span: [8]byte{2}, Sampled: true}
		w.Marks.Calls = []window.Call{{Mark: window.Mark{Kind: window.KindTool, Name: "bash"}, Span: place, End: time.Second, Wall: time.Second}}
	})
	if err := exporter.Send(t.Context(), stored.Record, func(string, error) {}); err != nil {
		t.Fatal(err)
	}
	bodies := map[string][]byte{}
	for _, u := range uploads() {
		bodies[u.path] = u.body
	}
	return stored, bodies
}

func textValue(text string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: text}}
}

// attributes takes KEY=VALUE words.
func attributes(words string) (all []*common.KeyValue) {
	for word := range strings.FieldsSeq(words) {
		key, text, _ := strings.Cut(word, "=")
		all = append(all, &common.KeyValue{Key: key, Value: textValue(text)})
	}
	return all
}

func toolSpan(id byte, words string) *trace.Span {
	start := uint64(epoch + int64(id)*1e9)
	return &trace.Span{
		TraceId: bytes.Repeat([]byte{0xab}, 16), SpanId: bytes.Repeat([]byte{id}, 8), Name: "execute_tool titled",
		StartTimeUnixNano: start, EndTimeUnixNano: start + 1.5e9, Attributes: attributes("gen_ai.operation.name=execute_tool " + words),
	}
}

func tracesOf(words string, spans ...*trace.Span) *trace.TracesData {
	return &trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{
		Resource: &resource.Resource{Attributes: attributes(words)}, ScopeSpans: []*trace.ScopeSpans{{Spans: spans}},
	}}}
}

// otlpProfiles builds a request of one profile. Its tables repeat entries, as a careless sender's may.
type otlpProfiles struct {
	*profiles.ProfilesData
	profile *profiles.Profile
}

func newProfiles(words, sampleType, unit string) otlpProfiles {
	b := otlpProfiles{&profiles.ProfilesData{Dictionary: &profiles.ProfilesDictionary{
		MappingTable: []*profiles.Mapping{{}}, LocationTable: []*profiles.Location{{}}, FunctionTable: []*profiles.Function{{}},
		LinkTable: []*profiles.Link{{}}, StringTable: []string{""}, AttributeTable: []*profiles.KeyValueAndUnit{{}}, StackTable: []*profiles.Stack{{}},
	}}, &profiles.Profile{TimeUnixNano: epoch, DurationNano: 5e9, Period: 50e6}}
	b.profile.SampleType = &profiles.ValueType{TypeStrindex: b.text(sampleType), UnitStrindex: b.text(unit)}
	b.profile.PeriodType = &profiles.ValueType{TypeStrindex: b.text("cpu"), UnitStrindex: b.text("nanoseconds")}
	b.ResourceProfiles = []*profiles.ResourceProfiles{{
		Resource: &resource.Resource{Attributes: attributes(words)}, ScopeProfiles: []*profiles.ScopeProfiles{{Profiles: []*profiles.Profile{b.profile}}},
	}}
	return b
}

func put[T any](table *[]T, entry T) int32 {
	*table = append(*table, entry)
	return int32(len(*table) - 1)
}

func (b otlpProfiles) text(text string) int32 { return put(&b.Dictionary.StringTable, text) }

// add takes a folded stack, in which outer+inner is an inlined call and /file an address without a name.
func (b otlpProfiles) add(folded, words string, values ...int64) *profiles.Sample {
	d, stack := b.Dictionary, &profiles.Stack{}
	for _, level := range slices.Backward(strings.Split(folded, ";")) {
		location := &profiles.Location{}
		for _, name := range slices.Backward(strings.Split(level, "+")) {
			if strings.HasPrefix(name, "/") {
				location.MappingIndex = put(&d.MappingTable, &profiles.Mapping{FilenameStrindex: b.text(name)})
			} else {
				function := put(&d.FunctionTable, &profiles.Function{NameStrindex: b.text(name)})
				location.Lines = append(location.Lines, &profiles.Line{FunctionIndex: function})
			}
		}
		stack.LocationIndices = append(stack.LocationIndices, put(&d.LocationTable, location))
	}
	sample := &profiles.Sample{StackIndex: put(&d.StackTable, stack), Values: values}
	for _, a := range attributes(words) {
		sample.AttributeIndices = append(sample.AttributeIndices, put(&d.AttributeTable, &profiles.KeyValueAndUnit{KeyStrindex: b.text(a.Key), Value: a.Value}))
	}
	b.profile.Samples = append(b.profile.Samples, sample)
	return sample
}

func smallPprof() *pproflib.Profile {
	b := window.NewStackBuilder()
	b.Add([]window.Frame{{Function: "main", File: "m.go", Line: 3}, {Function: "work"}}, 3, 30e6)
	b.Add([]window.Frame{{Function: "idle"}}, 1, 10e6, window.Mark{Kind: "sandbox_id", Name: "other"})
	p := b.Profile()
	p.TimeNanos, p.DurationNanos, p.Period = epoch, 2e9, 10e6
	return p
}

func plain(p *pproflib.Profile) []byte {
	var out bytes.Buffer
	must(0, p.WriteUncompressed(&out))
	return out.Bytes()
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	writer := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(writer.Write(data))
	must(0, writer.Close())
	return out.Bytes()
}

const formType = "multipart/form-data; boundary=edge"

func inForm(data []byte, names ...string) []byte {
	var out bytes.Buffer
	writer := multipart.NewWriter(&out)
	must(0, writer.SetBoundary("edge"))
	for _, name := range names {
		must(must(writer.CreateFormFile(name, "file")).Write(data))
	}
	must(0, writer.Close())
	return out.Bytes()
}

// ingest takes a query without escapes. A body that begins with a form's boundary is one.
func ingest(query string) func(Request) (Result, error) {
	values := url.Values{"name": {"app{sandbox_id=box}"}}
	for pair := range strings.SplitSeq(query, "&") {
		key, text, _ := strings.Cut(pair, "=")
		values.Set(key, text)
	}
	return func(r Request) (Result, error) {
		if bytes.HasPrefix(r.Body, []byte("--edge")) {
			return Pyroscope(r, values, formType)
		}
		return Pyroscope(r, values, "application/x-www-form-urlencoded")
	}
}

func raw[T string | []byte](body T) Request { return Request{Body: []byte(body), Now: now} }

func rawJSON(body string) Request { return Request{Body: []byte(body), JSON: true, Now: now} }
