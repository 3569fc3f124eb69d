// Package ring keeps windows in a folder of bounded size, which any number of
// agents share, at once or in turn.
//
// Each writer appends to a segment of its own, for which it has reserved room.
// Only when it needs a new one does it look at the folder, and make room there by
// rewriting old files into coarser packs. A pack is in place before the files
// that it replaces are deleted, and window.Resolve leaves out what is there twice,
// so the folder reads right at every moment. docs/formats.md has the layout.
package ring

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/window"
)

// MinBytes is the least that a folder can be bounded to.
const MinBytes = 256 << 10

// Writer adds one stream's windows to a folder. It is not safe for concurrent use.
// It holds no file open between calls, so it does not hinder a checkpoint.
type Writer struct {
	folder
	tag string
	// segment is the file being appended to, if there is one, and written its length.
	segment *entry
	written int64
}

// Open returns a writer for the folder dir, which it creates if need be, and
// keeps within maxBytes. It takes the same time however much the folder holds.
func Open(dir, stream string, maxBytes int64) (*Writer, error) {
	if maxBytes < MinBytes {
		return nil, fmt.Errorf("a ring needs at least %d KiB, not %d bytes", MinBytes>>10, maxBytes)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	const writeAndSearch = 0o3
	if err := syscall.Access(dir, writeAndSearch); err != nil {
		return nil, &fs.PathError{Op: "write to", Path: dir, Err: err}
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	return &Writer{
		folder: folder{dir: dir, mode: info.Mode().Perm(), budget: budgetFor(maxBytes), patience: 2 * time.Second},
		tag:    tagOf(stream),
	}, nil
}

// Append stores the record that window.Encode made of w. Once it returns, the
// record outlives the process. After an error, later calls start afresh.
func (r *Writer) Append(w *window.Window, record []byte) error {
	record, err := r.fit(record)
	if err != nil {
		return err
	}
	size := int64(len(record))
	if tag := tagOf(w.Stream); w.Seq == 0 && tag != r.tag {
		_, r.tag = r.Close(), tag // the writer has begun another stream
	}
	// After a break there may be a clone of this writer, which has the same segment.
	if r.segment != nil && !w.AfterBreak && r.written+size <= r.segment.size && r.write(record) == nil {
		return nil
	}
	// Another writer can close a segment even before its first record is in.
	for range 4 {
		if err = r.rotate(size); err != nil {
			return err
		}
		if err = r.write(record); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Close closes the writer's segment. A writer that dies without it loses nothing.
func (r *Writer) Close() error {
	if r.segment == nil {
		return nil
	}
	segment := *r.segment
	r.segment = nil
	if r.written == 0 {
		// On a full disk, each failed write would else leave a file.
		if info, err := os.Lstat(r.path(segment)); err == nil && info.Size() == 0 {
			return r.remove(segment)
		}
	}
	return r.seal(segment)
}

// fit folds the stacks of a record that would take up much of a small ring.
func (r *Writer) fit(record []byte) ([]byte, error) {
	if int64(len(record)) <= r.largest/2 {
		return record, nil
	}
	w, err := window.Decode(record)
	if err != nil {
		return nil, err
	}
	if w.Stacks != nil {
		for stacks := len(w.Stacks.Sample) / 2; stacks > 0 && int64(len(record)) > r.largest/2; stacks /= 2 {
			if record, err = window.Encode(window.Thin(w, stacks)); err != nil {
				return nil, err
			}
		}
	}
	if int64(len(record)) > r.largest {
		return nil, fmt.Errorf("a window of %d bytes is too large for the ring in %s", len(record), r.dir)
	}
	return record, nil
}

// rotate replaces the segment with one that has room for size bytes.
func (r *Writer) rotate(size int64) error {
	// If this fails the segment stays open, like a dead writer's, and is closed later.
	_ = r.Close()
	segment, err := r.reserve(r.tag, max(r.segmentBytes, footprint(size)))
	if err != nil {
		return err
	}
	r.segment, r.written = &segment, 0
	return nil
}

// write appends to the segment. Another writer may close the segment at any
// moment, by renaming it before it reads it. So a record is safe if the name is
// still there after the write; if not it is written again, and a repeat is harmless.
func (r *Writer) write(record []byte) error {
	path := r.path(*r.segment)
	file, info, err := openRegular(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	if info.Size() != r.written {
		return errors.Join(fmt.Errorf("%s was changed by another process", path), file.Close())
	}
	if _, err := file.Write(record); err != nil {
		// A torn record would do no harm, but would be counted as corrupt as well as missing.
		_ = file.Truncate(r.written)
		_ = file.Close()
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	r.written += int64(len(record))
	_, err = os.Lstat(path)
	return err
}
