package otlp

import (
	"context"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
)

// SendRecords sends stored windows in one request of logs, which must be the exporter's first signal.
func (e *Exporter) SendRecords(ctx context.Context, records [][]byte) error {
	scope := &logs.ScopeLogs{Scope: &common.InstrumentationScope{Name: "sandprof"}}
	for _, record := range records {
		scope.LogRecords = append(scope.LogRecords, &logs.LogRecord{EventName: EventName, Body: &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: record}}})
	}
	_, err := e.routes[0].send(ctx, &logs.LogsData{ResourceLogs: []*logs.ResourceLogs{{ScopeLogs: []*logs.ScopeLogs{scope}}}}, &e.zipper)
	return err
}
