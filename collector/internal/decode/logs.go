package decode

import (
	"math"

	"github.com/sandprof/sandprof/window"
)

const windowEvent = "sandprof.window"

var (
	logsSignal      = newSignal("resourceLogs", "scopeLogs", "logRecords")
	logRecordSchema = schema{5: "body", 11: "observedTimeUnixNano", 12: "eventName"}
	logTagsSchema   = schema{6: "attributes"}
)

// Logs returns the records in an OTLP request's sandprof.window events, unchecked.
func Logs(request Request) (Result, error) {
	d, body := open(request)
	for resource := range body.list(logsSignal.request) {
		for scope := range resource.list(logsSignal.resource) {
			for record := range scope.list(logsSignal.scope) {
				d.logRecord(record)
			}
		}
	}
	return d.finish()
}

func (d *decoder) logRecord(record value) {
	var event []byte
	var body value
	var sent uint64
	for name, field := range record.fields(logRecordSchema) {
		switch name {
		case "eventName":
			event = field.raw()
		case "body":
			body = field
		case "observedTimeUnixNano":
			sent = field.number()
		}
	}
	if string(event) != windowEvent && (len(event) > 0 || !hasWindowAttribute(record)) {
		d.reject("only " + windowEvent + " events are kept, not other logs")
		return
	}
	stored := body.get(anyValueSchema, "bytesValue").bytes()
	if len(stored) == 0 {
		d.reject("the body of a " + windowEvent + " event is not bytes")
		return
	}
	if sent > math.MaxInt64/2 {
		sent = 0 // the window is worth keeping without it
	}
	d.result.Items = append(d.result.Items, Item{stored, window.Instant(sent)})
}

// hasWindowAttribute knows a window that went through a pipeline from before OTLP had event names.
func hasWindowAttribute(record value) bool {
	for _, attribute := range record.fields(logTagsSchema) {
		if string(attribute.get(keyValueSchema, "key").raw()) == windowEvent+".seq" {
			return true
		}
	}
	return false
}
