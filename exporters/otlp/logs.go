package otlp

import (
	"bytes"
	"encoding/base64"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logs "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	"google.golang.org/protobuf/proto"
)

// EventName is that of the log record whose body is a window's record.
const EventName = "sandprof.window"

func (s *subject) logs() proto.Message {
	record := &logs.LogRecord{
		TimeUnixNano: s.end, SeverityNumber: logs.SeverityNumber_SEVERITY_NUMBER_INFO, EventName: EventName,
		// From this a collector learns how wrong the guest's clock is.
		ObservedTimeUnixNano: uint64(max(time.Now().UnixNano(), 0)),
		Attributes:           []*attribute{text("log.record.uid", s.ID.String()), integer("sandprof.window.seq", int64(s.Seq))}, //nolint:gosec // it is below 2^48
		Body:                 &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: s.record}},
	}
	return &logs.LogsData{ResourceLogs: []*logs.ResourceLogs{{
		Resource: s.resource, ScopeLogs: []*logs.ScopeLogs{{Scope: s.scope, LogRecords: []*logs.LogRecord{record}}},
	}}}
}

// Scanner finds records in logs that were written as OTLP JSON, or as any other text with bytes in base64.
type Scanner struct {
	Found func(record []byte)
	// pending is what may be the start of a record.
	pending []byte
	inside  bool
}

const (
	// recordStart is a string that begins with the first 30 bits of every record.
	recordStart   = `"9VNQV`
	longestRecord = 16 << 20
)

// Write implements io.Writer.
func (s *Scanner) Write(data []byte) (int, error) {
	searched := len(s.pending)
	s.pending = append(s.pending, data...)
	for {
		if !s.inside {
			at := bytes.Index(s.pending, []byte(recordStart))
			if at < 0 {
				s.pending = append(s.pending[:0], s.pending[max(len(s.pending)-len(recordStart), 0):]...)
				return len(data), nil
			}
			s.pending, s.inside, searched = s.pending[at+1:], true, 0
		}
		end := bytes.IndexAny(s.pending[searched:], "\"\n")
		if end < 0 && len(s.pending) < longestRecord {
			return len(data), nil
		}
		if end < 0 {
			end = len(s.pending) - searched
		}
		// JSON may escape a slash, and the closing quote if it lies inside more JSON.
		encoded := bytes.ReplaceAll(s.pending[:searched+end], []byte(`\`), nil)
		record, _ := base64.StdEncoding.AppendDecode(nil, encoded) // a damaged one fails its checksum
		s.Found(record)
		s.pending, s.inside = s.pending[searched+end:], false
	}
}
