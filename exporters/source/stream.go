package source

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/window/ring"
)

// format is what a stream's first bytes say that it is.
type format string

const (
	formatEmpty format = "empty"
	formatPlain format = "plain"
	formatGzip  format = "gzip"
	formatTar   format = "tar"
	formatZip   format = "zip"
	// formatBroken is an archive that could not be read to its end.
	formatBroken format = "broken"
)

// tarMagicAt is where a tar header has its signature, the furthest of those below.
const tarMagicAt = 257

func sniff(start []byte) format {
	for _, known := range [...]struct {
		at        int
		signature string
		format    format
	}{
		{0, "\x1f\x8b\x08", formatGzip},
		{tarMagicAt, "ustar\x00", formatTar},
		{tarMagicAt, "ustar  \x00", formatTar},
		{0, "PK\x03\x04", formatZip},
		{0, "\x28\xb5\x2f\xfd", "zstd"},
		{0, "\xfd7zXZ", "xz"},
		{0, "BZh9", "bzip2"},
	} {
		if bytes.HasPrefix(start[min(known.at, len(start)):], []byte(known.signature)) {
			return known.format
		}
	}
	if len(start) == 0 {
		return formatEmpty
	}
	return formatPlain
}

func (f format) whyEmpty() string {
	switch f {
	case formatEmpty:
		return "empty"
	case formatBroken:
		return "the archive is cut short or damaged"
	case formatPlain, formatGzip, formatTar, formatZip:
		return "no windows found; it should be a file from --out, a log of a run with --export stdout or stderr, or a profile in a format that docs/imports.md lists"
	default:
		return "compressed with " + string(f) + "; unpack it first"
	}
}

// maxNesting allows for a gzipped log in a gzipped archive, and stops one that holds itself.
const maxNesting = 3

func (c *collector) readStream(in io.Reader, nesting int) (format, error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	start, err := buffered.Peek(2 * tarMagicAt)
	if err != nil && !errors.Is(err, io.EOF) && len(start) == 0 {
		return "", err
	}
	f := sniff(start)
	if nesting >= maxNesting || f != formatGzip && f != formatTar && f != formatZip {
		return f, c.readPlain(c.keeping(buffered))
	} else if f != formatGzip {
		c.candidate = nil
	}

	intact, corrupt := c.intact, c.Corrupt
	err = map[format]func(io.Reader, int) error{formatGzip: c.readGzip, formatTar: c.readTar, formatZip: c.readZip}[f](buffered, nesting+1)
	if _, unreadable := errors.AsType[*fs.PathError](err); err == nil || unreadable {
		return f, err
	}
	// The archive is cut or damaged. What came before the damage stands, and what
	// came after is counted once if no torn record has been counted for it.
	if c.intact > intact && c.Corrupt == corrupt {
		c.Corrupt++
	}
	return formatBroken, nil
}

// readPlain looks for ring records, exported lines and OTLP logs at once, since
// damage or a workload's output may come before the first of any.
func (c *collector) readPlain(in io.Reader) error {
	lines := stdout.NewScanner(c.add)
	damaged, err := ring.Scan(io.TeeReader(in, io.MultiWriter(lines, &otlp.Scanner{Found: c.add})), c.add)
	c.Corrupt += damaged + lines.Finish()
	return err
}

func (c *collector) readGzip(in io.Reader, nesting int) error {
	unzipped, err := gzip.NewReader(in)
	if err == nil {
		_, err = c.readStream(unzipped, nesting)
	}
	return err
}

// readTar reads what docker cp and kubectl cp make of a folder.
func (c *collector) readTar(in io.Reader, nesting int) error {
	archive := tar.NewReader(in)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg && c.mayHoldWindows(header.Name) {
			_, err = c.readStream(archive, nesting)
		}
		if err != nil {
			return err
		}
	}
}

func (c *collector) mayHoldWindows(name string) bool {
	return !strings.HasSuffix(name, ".spw.tmp") && !c.addName(name)
}

// readZip holds the archive in memory, since its table of contents is at its end.
func (c *collector) readZip(in io.Reader, nesting int) error {
	const mostBytes = 1 << 30
	data, err := io.ReadAll(io.LimitReader(in, mostBytes))
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, file := range archive.File {
		if !file.Mode().IsRegular() || !c.mayHoldWindows(file.Name) {
			continue
		}
		contents, err := file.Open()
		if err == nil {
			_, err = c.readStream(contents, nesting)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
