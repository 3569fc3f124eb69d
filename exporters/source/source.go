// Package source reads windows back from wherever a person has them: an output
// folder, a ring file, a captured log, or an archive of those. It also
// makes windows of other tools' profiles.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/exporters/stdout"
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
	// Client is for URLs, and Query narrows what a collector sends.
	pull.Client
	Query url.Values
	// These are for other tools' profiles. Unit is what a bare count stands for, such as 99Hz,
	// and Sandbox is the id that they get in place of one made from their content.
	Unit, Sandbox string
}

// Read reads each path: a folder, a file, the URL of an agent or a collector, or "-" for Stdin. What a
// file is, is told from its content. Damage is counted and stepped over, but a source that
// cannot be read, has no window, or is from a newer sandprof is an error, of one
// line that names it.
//
// Stacks are held within about 512 MiB. Beyond that the lightest calls of the
// largest windows are folded into their callers.
func (r Reader) Read(paths []string) (*Contents, error) {
	c := newCollector(maxStackBytes)
	if err := c.readAll(paths, r); err != nil {
		return nil, err
	}
	window.Place(c.Windows)
	return &c.Contents, nil
}

// Each is Read for passing records on. It keeps none, and stops at visit's first error. The windows have no stacks.
func (r Reader) Each(paths []string, visit func(w *window.Window, record []byte) error) (corrupt int, err error) {
	c := newCollector(0)
	c.each = visit
	err = c.readAll(paths, r)
	return c.Corrupt, err
}

func (c *collector) readAll(paths []string, r Reader) error {
	if len(paths) == 0 {
		return errors.New("no source given")
	}
	// A log that was rotated in the middle of a record has its lines in two files.
	pieces := stdout.NewScanner(c.add)
	var onlyPieces error
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		}
		err := c.readSource(path, r)
		if pieces.Join(c.pieces); c.stopped != nil {
			return c.stopped
		} else if errors.Is(err, errTorn) {
			onlyPieces = cmp.Or(onlyPieces, describe(path, err))
		} else if err != nil {
			return describe(path, err)
		}
	}
	torn := pieces.Finish()
	if c.Corrupt += torn; torn > 0 {
		return onlyPieces
	}
	return nil
}

func (c *collector) readSource(path string, r Reader) error {
	intact, corrupt := c.intact, c.Corrupt
	c.pieces, c.passedOver = stdout.NewScanner(c.add), ""
	empty, err := c.readPath(path, r)
	switch torn := c.pieces.Finish(); {
	case err != nil:
		return err
	case c.newer != nil:
		return c.newer
	case c.intact > intact:
		return nil
	case c.Corrupt > corrupt:
		return fmt.Errorf("no intact window, and %d damaged", c.Corrupt-corrupt+torn)
	case torn > 0 && c.passedOver != whyBroken:
		return fmt.Errorf("no intact window, and %d damaged: %w", torn, errTorn)
	}
	return errors.New(empty)
}

// isHostAndPort reports whether a path is an address as --listen takes it.
func isHostAndPort(path string) bool {
	address, err := url.Parse("//" + path)
	return err == nil && address.Host == path && address.Hostname() != "" && address.Port() != ""
}

// readPath also returns what to say if the source has nothing.
func (c *collector) readPath(path string, r Reader) (empty string, err error) {
	in, intact := r.Stdin, c.intact
	named := &candidate{saved: time.Now(), corrupt: c.Corrupt, wanted: func() bool { return c.intact == intact }}
	if path != "-" {
		// A path that a person names may be a link or a pipe, as <(kubectl logs) is.
		file, err := os.Open(path)
		switch {
		case err == nil:
		case IsURL(path):
			return "the agent has no windows; see its warnings", c.readURL(path, r)
		case isHostAndPort(path):
			return "", fmt.Errorf("no such file; for a collector, write http://%s", path)
		default:
			return "", err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return "", err
		}
		if info.IsDir() {
			if err := c.readFolder(path); err != nil || c.passedOver == "" {
				return "no windows in this folder; it should be the one given to --out", err
			}
			return "no windows in this folder, in which one file was passed over: " + c.passedOver, nil
		}
		if in = file; info.Mode().IsRegular() {
			named.name, named.saved = path, info.ModTime()
		}
	}
	c.candidate = named
	err = c.readStream(in, 0)
	if c.candidate = nil; err != nil || c.passedOver != "" || !named.wanted() {
		return c.passedOver, err
	}
	text := asText(named.data)
	if err := c.readProfile(named, text, r); err != nil || !named.wanted() {
		return "", err
	}
	return whyNotIn(text), nil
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
	if endpoint, malformed := transport.ParseEndpoint(path); IsURL(path) && malformed == nil {
		path = endpoint.String()
	} else if IsURL(path) {
		path = "a URL" // which may hold a password
	}
	// A guest may have chosen the name.
	if path == "" || !utf8.ValidString(path) || strings.ContainsFunc(path, unicode.IsControl) {
		path = strconv.Quote(path)
	}
	return fmt.Errorf("%s: %w", path, err)
}
