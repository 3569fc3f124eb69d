package otlp

import (
	"maps"
	"slices"
	"strings"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"

	"github.com/sandprof/sandprof/window"
)

// subject is a window on its way out. Each signal's …Data message has the wire form of its export request.
type subject struct {
	*window.Window
	record     []byte
	resource   *resource.Resource
	scope      *common.InstrumentationScope
	start, end uint64
}

// newSubject lets the later of two attributes with one key stand.
func newSubject(w *window.Window, record []byte, theirs [][2]string) *subject {
	all := map[string]string{"service.name": "sandprof"}
	for _, pair := range theirs {
		all[pair[0]] = pair[1]
	}
	for key, value := range w.Sandbox.Labels {
		all["sandprof.label."+key] = value
	}
	// Each stream is a writer of its own, as delta metrics need.
	maps.Copy(all, map[string]string{
		"service.instance.id": w.Stream, "sandprof.sandbox.id": w.Sandbox.ID, "sandprof.sandbox.tier": w.Sandbox.Tier,
		"sandprof.sandbox.runtime": w.Sandbox.Runtime, "sandprof.sandbox.provider": w.Sandbox.Provider,
	})
	s := &subject{
		Window: w, record: record, resource: &resource.Resource{}, scope: &common.InstrumentationScope{Name: "sandprof"},
		start: uint64(w.Start), end: uint64(w.End()), //nolint:gosec // no figure of a decoded window is negative
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if all[key] != "" {
			s.resource.Attributes = append(s.resource.Attributes, text(strings.ToValidUTF8(key, "?"), strings.ToValidUTF8(all[key], "?")))
		}
	}
	return s
}

type attribute = common.KeyValue

func textValue(value string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: value}}
}

func text(key, value string) *attribute { return &attribute{Key: key, Value: textValue(value)} }

func integer(key string, value int64) *attribute {
	return &attribute{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: value}}}
}

func decimal(key string, value float64) *attribute {
	return &attribute{Key: key, Value: &common.AnyValue{Value: &common.AnyValue_DoubleValue{DoubleValue: value}}}
}

func markAttributes(mark window.Mark) []*attribute {
	return []*attribute{text("sandprof.mark.kind", string(mark.Kind)), text("sandprof.mark.name", mark.Name)}
}
