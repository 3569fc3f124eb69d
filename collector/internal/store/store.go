// Package store says what the collector needs of a place for windows.
package store

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

const (
	// BlockLength is the most originals in one of a store's own blocks.
	BlockLength = 32
	// MostLabels bounds those by which a sandbox can be found.
	MostLabels = 256
	// MostBytes bounds an answer of Windows.
	MostBytes = 64 << 20
	// MostRecords does too.
	MostRecords = 100_000
)

// Store keeps windows under the sandbox that the collector gave them. It is safe for concurrent use.
type Store interface {
	Digests
	// Examine is window.Check. It also returns an Entry's Prepared, so that a record need be inflated only once.
	Examine(record []byte) (head *window.Window, prepared Prepared, err error)
	// Put returns once all the entries are durable, and tells of each whether it was new. After an error they may be put again.
	Put(ctx context.Context, entries []Entry) (fresh []bool, err error)
	// CatchUp lets queries see what has been put. If they may still lack windows, it says which, in a sentence.
	CatchUp(ctx context.Context) (partial string, err error)
	// Sandboxes lists those that a filter selects, in the order of their ids.
	Sandboxes(ctx context.Context, filter Filter) ([]Sandbox, error)
	// Extent returns the time that those sandboxes cover, which ends no later than their last receipt. It is 0 to 0 for none.
	Extent(ctx context.Context, filter Filter) (start, end window.Instant, err error)
	// Windows returns those of a sandbox that touch a range, or window.ErrTooMuch.
	Windows(ctx context.Context, sandbox string, within Range) ([]window.Stored, error)
	// Latest returns the last record of a stream in which this collector measures a sandbox, or nil.
	Latest(ctx context.Context, sandbox, stream string) ([]byte, error)
	// Maintain rolls old windows up, and deletes what is beyond the Limits.
	Maintain(ctx context.Context, now time.Time) error
	Status(ctx context.Context) (Status, error)
	Close() error
}

// Limits count from the time of receipt, since a guest's clock may be wrong.
type Limits struct {
	// Detail is how long windows stay as they came, and Retention how long they stay at all.
	Detail, Retention time.Duration
	MaxBytes          int64
}

// Entry is a record on its way in. Head is its window without the stacks, as the sender made it.
type Entry struct {
	window.Stored
	Head *window.Window
	// Patient means that its sender holds up no other, so it may wait a moment to share a commit.
	Patient bool
	// Prepared may be nil.
	Prepared Prepared
}

// Prepared is what a store has made of a record, and needs in its place.
type Prepared interface {
	// Weight is about how many bytes it takes in memory.
	Weight() int
}

// Weight is about how many bytes it takes in memory, or will once it is prepared.
func (e *Entry) Weight() int {
	if e.Prepared != nil {
		return e.Prepared.Weight()
	}
	fields, stacks, _ := record.Inflated(e.Record) // one that is damaged is never inflated
	return 2<<10 + 4*fields + stacks/2 + len(e.Record)
}

// Start is its window's, by the collector's clock.
func (e *Entry) Start() window.Instant { return max(e.Head.Start.Add(e.Skew), 0) }

// Rolls reports whether it ends a range that can be rolled up.
func (e *Entry) Rolls() bool {
	return e.Head.Merged == 0 && e.Head.Seq > 0 && (e.Head.NextSeq()%BlockLength == 0 || e.Head.Last)
}

// Range is a stretch of time by the collector's clock. An end that is 0 is open.
type Range struct {
	From, To window.Instant
	// ByReceipt selects by when windows arrived, not by the time that they cover.
	ByReceipt bool
}

// Ends has no open one.
func (r Range) Ends() (from, to int64) { return int64(r.From), cmp.Or(int64(r.To), math.MaxInt64) }

// Filter selects sandboxes. Its zero value selects all.
type Filter struct {
	// Prefix is the start of their ids, which come later than After.
	Prefix, After string
	Labels        map[string]string
	// Measured keeps those that this collector's probes or providers have reported on.
	Measured bool
	Range
	Limit int
}

// Sandbox is what is known of one without reading its windows.
type Sandbox struct {
	window.Sandbox
	Start, End, FirstReceived, LastReceived window.Instant
	Bytes                                   int64
}

// Status is the size of a store, and what it has done since it was opened.
type Status struct {
	Bytes int64
	// Buffered is the bytes that wait to be sent to a shared store, and Revision changes when anyone writes to that.
	Buffered, Revision int64
	// RolledUp counts the windows that went into blocks, Expired the records deleted for their age, and Evicted those deleted for room.
	RolledUp, Expired, Evicted int64
}
