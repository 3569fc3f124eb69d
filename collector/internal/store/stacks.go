package store

import (
	"context"
	"iter"

	"github.com/sandprof/sandprof/window"
)

// Summer is a store that adds up many sandboxes' stacks where they lie.
type Summer interface {
	SumStacks(ctx context.Context, query StackQuery) (*StackSum, error)
}

// StackQuery selects the CPU in a range, of windows in part if they reach beyond it.
type StackQuery struct {
	Filter
	// Waits asks for them too, in place of the hosts' overhead.
	Waits bool
	// Admits, if set, keeps only the stacks under some marks.
	Admits func([]window.Mark) bool
}

// StackSum is what Sandboxes used from Start to End.
type StackSum struct {
	// Stacks come heaviest first, with the values of a window's. Each is valid until the next.
	Stacks     iter.Seq2[[]window.Frame, [3]int64]
	Sandboxes  []string
	Start, End window.Instant
	// Others are selected too, and are not in the sum: their windows have gaps or forks, or overlap, and so must be read.
	Others []string
}
