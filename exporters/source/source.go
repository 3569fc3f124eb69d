// Package source reads windows back from wherever a person has them: an output
// folder, a ring file, a captured log, or an archive of those.
package source

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
)

// Contents is what the sources held.
type Contents struct {
	// Windows may lie inside one another, which window.Resolve sorts out.
	Windows []*window.Window
	// Corrupt counts the records that were found but could not be read.
	Corrupt int
	// Backlogs are what the exports of an output folder have yet to send.
	Backlogs []window.Backlog
}

// Reader holds what reading may need. The zero value suits files.
type Reader struct {
	Stdin io.Reader
	// Token is sent to URLs.
	Token string
}

// Read reads each path: a folder, a file, an agent's URL, or "-" for Stdin. What a
// file is, is told from its content. Damage is counted and stepped over, but a source that
// cannot be read, has no window, or is from a newer sandprof is an error, of one
// line that names it.
//
// Stacks are held within about 512 MiB. Beyond that the lightest calls of the
// largest windows are folded into their callers.
func (r Reader) Read(paths []string) (*Contents, error) {
	if len(paths) == 0 {
		return nil, errors.New("no source given")
	}
	c := newCollector(maxStackBytes)
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		}
		if err := c.readSource(path, r); err != nil {
			return nil, describe(path, err)
		}
	}
	return &c.Contents, nil
}

func (c *collector) readSource(path string, r Reader) error {
	intact, corrupt := c.intact, c.Corrupt
	empty, err := c.readPath(path, r)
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
func (c *collector) readPath(path string, r Reader) (empty string, err error) {
	in := r.Stdin
	if path != "-" {
		// A path that a person names may be a link or a pipe, as <(kubectl logs) is.
		file, err := os.Open(path)
		if err != nil && isURL(path) {
			return "the agent has no windows; see its warnings", pull.Fetch(path, r.Token, c.readDownload)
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

func (c *collector) readDownload(in io.Reader) error {
	if format, err := c.readStream(in, 0); err != nil || format == formatTar {
		return err
	} else if format == formatBroken {
		return errors.New("the download broke off; try again")
	}
	return errors.New("what it sent is not an agent's archive; check the port")
}

func isURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && scheme != "" && !strings.ContainsAny(scheme, "/.")
}

// describe names the file that failed, which may be one inside the source.
func describe(path string, err error) error {
	if _, named := errors.AsType[*transport.Error](err); named {
		return err
	}
	if path == "-" {
		path = "standard input"
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = pathErr.Path, pathErr.Err
	}
	if endpoint, malformed := transport.ParseEndpoint(path); isURL(path) && malformed == nil {
		path = endpoint.String()
	} else if isURL(path) {
		path = "a URL" // which may hold a password
	}
	// A guest may have chosen the name.
	if path == "" || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		path = strconv.Quote(path)
	}
	return fmt.Errorf("%s: %w", path, err)
}
