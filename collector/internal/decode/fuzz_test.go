package decode

import (
	"net/url"
	"reflect"
	"testing"

	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// checkForeign wants the same result twice, and records that decode, balance and can be reported.
func checkForeign(t *testing.T, decoder func(Request) (Result, error), request Request) {
	result, err := decoder(request)
	if again, _ := decoder(request); !reflect.DeepEqual(result, again) || err != nil && len(result.Items) > 0 {
		t.Fatalf("got %v, then %v, and %v", result, again, err)
	}
	windows := windowsOf(result)
	for _, w := range windows {
		var stacked int64
		if w.Stacks != nil {
			for _, sample := range w.Stacks.Sample {
				stacked += sample.Value[window.ValueCPU]
			}
		}
		if w.Foreign == "" || w.Sandbox.ID == "" || stacked != int64(w.CPU()) {
			t.Fatalf("stacks of %d ns in %+v", stacked, w)
		}
	}
	report.Build(windows, 0)
}

func fuzzOTLP(f *testing.F, seed proto.Message, check func(*testing.T, Request)) {
	f.Helper()
	f.Add(inProtobuf(seed).Body, false)
	f.Add(inOTLPJSON(seed).Body, true)
	f.Fuzz(func(t *testing.T, body []byte, json bool) { check(t, Request{Body: body, JSON: json, Now: now}) })
}

func FuzzLogs(f *testing.F) {
	_, bodies := agentsSignals(f, 1)
	fuzzOTLP(f, unmarshal(bodies["/v1/logs"], &logs.LogsData{}), func(t *testing.T, r Request) {
		result, _ := Logs(r)
		for _, item := range result.Items {
			if len(item.Record) == 0 || item.Sent < 0 {
				t.Fatalf("got %v", item)
			}
		}
	})
}

func FuzzMetrics(f *testing.F) {
	_, bodies := agentsSignals(f, 1)
	data := unmarshal(bodies["/v1/metrics"], &metrics.MetricsData{})
	scope := data.ResourceMetrics[0].ScopeMetrics[0]
	scope.Scope.Name, scope.Metrics = "other", scope.Metrics[:2]
	fuzzOTLP(f, data, func(t *testing.T, r Request) { checkForeign(t, Metrics, r) })
}

func FuzzTraces(f *testing.F) {
	data := tracesOf("container.id=c sandprof.label.k=v", toolSpan(1, "gen_ai.tool.name=bash"), toolSpan(2, "sandbox.id=s"))
	fuzzOTLP(f, data, func(t *testing.T, r Request) { checkForeign(t, Traces, r) })
}

func FuzzProfiles(f *testing.F) {
	b := newProfiles("container.id=c", "samples", "count")
	b.add("a;b+c;/d", "process.executable.name=e", 2)
	b.add("f", "sandbox.id=s").TimestampsUnixNano = []uint64{epoch}
	fuzzOTLP(f, b.ProfilesData, func(t *testing.T, r Request) { checkForeign(t, Profiles, r) })
}

func FuzzPyroscope(f *testing.F) {
	const name = "name=app{sandbox_id=box,k=v}"
	data := plain(smallPprof())
	f.Add(data, name+"&format=pprof", "")
	f.Add(zipped(data), name+"&spyName=sandprof", "")
	f.Add(inForm(data, "other", "profile"), name, formType)
	f.Add([]byte("a (b.py:1);c 2\nd 1\n"), name+"&from=1800000000&until=1800000010&sampleRate=99", "")
	f.Add([]byte("a;b\n"), name+"&format=lines", "text/plain")
	f.Fuzz(func(t *testing.T, body []byte, query, contentType string) {
		values, _ := url.ParseQuery(query)
		checkForeign(t, func(r Request) (Result, error) { return Pyroscope(r, values, contentType) }, raw(body))
	})
}
