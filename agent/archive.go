package agent

import (
	"bufio"
	"cmp"
	"fmt"
	"io"

	"github.com/sandprof/sandprof/window/ring"
)

// Archive writes an output folder, or with "" the default one, as a tar file. Agents may be writing to it.
func Archive(folder string, out io.Writer) error {
	folder = (&Config{Out: folder}).outFolder()
	buffered := bufio.NewWriter(out)
	if err := cmp.Or(ring.Archive(folder, buffered), buffered.Flush()); err != nil {
		return fmt.Errorf("archiving the output folder: %w", err)
	}
	return nil
}
