// Package render writes a call tree in each of the flame graph's formats.
package render

import (
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
)

// Profile is a tree and what it is a tree of.
type Profile struct {
	// Root has one frame for each line of a function.
	Root *tree.Node
	// Lines keeps those frames apart in formats that would otherwise join them.
	Lines  bool
	Source Source
	// Base is set in a diff, and Normalized if its CPU was scaled to Source's.
	Base       *Source
	Normalized bool
}

// Source says what one profile covers.
type Source struct {
	Sandboxes  []string
	Start, End time.Time
	// Usage is the total as measured, before any normalizing.
	tree.Usage
}

// shown returns the tree at the detail that was asked for.
func (p *Profile) shown() *tree.Node {
	if p.Lines {
		return p.Root
	}
	return p.Root.WithoutLines()
}
