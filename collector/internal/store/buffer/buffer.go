// Package buffer keeps windows on disk, in numbered segments, until a shared store has them.
package buffer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/window"
)

const (
	// A segment is sealed once its windows would take about fullWeight in memory, as they are held or read back.
	fullWeight = 48 << 20
	// mostHeld segments keep their entries in memory too. Later ones are read back.
	mostHeld   = 3
	nameFormat = "%016x.spb"
)

// ErrFull is the error of an Append that would pass the limit.
var ErrFull = errors.New("the buffer is full")

// Buffer is safe for concurrent use, with one caller of Oldest and Remove.
type Buffer struct {
	dir   string
	limit int64
	// Sealed is signalled when a segment has filled.
	Sealed chan struct{}

	// syncing is taken before mu.
	syncing, mu sync.Mutex
	// segments has the oldest first. Only the last may be open.
	segments []*Segment
	next     uint64
	bytes    int64
}

// Segment is entries in the order of their arrival.
type Segment struct {
	Number uint64
	// Since is when its first entry was received.
	Since window.Instant

	path    string
	entries []store.Entry
	held    bool
	weight  int
	// file is nil once it is sealed. Of size, so much is synced, unless that has failed.
	file         *os.File
	size, synced int64
	failed       error
}

// Open takes up what an earlier collector left in a folder.
func Open(dir string, limit int64) (*Buffer, error) {
	b := &Buffer{dir: dir, limit: limit, Sealed: make(chan struct{}, 1), next: 1}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	for i := 0; i < len(files) && err == nil; i++ {
		s := &Segment{path: filepath.Join(dir, files[i].Name())}
		if _, other := fmt.Sscanf(files[i].Name(), nameFormat, &s.Number); other == nil {
			s.Since, s.size, err = readStart(s.path)
			b.segments, b.next, b.bytes = append(b.segments, s), s.Number+1, b.bytes+s.size
		}
	}
	return b, err
}

// Append returns once the entries are synced. Those who wait meanwhile share the next sync.
func (b *Buffer) Append(entries []store.Entry) error {
	s, end, err := b.write(entries)
	if err != nil {
		return err
	}
	b.syncing.Lock()
	defer b.syncing.Unlock()
	b.mu.Lock()
	file, size, full := s.file, s.size, max(int64(s.weight), s.size) >= fullWeight
	b.mu.Unlock()
	if s.synced < end && s.failed == nil {
		if s.failed = file.Sync(); s.failed == nil {
			s.synced = size
		}
	}
	// After a failed sync the kernel may have dropped pages, so nothing more is promised of this file.
	if full || s.failed != nil {
		b.seal(s)
		select {
		case b.Sealed <- struct{}{}:
		default:
		}
	}
	if s.synced < end {
		return s.failed
	}
	return nil
}

func (b *Buffer) write(entries []store.Entry) (s *Segment, end int64, err error) {
	var data []byte
	weight := 0
	for i := range entries {
		data, weight = appendEntry(data, &entries[i].Stored), weight+entries[i].Weight()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+int64(len(data)) > b.limit {
		return nil, 0, ErrFull
	} else if s, err = b.open(entries[0].Received); err != nil {
		return nil, 0, err
	}
	// What a failed write leaves behind is overwritten by the next, or read as a torn end.
	if _, err := s.file.WriteAt(data, s.size); err != nil {
		return nil, 0, errors.Join(err, s.file.Truncate(s.size))
	}
	for i := 0; i < len(entries) && s.held; i++ {
		e := entries[i]
		if e.Prepared != nil {
			e.Record = nil // it would keep its whole request
		}
		s.entries = append(s.entries, e)
	}
	s.size, s.weight, b.bytes = s.size+int64(len(data)), s.weight+weight, b.bytes+int64(len(data))
	return s, s.size, nil
}

func (b *Buffer) open(since window.Instant) (*Segment, error) {
	if last := len(b.segments) - 1; last >= 0 && b.segments[last].file != nil {
		return b.segments[last], nil
	}
	s := &Segment{Number: b.next, Since: since, path: filepath.Join(b.dir, fmt.Sprintf(nameFormat, b.next)), held: len(b.segments) < mostHeld}
	var err error
	if s.file, err = create(s.path); err != nil {
		return nil, err
	}
	s.size = int64(len(header))
	b.segments, b.next, b.bytes = append(b.segments, s), b.next+1, b.bytes+s.size
	return s, nil
}

// seal needs syncing.
func (b *Buffer) seal(s *Segment) {
	b.mu.Lock()
	file := s.file
	s.file = nil
	b.mu.Unlock()
	if file == nil {
		return
	}
	if s.synced < s.size && s.failed == nil {
		if s.failed = file.Sync(); s.failed == nil {
			s.synced = s.size
		}
	}
	_ = file.Close() // it is synced
}

// Oldest returns the next segment to send, or nil. If that is still open it is sealed, provided that its number is at most upTo.
func (b *Buffer) Oldest(upTo uint64) *Segment {
	b.syncing.Lock()
	defer b.syncing.Unlock()
	b.mu.Lock()
	var s *Segment
	if len(b.segments) > 0 && (b.segments[0].file == nil || b.segments[0].Number <= upTo) {
		s = b.segments[0]
	}
	b.mu.Unlock()
	if s != nil {
		b.seal(s)
	}
	return s
}

// Entries returns a sealed segment's. Those that were read back have no Head, and those that are Prepared no Record. It also returns the bytes that were damaged.
func (s *Segment) Entries() (entries []store.Entry, damaged int, err error) {
	if s.held {
		return s.entries, 0, nil
	}
	return readEntries(s.path)
}

// Remove deletes the oldest segment.
func (b *Buffer) Remove(s *Segment) error {
	if err := os.Remove(s.path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.segments, b.bytes = slices.Delete(b.segments, 0, 1), b.bytes-s.size
	return nil
}

// State is what waits.
type State struct {
	Bytes int64
	// The segments from First to Last wait, which is none if First is the greater. Since is the first's.
	First, Last uint64
	Since       window.Instant
}

// Crowded reports whether a new segment would have to be read back.
func (s State) Crowded() bool { return s.Last+1-s.First >= mostHeld }

// State returns it.
func (b *Buffer) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	state := State{Bytes: b.bytes, First: b.next, Last: b.next - 1}
	if len(b.segments) > 0 {
		state.First, state.Since = b.segments[0].Number, b.segments[0].Since
	}
	return state
}

// Close leaves what waits for the next Open.
func (b *Buffer) Close() {
	b.syncing.Lock()
	defer b.syncing.Unlock()
	b.mu.Lock()
	segments := slices.Clone(b.segments)
	b.mu.Unlock()
	for _, s := range segments {
		b.seal(s)
	}
}
