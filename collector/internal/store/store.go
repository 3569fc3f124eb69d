// Package store says what the collector needs of a place for windows.
package store

import (
	"context"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Store keeps records as they came, under the sandbox that the collector gave them. It is safe for concurrent use.
type Store interface {
	Digests
	// Put returns once all the entries are durable, and tells of each whether it was new. After an error they may be put again.
	Put(ctx context.Context, entries []Entry) (fresh []bool, err error)
	// Sandboxes lists those that a filter selects, in the order of their ids.
	Sandboxes(ctx context.Context, filter Filter) ([]Sandbox, error)
	// Extent returns the time that those sandboxes cover, which ends no later than their last receipt. It is 0 to 0 for none.
	Extent(ctx context.Context, filter Filter) (start, end window.Instant, err error)
	// Windows returns those of a sandbox that touch a range, or window.ErrTooMuch.
	Windows(ctx context.Context, sandbox string, within Range) ([]window.Stored, error)
	// Latest returns a stream's last record, or nil.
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
}

// Range is a stretch of time by the collector's clock. An end that is 0 is open.
type Range struct {
	From, To window.Instant
	// ByReceipt selects by when windows arrived, not by the time that they cover.
	ByReceipt bool
}

// Filter selects sandboxes. Its zero value selects all.
type Filter struct {
	// Prefix is the start of their ids, which come later than After.
	Prefix, After string
	Labels        map[string]string
	// Measured keeps those that a host or a provider has reported on.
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
	// RolledUp counts the windows that went into blocks, Expired the records deleted for their age, and Evicted those deleted for room.
	RolledUp, Expired, Evicted int64
}
