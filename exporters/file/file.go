// Package file exports windows to a folder.
package file

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/sandprof/sandprof/window"
)

// DefaultMaxBytes and MinBytes are the default and the least bound on a folder.
const (
	DefaultMaxBytes = 64 << 20
	MinBytes        = 256 << 10
)

// Exporter writes one stream.
type Exporter struct{ path string }

// Open prepares dir.
func Open(dir, stream string, maxBytes int64) (*Exporter, error) {
	return &Exporter{filepath.Join(dir, stream+".spw")}, os.MkdirAll(dir, 0o700)
}

// Export stores a window.
func (e *Exporter) Export(_ *window.Window, record []byte) error {
	f, err := os.OpenFile(e.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(record)
	return errors.Join(err, f.Close())
}

// Close ends the stream.
func (e *Exporter) Close() error { return nil }
