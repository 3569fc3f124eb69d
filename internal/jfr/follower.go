package jfr

import (
	"fmt"
	"io"
)

// bounds cap what a Follower holds: pages of the file, offsets of constants, and frames.
type bounds struct{ pages, constants, frames int }

const (
	// workPerByte is how much decoding a byte of the file may cause. A sample of 12 bytes can have a stack of 5 KB.
	workPerByte = 2048
	// workPerPoll takes some tens of milliseconds.
	workPerPoll = 4 << 20

	typeMetadata   = 0
	typeCheckpoint = 1
)

// Progress is where a Poll has left off.
type Progress int

// The states of progress.
const (
	// Waiting means that all that the writer has flushed was read.
	Waiting Progress = iota
	// Behind means that there is more to read at once.
	Behind
	// Finished means that the last chunk was finished and read, and no other can be read after it.
	Finished
)

// Follower reads a recording as it grows.
type Follower struct {
	pages   pages
	bounds  bounds
	periods periods
	event   Event
	chunk
}

// chunk is what is known of the one that is being read. Its offsets are in the file.
type chunk struct {
	start int64
	// Constants are known up to indexed, and samples were visited up to visited.
	indexed, visited int64
	header           header
	clock            clock
	lastTicks        int64
	classes          map[uint64]*class
	constants        *constants
	present          [sorts]bool
}

// Follow prepares to read a file from its start, in about 2 MiB at most.
func Follow(file io.ReaderAt) *Follower {
	return newFollower(file, bounds{pages: 16, constants: 40 << 10, frames: 3 << 10})
}

func newFollower(file io.ReaderAt, b bounds) *Follower {
	return &Follower{pages: pages{file: file, slots: make([]page, b.pages)}, bounds: b}
}

// Crowded reports whether the chunk has half the constants that can be held. Once it has
// all, new stacks are lost until its writer starts another.
func (f *Follower) Crowded() bool {
	return f.constants != nil && f.constants.count > f.bounds.constants/2
}

// Size is how much of the file its writer is known to have flushed.
func (f *Follower) Size() int64 { return f.pages.end }

// Poll visits samples that it has not visited before. While there are none it costs one read. An error is final.
func (f *Follower) Poll(visit func(*Event)) (Progress, error) {
	if f.visited == f.indexed {
		if err := f.advance(); err != nil {
			return Waiting, err
		}
	}
	if f.constants == nil {
		if f.start > 0 {
			return Finished, nil
		}
		return Waiting, nil
	}
	for enough := f.pages.work + workPerPoll; f.visited < f.indexed; {
		if f.pages.work > enough {
			return Behind, nil
		}
		c, id := f.eventAt(f.visited)
		if of := f.classes[id]; of != nil && id > typeCheckpoint {
			if what := sortOf(of.name); what > sortSetting {
				f.visitSample(&c, of, what, visit)
			}
		}
		if c.err != nil {
			return Waiting, fmt.Errorf("%w: the event at byte %d", c.err, f.visited)
		}
		f.visited = c.end
	}
	if f.header.generation == 0 {
		f.chunk = chunk{start: f.indexed}
		return Behind, nil
	}
	return Waiting, nil
}

// advance takes in the metadata, constants and settings of what has been flushed since it last did.
func (f *Follower) advance() error {
	h, err := readHeader(f.pages.file, f.start)
	if err != nil || h == (header{}) || h == f.header {
		return err
	}
	if again, err := readHeader(f.pages.file, f.start); again != h {
		return err // It is being rewritten.
	}
	if !h.valid() || h.size < f.header.size {
		return fmt.Errorf("%w: the header at byte %d", errCorrupt, f.start)
	}
	if f.constants == nil {
		f.constants = newConstants(&f.pages, f.bounds, f.start)
		f.indexed, f.visited = f.start+headerSize, f.start+headerSize
	}
	f.pages.end = f.start + h.size
	if _, err := f.pages.from(f.pages.end - 1); err != nil {
		return err
	}
	f.pages.allowed = f.pages.end * workPerByte
	if h.metadata != f.header.metadata {
		if err := f.readMetadata(f.start + h.metadata); err != nil {
			return fmt.Errorf("%w: the metadata at byte %d", err, f.start+h.metadata)
		}
	}
	f.header = h
	return f.index()
}

func (f *Follower) readMetadata(at int64) (err error) {
	c, id := f.eventAt(at)
	if id != typeMetadata {
		return errCorrupt
	}
	c.number() // its time
	c.number() // its duration
	c.number() // its version
	f.classes, err = readClasses(&c)
	return err
}

func (f *Follower) index() error {
	for f.indexed < f.pages.end {
		c, id := f.eventAt(f.indexed)
		if of := f.classes[id]; id == typeCheckpoint {
			f.lastTicks = max(f.lastTicks, int64(c.number()))
			f.constants.index(&c, f.classes)
		} else if of != nil {
			what := sortOf(of.name)
			if f.present[what] = true; what == sortSetting {
				f.readSetting(&c, of)
			}
		}
		if c.err != nil {
			return fmt.Errorf("%w: the event at byte %d", c.err, f.indexed)
		}
		f.indexed = c.end
	}
	f.clock = f.header.clock(f.lastTicks)
	return nil
}

// eventAt returns a cursor over an event's fields, and its type.
func (f *Follower) eventAt(at int64) (c cursor, id uint64) {
	c = cursor{pages: &f.pages, at: at, end: f.pages.end}
	if size := c.number(); size > uint64(c.end-at) {
		c.fail(errCorrupt)
	} else {
		c.end = at + int64(size)
	}
	id = c.number()
	return c, id
}
