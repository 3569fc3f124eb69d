package otlp

import (
	"strconv"
	"time"

	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/window"
)

func (s *subject) traces() proto.Message {
	var spans []*trace.Span
	for _, call := range s.Marks.Calls {
		if call.Span.Sampled {
			spans = append(spans, s.callSpan(call))
		}
	}
	if run := s.RunSpan(s.Caller); s.Last && run.Sampled {
		spans = append(spans, s.runSpan(run))
	}
	if len(spans) == 0 {
		return nil
	}
	return &trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{
		Resource: s.resource, ScopeSpans: []*trace.ScopeSpans{{Scope: s.scope, Spans: spans}},
	}}}
}

func newSpan(name string, own, parent window.TraceContext, end window.Instant, length time.Duration) *trace.Span {
	const sampled = 1
	span := &trace.Span{
		TraceId: own.Trace[:], SpanId: own.Span[:], Flags: sampled, Name: name, Kind: trace.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(max(end.Add(-length), 0)), EndTimeUnixNano: uint64(end),
	}
	if !parent.IsZero() {
		span.ParentSpanId = parent.Span[:]
	}
	return span
}

func fail(span *trace.Span, kind, message string) {
	span.Attributes = append(span.Attributes, text("error.type", kind))
	span.Status = &trace.Status{Code: trace.Status_STATUS_CODE_ERROR, Message: message}
}

func (s *subject) callSpan(call window.Call) *trace.Span {
	// With a caller, calls hang from it and not from the run, whose span a killed agent never sends.
	if run := s.RunSpan(s.Caller); call.Parent.IsZero() && call.Span.Trace == run.Trace {
		call.Parent = run
	}
	span := newSpan(string(call.Kind)+" "+call.Name, call.Span, call.Parent, s.Start.Add(call.End), call.Wall)
	span.Attributes = markAttributes(call.Mark)
	if call.Wall > 0 {
		span.Attributes = append(span.Attributes, decimal("sandprof.cpu.time", call.CPU.Seconds()), integer("sandprof.memory.kept", call.Kept))
	}
	if call.PeakRSS > 0 {
		span.Attributes = append(span.Attributes, integer("sandprof.memory.rss.peak", call.PeakRSS))
	}
	if call.Kind == window.KindTool {
		span.Name = "execute_tool " + call.Name
		span.Attributes = append(span.Attributes, text("gen_ai.operation.name", "execute_tool"), text("gen_ai.tool.name", call.Name))
	} else if call.Name == string(call.Kind) {
		span.Name = call.Name
	}
	if call.Unclosed {
		fail(span, "unclosed", "its process ended before the call did")
	}
	return span
}

func (s *subject) runSpan(own window.TraceContext) *trace.Span {
	span := newSpan("run", own, s.Caller, s.End(), s.Totals.Wall)
	span.Attributes = []*attribute{decimal("sandprof.cpu.time", s.Totals.CPU.Seconds())}
	if exit := s.Exit; exit != nil {
		span.Name += " " + exit.Program
		span.Attributes = append(span.Attributes, text("process.executable.name", exit.Program), integer("process.exit.code", int64(exit.Code)))
		if exit.Code != 0 {
			fail(span, strconv.Itoa(exit.Code), "")
		}
	}
	return span
}
