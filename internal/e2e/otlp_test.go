package e2e

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

const callersTrace, callersSpan = "11111111111111111111111111111111", "1111111111111111"

func TestARealCollectorGetsAllFourSignals(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"http/protobuf", "grpc", "http/protobuf mTLS", "grpc mTLS"} {
		t.Run(strings.ReplaceAll(way, "/", "-"), func(t *testing.T) {
			protocol, _, secure := strings.Cut(way, " ")
			s, c := rig.New(t, rig.Native), rig.StartCollector(t, secure, "logs", "metrics", "traces", "profiles")
			addWorkloads(t, s)
			address := map[string]string{"grpc": c.GRPC, "http/protobuf": c.HTTP}[protocol]
			s.Env = []string{"TRACEPARENT=00-" + callersTrace + "-" + callersSpan + "-01", "OTEL_SERVICE_NAME=evals"}
			flags := "--endpoint http://" + address + " --protocol " + protocol
			if secure {
				const prefix = "OTEL_EXPORTER_OTLP_"
				flags, s.Env = "--export otlp", append(s.Env, prefix+"ENDPOINT=https://"+address, prefix+"PROTOCOL="+protocol,
					prefix+"CERTIFICATE="+c.PKI.CA, prefix+"CLIENT_CERTIFICATE="+c.PKI.Cert, prefix+"CLIENT_KEY="+c.PKI.Key)
			}
			if result := wantStatus(t, s.Run(t, profiled(flags, "python3", "traced.py")...), 3); result.Stderr != "" {
				t.Errorf("it printed %q", result.Stderr)
			}
			c.Stop(t)
			own := reportOf(t, s, "out")
			if arrived := reportOf(t, s, filepath.Join(c.Dir, "logs.json")); asJSON(arrived) != asJSON(own) || own.Delivery.Windows < 2 {
				t.Errorf("the Collector's logs give\n%s, and the folder\n%s", asJSON(arrived), asJSON(own))
			}
			wantMetrics(t, c.Dir, own)
			wantProfiles(t, c.Dir, stacksOf(t, s), wantSpans(t, c.Dir, own), own)
		})
	}
}

func wantMetrics(t *testing.T, dir string, own *report.Sandbox) {
	cpu, search := map[string]float64{}, toolOf(t, own, "search")
	var calls int64
	for _, request := range otlpRequests(t, dir, "metrics") {
		if about := request.ResourceMetrics[0].Resource.Attributes; about.get("service.name") != "evals" || about.get("sandprof.sandbox.id") != own.ID {
			t.Errorf("the resource is %v", about)
		}
		for _, metric := range request.ResourceMetrics[0].ScopeMetrics[0].Metrics {
			for _, point := range metric.Sum.DataPoints {
				if metric.Name == "process.cpu.time" {
					cpu[point.Attributes.get("process.executable.name")] += point.AsDouble
				}
			}
			for _, point := range metric.ExponentialHistogram.DataPoints {
				if metric.Name == "sandprof.call.duration" && point.Attributes.get("sandprof.mark.name") == "search" {
					base := math.Exp2(math.Exp2(float64(-point.Scale)))
					low := math.Pow(base, float64(point.Positive.Offset))
					wantBetween(t, "nanoseconds of the search, in their bucket", search.WallSeconds*1e9, low, low*base)
					calls += point.Count
				}
			}
		}
	}
	wantNear(t, "CPU in the metrics", sum(cpu), own.CPU.TotalSeconds, 1e-6)
	wantNear(t, "that of Python", cpu["python3"], own.CPU.ByProgram["python3"], 1e-6)
	wantBetween(t, "calls in the histogram", float64(calls), 1, 1)
}

func wantSpans(t *testing.T, dir string, own *report.Sandbox) map[string]otlpSpan {
	spans := map[string]otlpSpan{}
	for _, request := range otlpRequests(t, dir, "traces") {
		for _, span := range request.ResourceSpans[0].ScopeSpans[0].Spans {
			spans[span.Name] = span
		}
	}
	for name, place := range map[string][2]string{
		"run python3": {callersTrace, callersSpan}, "phase acting": {callersTrace, callersSpan}, "checkpoint": {callersTrace, callersSpan},
		"execute_tool search": {callersTrace, spans["phase acting"].SpanID},
		"execute_tool count":  {strings.Repeat("2", 32), strings.Repeat("2", 16)},
	} {
		if span := spans[name]; span.TraceID != place[0] || span.ParentSpanID != place[1] {
			t.Errorf("%s is %+v, want it under %v", name, span, place)
		}
	}
	search := spans["execute_tool search"]
	wantNear(t, "seconds of its span", float64(search.EndTimeUnixNano-search.StartTimeUnixNano)/1e9, toolOf(t, own, "search").WallSeconds, 1e-6)
	if search.Attributes.get("gen_ai.tool.name") != "search" || spans["run python3"].Attributes.get("process.exit.code") != "3" {
		t.Errorf("the spans are %+v", spans)
	}
	return spans
}

func wantProfiles(t *testing.T, dir string, want stacks, spans map[string]otlpSpan, own *report.Sandbox) {
	got, linked := stacks{}, map[string]float64{}
	for _, request := range otlpRequests(t, dir, "profiles") {
		for _, sample := range request.ResourceProfiles[0].ScopeProfiles[0].Profiles[0].Samples {
			nanoseconds, err := sample.Values[0].Float64()
			must(t, err)
			got[request.Dictionary.folded(sample)] += nanoseconds / 1e9
			linked[request.Dictionary.LinkTable[sample.LinkIndex].SpanID] += nanoseconds / 1e9
		}
	}
	for stack, seconds := range want {
		if math.Abs(got[stack]-seconds) > 1e-9 {
			t.Errorf("%s has %v s, want %v", stack, got[stack], seconds)
		}
	}
	wantNear(t, "CPU in the profiles", sum(got), own.CPU.TotalSeconds, 1e-6)
	wantBetween(t, "that under a name that is not ASCII", got.under("计算"), 0.1, 0.5)
	for _, tool := range []string{"search", "count"} {
		wantNear(t, "CPU linked to the span of "+tool, linked[spans["execute_tool "+tool].SpanID], toolOf(t, own, tool).CPUSeconds, 0.01)
	}
	wantBetween(t, "CPU linked to the run's span", linked[spans["run python3"].SpanID], 0.09, own.CPU.TotalSeconds-0.55)
}

func TestACollectorWithoutProfilesStillGetsTheRest(t *testing.T) {
	t.Parallel()
	s, c := rig.New(t, rig.Native), rig.StartCollector(t, false, "logs", "metrics", "traces")
	for _, flags := range []string{"--endpoint http://" + c.HTTP, "--protocol grpc --endpoint http://" + c.GRPC} {
		result := succeed(t, s, profiled(flags, "sh", "-c", "sandprof-agent flush; sandprof-agent flush")...)
		if strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, "leave profiles out of --signals") {
			t.Errorf("%s printed %q", flags, result.Stderr)
		}
		wantStatus(t, s.Run(t, strings.Fields("sandprof-agent doctor "+flags)...), 1)
		succeed(t, s, strings.Fields("sandprof-agent doctor --signals logs,metrics,traces "+flags)...)
	}
	c.Stop(t)
	own, arrived := reportOf(t, s, "out"), reportOf(t, s, "--sandbox", reportOf(t, s, "out").ID, filepath.Join(c.Dir, "logs.json"))
	if d := own.Delivery; arrived.Delivery.Windows != d.Windows || d.Dropped["otlp"] != 0 || d.Dropped["otlp profiles"] == 0 {
		t.Errorf("delivery is %s, and at the Collector %s", asJSON(d), asJSON(arrived.Delivery))
	}
}
