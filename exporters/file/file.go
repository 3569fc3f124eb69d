// Package file exports windows to a folder. The folder is the agent's ring on
// disk, so package ring does the work, and also reads it back.
package file

import (
	"fmt"

	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// The default and the least bound on a folder.
const (
	DefaultMaxBytes = 64 << 20
	MinBytes        = ring.MinBytes
)

// Exporter writes one stream. It is not safe for concurrent use, but any number
// of exporters, in any processes, may share a folder.
type Exporter struct {
	ring *ring.Writer
}

// Open returns an exporter that keeps all the windows in dir, whoever wrote
// them, within maxBytes. It creates dir, and fails if it cannot be written.
func Open(dir, stream string, maxBytes int64) (*Exporter, error) {
	writer, err := ring.Open(dir, stream, maxBytes)
	if err != nil {
		return nil, err
	}
	return &Exporter{ring: writer}, nil
}

// Export stores the record that window.Encode made of w. An error costs that window alone.
func (e *Exporter) Export(w *window.Window, record []byte) error {
	if err := e.ring.Append(w, record); err != nil {
		return fmt.Errorf("store window: %w", err)
	}
	return nil
}

// Close gives back the room that the exporter had reserved.
func (e *Exporter) Close() error { return e.ring.Close() }
