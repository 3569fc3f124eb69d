package source

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/filekind"
	"github.com/sandprof/sandprof/window/ring"
)

const (
	// maxNesting allows for a gzipped log in a gzipped archive in a zip file, as CI systems make of one, and stops one that holds itself.
	maxNesting = 5
	// maxZipBytes is what is held of a zip file, whose table of contents is at its end.
	maxZipBytes = 1 << 30
	// maxZstdWindow is what zstd itself takes unasked.
	maxZstdWindow = 128 << 20
)

// readStream fails only if the system cannot read. What it cannot make sense of, it counts or passes over.
func (c *collector) readStream(in io.Reader, nesting int) error {
	buffered := bufio.NewReaderSize(in, 64<<10)
	start, err := buffered.Peek(filekind.StartBytes)
	if err != nil && !errors.Is(err, io.EOF) && len(start) == 0 {
		return err
	}
	kind := filekind.Of(start)
	unpack := map[filekind.Kind]func(*bufio.Reader, int) error{
		filekind.Gzip: c.readGzip, filekind.Zstd: c.readZstd, filekind.Bzip2: c.readBzip2, filekind.Tar: c.readTar, filekind.Zip: c.readZip,
	}[kind]
	switch {
	case kind == filekind.Empty && c.candidate != nil:
		c.passOver(string(kind))
		return nil
	case kind == filekind.Plain || kind == filekind.Empty:
		return c.readPlain(c.keeping(buffered))
	case unpack == nil:
		c.passOver(whyUnread(kind))
		return nil
	case nesting >= maxNesting:
		c.passOver(fmt.Sprintf("packed more than %d times over; unpack it first", maxNesting))
		return nil
	case kind == filekind.Tar || kind == filekind.Zip:
		c.candidate = nil
	}

	intact, damaged := c.intact, c.Corrupt+c.pieces.Finish()
	err = unpack(buffered, nesting+1)
	if _, unreadable := errors.AsType[*fs.PathError](err); err == nil || unreadable {
		return err
	}
	// The archive is cut or damaged. What came before the damage stands, and what
	// came after is counted once if no torn record has been counted for it.
	if c.intact > intact && c.Corrupt+c.pieces.Finish() == damaged {
		c.Corrupt++
	}
	c.passOver(whyBroken)
	return nil
}

// readPlain looks for ring records, exported lines and OTLP logs at once, since
// damage or a workload's output may come before the first of any.
func (c *collector) readPlain(in io.Reader) error {
	lines := stdout.NewScanner(c.add)
	damaged, err := ring.Scan(io.TeeReader(in, io.MultiWriter(lines, &otlp.Scanner{Found: c.add})), c.add)
	c.Corrupt += damaged
	c.pieces.Join(lines)
	return err
}

func (c *collector) readGzip(in *bufio.Reader, nesting int) error {
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return err
	}
	return c.readStream(&members{unzipped, in}, nesting)
}

// members reads gzip files that lie end to end, with any padding of NULs after each.
type members struct {
	current *gzip.Reader
	in      *bufio.Reader
}

func (m *members) Read(into []byte) (int, error) {
	for {
		m.current.Multistream(false)
		count, err := m.current.Read(into)
		if !errors.Is(err, io.EOF) {
			return count, err
		} else if count > 0 {
			return count, nil
		}
		for next, _ := m.in.Peek(1); len(next) > 0 && next[0] == 0; next, _ = m.in.Peek(1) {
			_, _ = m.in.Discard(1) // it is buffered
		}
		if err := m.current.Reset(m.in); err != nil {
			return 0, err
		}
	}
}

func (c *collector) readZstd(in *bufio.Reader, nesting int) error {
	unpacked, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return err
	}
	defer unpacked.Close()
	if err = c.readStream(unpacked, nesting); errors.Is(err, zstd.ErrWindowSizeExceeded) {
		c.passOver(fmt.Sprintf("compressed with a window of over %d MiB; unpack it first, with zstd -d --long=31", maxZstdWindow>>20))
	}
	return err
}

func (c *collector) readBzip2(in *bufio.Reader, nesting int) error {
	return c.readStream(bzip2.NewReader(in), nesting)
}

// readTar reads what docker cp and kubectl cp make of a folder.
func (c *collector) readTar(in *bufio.Reader, nesting int) error {
	archive := tar.NewReader(in)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg && c.mayHoldWindows(header.Name) {
			err = c.readStream(archive, nesting)
		}
		if err != nil {
			return err
		}
	}
}

func (c *collector) mayHoldWindows(name string) bool {
	return !strings.HasSuffix(name, ".spw.tmp") && !c.addName(name)
}

func (c *collector) readZip(in *bufio.Reader, nesting int) error {
	data, err := io.ReadAll(io.LimitReader(in, maxZipBytes+1))
	if err != nil {
		return err
	} else if len(data) > maxZipBytes {
		c.passOver(fmt.Sprintf("a zip archive of over %d GiB; unpack it first", maxZipBytes>>30))
		return nil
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
			err = c.readStream(contents, nesting)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
