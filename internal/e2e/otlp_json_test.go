package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These are as much of OTLP JSON as the tests read.

type otlpAttribute struct {
	Key         string
	KeyStrindex int
	Value       struct {
		StringValue, IntValue string
		StringValueStrindex   int
	}
}

type otlpAttributes []otlpAttribute

func (all otlpAttributes) get(key string) string {
	if at := slices.IndexFunc(all, func(a otlpAttribute) bool { return a.Key == key }); at >= 0 {
		return all[at].Value.StringValue + all[at].Value.IntValue
	}
	return ""
}

type otlpPoints struct {
	DataPoints []struct {
		Attributes    otlpAttributes
		AsDouble, Sum float64
		Count         int64 `json:",string"`
		Scale         int
		Positive      struct {
			Offset       int
			BucketCounts []json.Number
		}
	}
}

type otlpSpan struct {
	Name, TraceID, SpanID, ParentSpanID string
	StartTimeUnixNano, EndTimeUnixNano  int64 `json:",string"`
	Attributes                          otlpAttributes
}

type otlpSample struct {
	StackIndex, LinkIndex int
	Values                []json.Number
}

type otlpRequest struct {
	ResourceMetrics []struct {
		Resource     struct{ Attributes otlpAttributes }
		ScopeMetrics []struct {
			Metrics []struct {
				Name                      string
				Sum, ExponentialHistogram otlpPoints
			}
		}
	}
	ResourceSpans    []struct{ ScopeSpans []struct{ Spans []otlpSpan } }
	ResourceProfiles []struct {
		ScopeProfiles []struct {
			Profiles []struct{ Samples []otlpSample }
		}
	}
	Dictionary otlpDictionary
}

type otlpDictionary struct {
	StringTable   []string
	FunctionTable []struct{ NameStrindex, FilenameStrindex int }
	LocationTable []struct{ Lines []struct{ FunctionIndex int } }
	StackTable    []struct{ LocationIndices []int }
	LinkTable     []struct{ SpanID string }
}

// folded gives a stack as sandprof flamegraph does. An index that is out of range panics.
func (d *otlpDictionary) folded(sample otlpSample) string {
	var frames []string
	for _, location := range slices.Backward(d.StackTable[sample.StackIndex].LocationIndices) {
		function := d.FunctionTable[d.LocationTable[location].Lines[0].FunctionIndex]
		frames = append(frames, strings.TrimSuffix(d.StringTable[function.NameStrindex]+" ("+d.StringTable[function.FilenameStrindex]+")", " ()"))
	}
	return strings.Join(frames, ";")
}

func otlpRequests(t *testing.T, dir, signal string) (requests []otlpRequest) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, signal+".json"))
	must(t, err)
	for line := range strings.Lines(string(text)) {
		var request otlpRequest
		must(t, json.Unmarshal([]byte(line), &request))
		requests = append(requests, request)
	}
	return requests
}
