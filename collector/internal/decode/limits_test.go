package decode

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	profiles "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
)

const bodySize, memoryBound = 16 << 20, 64 << 20

// allocated returns all that a call allocates, which is more than it holds at any time.
func allocated(call func()) uint64 {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would take window.Encode's compressor
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// nested puts content inside fields of these numbers, the outermost first.
func nested(content []byte, numbers ...protowire.Number) []byte {
	var head []byte
	for _, number := range slices.Backward(numbers) {
		head = append(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(len(head)+len(content))), head...)
	}
	return append(head, content...)
}

func flood(unit string) []byte { return bytes.Repeat([]byte(unit), bodySize/len(unit)) }

// numbered repeats a format with each number below count.
func numbered(count int, format string) string {
	var out []byte
	for i := range count {
		out = fmt.Appendf(out, format, i)
	}
	return string(out)
}

func TestFloodsAreRefusedInBoundedMemory(t *testing.T) {
	asPprof, folded := ingest("format=pprof"), ingest("")
	deep := func(levels, samples int) Request {
		b := newProfiles("sandbox.id=s", "cpu", "nanoseconds")
		b.profile.Samples = slices.Repeat([]*profiles.Sample{b.add("a", "", 1)}, samples)
		b.Dictionary.StackTable[1].LocationIndices = slices.Repeat([]int32{1}, levels)
		return inProtobuf(b.ProfilesData)
	}
	for _, c := range []struct {
		cause   string
		decoder func(Request) (Result, error)
		request func() Request
	}{
		{"resources, scopes", Logs, func() Request { return raw(flood("\x0a\x00")) }},
		{"resources, scopes", Logs, func() Request { return raw(nested(flood("\x12\x16\x62\x0fsandprof.window\x2a\x03\x3a\x01x"), 1, 2)) }},
		{"resources, scopes", Traces, func() Request { return rawJSON(`{"resourceSpans":[` + strings.Repeat("{},", maxEntries) + `{}]}`) }},
		{"fields and frames", Metrics, func() Request { return raw(flood("\x7a\x00")) }},
		{"attributes or labels", Traces, func() Request { return raw(nested(flood("\x0a\x00"), 1, 1)) }},
		{"labels on a sandbox", Traces, func() Request { return inProtobuf(tracesOf(numbered(65, "sandprof.label.%d=x "))) }},
		{"its windows", Traces, func() Request {
			labels := numbered(64, "sandprof.label.%d="+strings.Repeat("x", 1000)+" ")
			return inProtobuf(tracesOf("sandbox.id=s "+labels, slices.Repeat([]*trace.Span{toolSpan(1, "")}, 100)...))
		}},
		{"escaped strings", Logs, func() Request {
			return rawJSON(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"\n` + strings.Repeat("x", 5<<20) + `"}]}]}]}`)
		}},
		{"its tables", Profiles, func() Request { return raw(nested(flood("\x2a\x00"), 2)) }},
		{"fields and frames", Profiles, func() Request { return deep(1000, 10_000) }},
		{"frames in one stack", Profiles, func() Request { return deep(maxLevels+1, 1) }},
		{"its tables", asPprof, func() Request { return raw(flood("\x32\x00")) }},
		{"sample types", asPprof, func() Request { return raw(flood("\x0a\x00")) }},
		{"bytes in the gzipped profile", asPprof, func() Request { return raw(zipped(make([]byte, maxProfile+1))) }},
		{"parts in a form", asPprof, func() Request { return raw(inForm(nil, slices.Repeat([]string{"a"}, 100)...)) }},
		{"part's header", asPprof, func() Request { return raw(append([]byte("--edge\r\nA: "), flood("a")...)) }},
		{"frames under one call", folded, func() Request { return raw(numbered(maxCallees+1, "f%d 1\n")) }},
		{"its stacks", folded, func() Request { return raw(numbered(200, "f%d"+strings.Repeat(";a", 1000)+" 1\n")) }},
		{"frames in one stack", folded, func() Request { return raw(strings.Repeat("a;", maxLevels+1) + " 1") }},
		{"labels on a sandbox", ingest("name=a{" + numbered(65, "k%d=v,") + "}"), func() Request { return raw("a 1") }},
		{"bytes in the name", ingest("name=" + strings.Repeat("a", 1<<20)), func() Request { return raw("a 1") }},
	} {
		var err error
		request := c.request()
		used := allocated(func() { _, err = c.decoder(request) })
		if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), c.cause) || used > memoryBound {
			t.Errorf("a flood of %s took %d MiB, and gave %v", c.cause, used>>20, err)
		}
	}
}

// shape makes a request that grows in one way.
type shape func(count int) (func(Request) (Result, error), Request)

func foldedShape(format string) shape {
	return func(count int) (func(Request) (Result, error), Request) {
		return ingest(""), raw(numbered(count, format))
	}
}

func samplesShape(words string) shape {
	return func(count int) (func(Request) (Result, error), Request) {
		b := newProfiles("sandbox.id=s", "cpu", "nanoseconds")
		for i := range count {
			b.add("a", fmt.Sprintf(words, i), 1)
		}
		return Profiles, inProtobuf(b.ProfilesData)
	}
}

func spansShape(words string) shape {
	return func(count int) (func(Request) (Result, error), Request) {
		return Traces, inProtobuf(tracesOf("sandbox.id=s "+words, slices.Repeat([]*trace.Span{toolSpan(1, "")}, count)...))
	}
}

// The budget is only as good as its prices. Encoding is slow, so it is measured on a part of what is refused.
func TestWhatIsAcceptedIsChargedForItsMemory(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop their buffers at random")
	}
	const part, compressor = 16, 1 << 20
	long := strings.Repeat("\x01", 1000) // JSON makes six bytes of each
	for name, c := range map[string]struct {
		shape
		refused int
	}{
		"calls":       {foldedShape("f%d" + strings.Repeat(";a", 1000) + " 1\n"), 112},
		"deep stacks": {foldedShape(strings.Repeat("a;", 1000) + "f%d 1\n"), 2200},
		"frames":      {foldedShape("f%[1]d;g%[1]d (h%[1]d.c);i%[1]d 1\n"), 8000},
		"long names":  {foldedShape("%[1]d" + long + " (%[1]d." + long + ") 1\n"), 2800},
		"sandboxes":   {samplesShape("sandbox.id=%d"), 3500},
		"programs":    {samplesShape("service.name=%d" + long[:240]), 2600},
		"spans":       {spansShape(""), 11_500},
		"tool names":  {spansShape("gen_ai.tool.name=" + long[:120]), 6700},
		"labels":      {spansShape(numbered(64, "sandprof.label.%d="+long+" ")), 32},
	} {
		decoder, request := c.shape(c.refused)
		if _, err := decoder(request); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%d %s give %v", c.refused, name, err)
		}
		decoder, request = c.shape(c.refused / part)
		if used := allocated(func() { must(decoder(request)) }); used > memoryBound/part+compressor {
			t.Errorf("%d %s take %d KiB", c.refused/part, name, used>>10)
		}
	}
}
