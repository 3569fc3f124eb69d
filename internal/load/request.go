package load

import (
	"bytes"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sandprof/sandprof/exporters/otlp"
)

// Field numbers of OTLP's logs and their answer, and of google.rpc.Status.
const (
	requestResourceLogs, resourceScopeLogs, scopeLogRecords = 1, 2, 2
	logBody, logEventName, valueBytes                       = 5, 12, 7

	responsePartialSuccess, partialRejected, partialMessage, statusMessage = 1, 1, 2, 2
)

// appendLog adds a record to the body of a request, under a resource of its own, as in a batch of many agents' requests.
// It does not say when it was sent, so a collector leaves its times as they are.
func appendLog(body, record []byte) []byte {
	fields := make(message, 0, 32).nested(logEventName, []byte(otlp.EventName))
	// The lengths are worked out first, so that the record is copied once.
	wrapped := func(size int) int { return 1 + protowire.SizeBytes(size) }
	open := func(field protowire.Number, size int) {
		body = protowire.AppendVarint(protowire.AppendTag(body, field, protowire.BytesType), uint64(size))
	}
	value := wrapped(len(record))
	log := len(fields) + wrapped(value)
	open(requestResourceLogs, wrapped(wrapped(log)))
	open(resourceScopeLogs, wrapped(log))
	open(scopeLogRecords, log)
	body = append(body, fields...)
	open(logBody, value)
	return message(body).nested(valueBytes, record)
}

// Request returns the gzipped body of an OTLP request that holds some records.
func Request(records ...[]byte) []byte {
	var body []byte
	for _, record := range records {
		body = appendLog(body, record)
	}
	return new(zipper).zip(body)
}

// zipper frames a body as gzip without looking for matches. Records are compressed already, so an agent's finds next to none.
type zipper struct{ writer *gzip.Writer }

func (z *zipper) zip(body []byte) []byte {
	if z.writer == nil {
		z.writer, _ = gzip.NewWriterLevel(nil, gzip.NoCompression) // the level is valid
	}
	out := bytes.NewBuffer(make([]byte, 0, len(body)+len(body)/1024+64))
	z.writer.Reset(out)
	_, _ = z.writer.Write(body) // a buffer takes all
	_ = z.writer.Close()
	return out.Bytes()
}
