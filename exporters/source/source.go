// Package source reads windows back.
package source

import (
	"io"
	"os"
	"path/filepath"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/window"
	"github.com/sandprof/sandprof/window/ring"
)

// Contents is what the sources held.
type Contents struct {
	Windows []*window.Window
	Corrupt int
}

// Read reads every path.
func Read(paths []string, stdin io.Reader) (*Contents, error) {
	c := &Contents{}
	add := func(record []byte) {
		if w, err := window.Decode(record); err != nil {
			c.Corrupt++
		} else {
			c.Windows = append(c.Windows, w)
		}
	}
	for _, path := range paths {
		files, _ := filepath.Glob(filepath.Join(path, "*.spw"))
		if len(files) == 0 {
			files = []string{path}
		}
		for _, name := range files {
			data, err := os.ReadFile(name)
			if name == "-" {
				data, err = io.ReadAll(stdin)
			}
			if err != nil {
				return nil, err
			}
			records, lines := &ring.Scanner{Found: func(r []byte, _ int64) { add(r) }}, stdout.NewScanner(add)
			_, _ = io.MultiWriter(records, lines).Write(data)
			records.Finish()
			if c.Corrupt += lines.Finish(); records.Frames > 0 {
				c.Corrupt += records.Damaged
			}
		}
	}
	return c, nil
}
