package store

import (
	"context"
	"time"

	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Digests keeps, beside each sandbox's windows, sums of them over stretches of time, which hold no price.
// A digest goes when its sandbox does. Fresh, Unsettled and Save have one caller, who calls one at a time.
type Digests interface {
	// Fresh returns the next windows that are in no digest, by sandbox and in the order of their receipt, and whether there are more.
	Fresh(ctx context.Context) (work []Work, more bool, err error)
	// Unsettled visits some of the sandboxes, urgent or not, whose full pass has been due for longest. It reads no more once visit returns false.
	// Each has all its windows but the fresh ones.
	Unsettled(ctx context.Context, urgent bool, now time.Time, visit func(*Work) bool) error
	// Save stores, all or none, what has been made of the work of one call.
	Save(ctx context.Context, work []Work) error
	// Survey visits each digest that a query selects. Those of one group come in a row. A digest is valid only during its visit.
	Survey(ctx context.Context, query Survey, visit func(*Digest)) error
}

// Follow adds a window to its sandbox's digest, for a store that does so as it writes and has nothing Fresh.
// It takes the window over, and returns what to call once that is stored.
type Follow func(work *Work, w *window.Window) (stored func())

// Work is one sandbox's windows on their way into its digest.
type Work struct {
	Sandbox window.Sandbox
	Windows []window.Stored
	// TooLarge means that Windows is empty, because they would not fit in memory.
	TooLarge bool
	// Shared means that some of them went into the digest elsewhere, with another Carry.
	Shared bool
	// Place is the store's own.
	Place any

	// The caller changes the rest. Stretches are added to the digest's, or with Whole take their place.
	Summary   Summary
	Stretches []Stretch
	Whole     bool
	// Due and Urgent say when the sandbox is to have its next full pass, if it has changed by then.
	Due    time.Time
	Urgent bool
}

// Summary is the part of a digest that has no place in time.
type Summary struct {
	Provider    string     `json:"provider,omitempty"`
	Size        price.Size `json:"size,omitzero"`
	MemoryBasis string     `json:"memory_basis,omitempty"`
	Findings    []Finding  `json:"findings,omitempty"`
	TooLarge    bool       `json:"too_large,omitempty"`
	// Life is for the questions about a job. Rough means that it lacks windows until the next full pass, since they came out of order.
	Life  job.Life `json:"life,omitzero"`
	Rough bool     `json:"rough,omitempty"`
	// Carry is what its maker needs in order to go on. A survey leaves it out.
	Carry []byte `json:"-"`
}

// Finding is a report's, in short.
type Finding struct {
	Kind    string `json:"kind"`
	Tool    string `json:"tool,omitempty"`
	Summary string `json:"summary"`
}

// Survey selects digests by the time that they cover.
type Survey struct {
	Filter
	By Grouping
	// Step is the longest stretch that is wanted. A store gives longer ones where it has no others.
	Step time.Duration
	// NoStretches asks for the summaries alone.
	NoStretches bool
}

// Grouping is by provider, by the value of a label, or else by tier.
type Grouping struct {
	Provider bool
	Label    string
}

// Digest has the stretches of a sandbox that touch a survey's range.
type Digest struct {
	Sandbox
	Group string
	Summary
	Stretches []Stretch
	// Behind means that some windows are fresh, and Unsettled that any have changed since the last full pass.
	Behind, Unsettled bool
}

// Stretch is what was used from Start to End. Those of a digest may overlap, and add up.
type Stretch struct {
	Start, End window.Instant
	Sums       []Sum
}

// Sum is one figure. A list of them is in the order of its keys, and has each once.
type Sum struct {
	Key   uint16
	Value float64
}
