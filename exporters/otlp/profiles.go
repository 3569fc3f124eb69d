package otlp

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
	profiles "go.opentelemetry.io/proto/slim/otlp/profiles/v1development"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/window"
)

// table numbers each distinct entry once. Entry 0 is the zero value, which OTLP reads as none.
type table[K comparable, V any] struct {
	entries []V
	indexes map[K]int32
}

func newTable[K comparable, V any](zero V) *table[K, V] {
	var none K
	return &table[K, V]{[]V{zero}, map[K]int32{none: 0}}
}

func (t *table[K, V]) index(key K, entry func() V) int32 {
	index, known := t.indexes[key]
	if !known {
		made := entry()
		index, t.entries = int32(len(t.entries)), append(t.entries, made) //nolint:gosec // a window's stacks are bounded
		t.indexes[key] = index
	}
	return index
}

type locationKey struct {
	window.Frame
	python bool
}

type dictionary struct {
	strings    *table[string, string]
	functions  *table[window.Frame, *profiles.Function]
	locations  *table[locationKey, *profiles.Location]
	stacks     *table[string, *profiles.Stack]
	attributes *table[[2]string, *profiles.KeyValueAndUnit]
	links      *table[window.TraceContext, *profiles.Link]
	mappings   *table[window.Unnamed, *profiles.Mapping]
}

func (s *subject) profiles() proto.Message {
	if s.Stacks == nil || !slices.ContainsFunc(s.Stacks.Sample, window.Ran) {
		return nil
	}
	d := &dictionary{
		newTable[string](""), newTable[window.Frame](&profiles.Function{}), newTable[locationKey](&profiles.Location{}),
		newTable[string](&profiles.Stack{}), newTable[[2]string](&profiles.KeyValueAndUnit{}),
		newTable[window.TraceContext](&profiles.Link{TraceId: make([]byte, 16), SpanId: make([]byte, 8)}),
		newTable[window.Unnamed](&profiles.Mapping{}),
	}
	cpu := &profiles.ValueType{TypeStrindex: d.text("cpu"), UnitStrindex: d.text("nanoseconds")}
	p := &profiles.Profile{SampleType: cpu, PeriodType: cpu, TimeUnixNano: s.start, DurationNano: s.end - s.start, ProfileId: s.ID[:]}
	for _, sample := range s.Stacks.Sample {
		if sample.Value[window.ValueCPU] > 0 {
			p.Samples = append(p.Samples, s.sample(d, sample))
		}
	}
	return &profiles.ProfilesData{
		ResourceProfiles: []*profiles.ResourceProfiles{{
			Resource: s.resource, ScopeProfiles: []*profiles.ScopeProfiles{{Scope: s.scope, Profiles: []*profiles.Profile{p}}},
		}},
		Dictionary: &profiles.ProfilesDictionary{
			MappingTable: d.mappings.entries, LocationTable: d.locations.entries, FunctionTable: d.functions.entries, LinkTable: d.links.entries,
			StringTable: d.strings.entries, AttributeTable: d.attributes.entries, StackTable: d.stacks.entries,
		},
	}
}

func (s *subject) sample(d *dictionary, sample *profile.Sample) *profiles.Sample {
	out, stack := &profiles.Sample{Values: []int64{sample.Value[window.ValueCPU]}}, window.AppendFrames(nil, sample)
	if len(stack) > 0 {
		program := stack[0].Function
		out.StackIndex = d.stack(stack, strings.HasPrefix(s.Agent.StackSources[program], "CPython"))
		out.AttributeIndices = []int32{d.attribute("process.executable.name", program)}
	}
	for _, mark := range slices.CompactFunc(window.AppendMarks(nil, sample), func(a, b window.Mark) bool { return a.Kind == b.Kind }) {
		if mark.Kind != window.KindSpan {
			// A sample has each key once, so calls inside calls are listed together.
			out.AttributeIndices = append(out.AttributeIndices, d.attribute("sandprof."+string(mark.Kind), strings.Join(sample.Label[string(mark.Kind)], ", ")))
		}
	}
	span := window.SpanOf(sample)
	if span.IsZero() && s.Caller.Sampled {
		span = s.RunSpan(s.Caller)
	}
	out.LinkIndex = d.links.index(span, func() *profiles.Link { return &profiles.Link{TraceId: span.Trace[:], SpanId: span.Span[:]} })
	return out
}

func (d *dictionary) text(text string) int32 {
	return d.strings.index(text, func() string { return text })
}

func (d *dictionary) attribute(key, value string) int32 {
	return d.attributes.index([2]string{key, value}, func() *profiles.KeyValueAndUnit {
		return &profiles.KeyValueAndUnit{KeyStrindex: d.text(key), Value: textValue(value)}
	})
}

// stack takes frames root first, and stores them leaf first.
func (d *dictionary) stack(frames []window.Frame, python bool) int32 {
	locations, key := make([]int32, 0, len(frames)), make([]byte, 0, 2*len(frames))
	for _, frame := range slices.Backward(frames) {
		location := d.location(locationKey{frame, python && frame.Line > 0})
		locations, key = append(locations, location), binary.AppendVarint(key, int64(location))
	}
	return d.stacks.index(string(key), func() *profiles.Stack { return &profiles.Stack{LocationIndices: locations} })
}

func (d *dictionary) location(key locationKey) int32 {
	return d.locations.index(key, func() *profiles.Location {
		if code, ok := key.Unnamed(); ok {
			return &profiles.Location{MappingIndex: d.mapping(code), Address: code.Address(), AttributeIndices: []int32{d.attribute("profile.frame.type", "native")}}
		}
		function := d.functions.index(window.Frame{Function: key.Function, File: key.File}, func() *profiles.Function {
			return &profiles.Function{NameStrindex: d.text(key.Function), FilenameStrindex: d.text(key.File)}
		})
		location := &profiles.Location{Lines: []*profiles.Line{{FunctionIndex: function, Line: int64(key.Line)}}}
		if key.python {
			location.AttributeIndices = []int32{d.attribute("profile.frame.type", "cpython")}
		}
		return location
	})
}

func (d *dictionary) mapping(code window.Unnamed) int32 {
	code.Offset = 0
	return d.mappings.index(code, func() *profiles.Mapping {
		mapping := &profiles.Mapping{MemoryStart: window.MappingStart, MemoryLimit: window.MappingLimit, FileOffset: code.Segment, FilenameStrindex: d.text(code.File)}
		if code.BuildID != "" {
			mapping.AttributeIndices = []int32{d.attribute("process.executable.build_id.gnu", code.BuildID)}
		}
		return mapping
	})
}
