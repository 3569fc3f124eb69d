package ring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// budget divides the bound on a folder.
type budget struct {
	// limit is what files may take up. The rest is for a pack that is being
	// written, the next ledger and the directory itself.
	limit int64
	// segmentBytes is the room that a writer reserves at a time.
	segmentBytes int64
	// packBytes is the size that packs aim for. One grows up to largest if it holds
	// many streams. Two packs are rewritten at a time, so these bound time and memory.
	packBytes, largest int64
}

func budgetFor(maxBytes int64) budget {
	largest := min(maxBytes/4, 1<<20) / blockBytes * blockBytes
	return budget{
		limit:        maxBytes - largest - max(maxBytes/64, 3*blockBytes),
		segmentBytes: footprint(min(maxBytes/1024, 64<<10)),
		packBytes:    min(largest, 256<<10),
		largest:      largest,
	}
}

// reserve makes room for a segment of size bytes, and creates it.
func (f *folder) reserve(tag string, size int64) (entry, error) {
	unlock, err := f.lock()
	if err != nil {
		return entry{}, err
	}
	defer unlock()
	entries, err := f.makeRoom(size)
	if err != nil {
		return entry{}, fmt.Errorf("make room in %s: %w", f.dir, err)
	}
	var order int64
	if len(entries) > 0 {
		order = min(entries[len(entries)-1].order+1, maxNumber)
	}
	segment := newEntry(order, tag, size, 0, openSegment)
	return segment, f.create(segment, nil)
}

// maxSteps bounds one call's work. Only a folder that was written with a far
// larger bound takes more than a few, and later calls carry on with it.
const maxSteps = 64

// makeRoom takes the most urgent step until none is due, and returns the files that are left.
func (f *folder) makeRoom(size int64) ([]entry, error) {
	for steps, tidy := 0, true; ; steps++ {
		entries, err := list(f.dir)
		if err != nil || steps == maxSteps {
			return entries, err
		}
		closed, open := only(closedFile, entries), only(openSegment, entries)
		full := totalFootprint(entries)+size > f.limit
		crowded := tidy && len(closed) > 32+int(2*totalFootprint(closed)/f.packBytes)
		switch {
		case tidy && totalFootprint(open)+size > f.limit/4 && len(open) > 0:
			err = f.sealOldest(open, f.limit/4-size)
		case full || crowded:
			err = f.compact(entries, full)
		default:
			return entries, nil
		}
		// A file vanishes when a writer that does not share our lock is at work too.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			if full {
				return nil, err
			}
			tidy = false // there is room, so the window need not fail with it
		}
	}
}

// sealOldest closes segments until the rest reserve at most room. That is how
// those of dead writers come to be compacted; a live writer just starts another.
func (f *folder) sealOldest(open []entry, room int64) error {
	for ; len(open) > 0 && totalFootprint(open) > room; open = open[1:] {
		if err := f.seal(open[0]); err != nil {
			return err
		}
	}
	return nil
}

// compact takes one step towards fewer files or, if the folder is full, fewer bytes.
func (f *folder) compact(entries []entry, full bool) error {
	book, err := readLedger(f.dir, entries)
	if err != nil {
		return err
	}
	leftovers := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.kind != unfinishedFile && !book.replaces(e) })
	switch {
	case len(leftovers) > 0:
		return f.remove(leftovers...)
	case full:
		return f.age(entries, book)
	default:
		return f.gather(only(closedFile, entries))
	}
}

// gather joins the longest run of small files into one, byte for byte.
func (f *folder) gather(closed []entry) error {
	var run []entry
	var size int64
	for start, end := 0, 0; end < len(closed); end++ {
		for size += closed[end].size; size > f.packBytes; start++ {
			size -= closed[start].size
		}
		if end+1-start > len(run) {
			run = closed[start : end+1]
		}
	}
	if len(run) < 2 {
		return errors.New("no files to join")
	}
	contents := make([][]byte, len(run))
	for i, e := range run {
		file, _, err := openRegular(f.path(e), os.O_RDONLY)
		if err != nil {
			return err
		}
		// No file of ours is longer, so the limit cuts only what another program added.
		contents[i], err = io.ReadAll(io.LimitReader(file, e.size+f.largest))
		if _ = file.Close(); err != nil {
			return err
		}
	}
	if err := f.publish(closedFile, contents, run); err != nil {
		return err
	}
	return f.remove(run...)
}
