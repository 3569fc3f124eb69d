// Package stdout exports windows as JSON lines on a stream that the workload
// shares, and finds them again in whatever a log system made of that stream.
package stdout

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sandprof/sandprof/window"
)

// maxWrite is PIPE_BUF on Linux: a pipe never mixes a write this small with another.
const maxWrite = 4096

// Each line begins with a newline of its own, since the workload's last line may have none.
const (
	lineKey     = "sandprof"
	lineStart   = "\n" + `{"` + lineKey + `":"`
	lineEnd     = `"}` + "\n"
	summaryHead = lineStart + `summary"`
)

// maxSummaryBytes is the size of the largest JSON object that Summary writes whole.
const maxSummaryBytes = maxWrite - len(summaryHead) - len("\n")

// Exporter writes lines, each in one write of at most 4096 bytes. It is safe for concurrent use.
type Exporter struct {
	mu  sync.Mutex
	out io.Writer
}

// New returns an exporter that writes to out, which should not be buffered.
func New(out io.Writer) *Exporter { return &Exporter{out: out} }

// Export writes the record that window.Encode made of w.
func (e *Exporter) Export(w *window.Window, record []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := piece{
		record: base64.RawURLEncoding.EncodeToString(w.ID[:])[:recordChars],
		parts:  (len(record) + pieceBytes - 1) / pieceBytes,
	}
	var line []byte
	for p.data = range slices.Chunk(record, pieceBytes) {
		p.part++
		line = append(p.appendToken(append(line[:0], lineStart...)), lineEnd...)
		if _, err := e.out.Write(line); err != nil {
			return fmt.Errorf("write window: %w", err)
		}
	}
	return nil
}

// Summary writes a JSON object as one line, with "sandprof":"summary" added to
// it. In place of one that would not fit in 4096 bytes it writes a line that says
// so, and returns an error.
func (e *Exporter) Summary(summary any) error {
	object, err := json.Marshal(summary)
	if err != nil {
		return fmt.Errorf("write summary: %w", err)
	}
	if !bytes.HasPrefix(object, []byte("{")) {
		return errors.New("write summary: not a JSON object")
	}
	var tooLarge error
	if len(object) > maxSummaryBytes {
		tooLarge = fmt.Errorf("the summary has %d bytes and a line holds %d; run sandprof report on this log", len(object), maxSummaryBytes)
		object = fmt.Appendf(nil, `{"error":%q}`, tooLarge)
	}
	line := []byte(summaryHead)
	if len(object) > len("{}") {
		line = append(line, ',')
	}
	line = append(append(line, object[1:]...), '\n')

	e.mu.Lock()
	defer e.mu.Unlock()
	if _, err := e.out.Write(line); err != nil {
		return fmt.Errorf("write summary: %w", err)
	}
	return tooLarge
}
