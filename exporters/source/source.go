// Package source reads windows back from wherever a person has them: an output
// folder, a ring file, a captured log, or an archive of those.
package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/window"
)

// Contents is what the sources held.
type Contents struct {
	// Windows may lie inside one another, which window.Resolve sorts out.
	Windows []*window.Window
	// Corrupt counts the records that were found but could not be read.
	Corrupt int
}

// Read reads each path: a folder, a file, or "-" for stdin. What a file is, is
// told from its content. Damage is counted and stepped over, but a source that
// cannot be read, has no window, or is from a newer sandprof is an error, of one
// line that names it.
//
// Stacks are held within about 512 MiB. Beyond that the lightest calls of the
// largest windows are folded into their callers.
func Read(paths []string, stdin io.Reader) (*Contents, error) {
	if len(paths) == 0 {
		return nil, errors.New("no source given")
	}
	c := newCollector(maxStackBytes)
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		}
		if err := c.readSource(path, stdin); err != nil {
			return nil, describe(path, err)
		}
	}
	return &c.Contents, nil
}

func (c *collector) readSource(path string, stdin io.Reader) error {
	intact, corrupt := c.intact, c.Corrupt
	empty, err := c.readPath(path, stdin)
	switch {
	case err != nil:
		return err
	case c.newer != nil:
		return c.newer
	case c.intact > intact:
		return nil
	case c.Corrupt > corrupt:
		return fmt.Errorf("no intact window, and %d damaged", c.Corrupt-corrupt)
	}
	return errors.New(empty)
}

// readPath also returns what to say if the source has nothing.
func (c *collector) readPath(path string, stdin io.Reader) (empty string, err error) {
	in := stdin
	if path != "-" {
		// A path that a person names may be a link or a pipe, as <(kubectl logs) is.
		file, err := os.Open(path)
		if err != nil && isURL(path) {
			return "", errors.New("reading from a URL is not supported; give an --out folder, a file or -")
		} else if err != nil {
			return "", err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return "", err
		}
		if info.IsDir() {
			return "no windows in this folder; it should be the one given to --out", c.readFolder(path)
		}
		in = file
	}
	format, err := c.readStream(in, 0)
	return format.whyEmpty(), err
}

func isURL(path string) bool {
	u, err := url.Parse(path)
	return err == nil && u.Scheme != "" && strings.Contains(path, "://")
}

// describe names the file that failed, which may be one inside the source.
func describe(path string, err error) error {
	if path == "-" {
		path = "standard input"
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = pathErr.Path, pathErr.Err
	}
	if u, parseErr := url.Parse(path); parseErr == nil && isURL(path) {
		path = u.Redacted()
	}
	// A guest may have chosen the name.
	if path == "" || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		path = strconv.Quote(path)
	}
	return fmt.Errorf("%s: %w", path, err)
}
