package decode

import (
	"bytes"
	"cmp"

	"github.com/sandprof/sandprof/window"
)

const executeTool = "execute_tool"

var (
	tracesSignal = newSignal("resourceSpans", "scopeSpans", "spans")
	spanSchema   = schema{1: "traceId", 2: "spanId", 5: "name", 7: "startTimeUnixNano", 8: "endTimeUnixNano", 9: "attributes"}
)

// Traces returns a window for each GenAI tool span of a sandbox in an OTLP request, and ignores other spans.
func Traces(request Request) (Result, error) {
	d, body := open(request)
	var calls []*window.Window
	var o origin
	for resource := range body.list(tracesSignal.request) {
		o = d.origin(tracesSignal, resource)
		for span := range tracesSignal.foreign(resource) {
			if call := d.span(&o, span); call != nil {
				calls = append(calls, call)
			}
		}
	}
	for i := 0; i < len(calls) && d.err == nil; i++ {
		d.store(calls[i])
	}
	return d.finish()
}

// span gives each call a window of its own, since a retry may be batched in another way.
func (d *decoder) span(o *origin, span value) *window.Window {
	var place window.TraceContext
	var start, end uint64
	var title []byte
	t, count := o.tags, 0
	for name, field := range span.fields(spanSchema) {
		switch name {
		case "traceId":
			field.id(place.Trace[:])
		case "spanId":
			field.id(place.Span[:])
		case "name":
			title = field.raw()
		case "startTimeUnixNano":
			start = field.number()
		case "endTimeUnixNano":
			end = field.number()
		case "attributes":
			t.set(d.tag(d.attribute(field, &count)))
		}
	}
	id := d.sandboxID(&t)
	if t[roleOperation].text != executeTool || id == "" {
		return nil
	}
	mark := window.Mark{Kind: window.KindTool, Name: t[roleTool].text}
	if mark.Name == "" {
		mark.Name = cmp.Or(d.text(bytes.TrimPrefix(title, []byte(executeTool+" "))), executeTool)
	}
	p := d.period("a tool span", start, end-start)
	if !d.affordWindow(o, id, len(mark.Name)) {
		return nil
	}
	w := newWindow(fromOTLP, o.sandbox(id), p, string(place.Trace[:]), string(place.Span[:]), mark.Name)
	w.Marks = window.Marks{
		Activities: []window.Activity{{Mark: mark, Calls: 1, Wall: p.wall}},
		Spans:      []window.Span{{Mark: mark, Wall: p.wall, Calls: 1}},
		Calls:      []window.Call{{Mark: mark, Span: place, End: p.wall, Wall: p.wall}},
	}
	return w
}
