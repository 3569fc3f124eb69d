// Package render writes a call tree in each of the flame graph's formats.
package render

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/guestclock"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

// Profile is a tree and what it is a tree of.
type Profile struct {
	// Root has one frame for each line of a function.
	Root    *tree.Node
	Measure Measure
	// Timeline is nil in a diff, and where there is none to show.
	Timeline *Timeline
	// Lines keeps those frames apart in formats that would otherwise join them.
	Lines  bool
	Source Source
	// Base is set in a diff, and Normalized if its total was scaled to Source's.
	Base       *Source
	Normalized bool
}

// Measure is what a tree's values are.
type Measure int

// The measures.
const (
	CPU Measure = iota
	Wall
	Allocations
	Cost
)

// FrameSampled stands between a program and the allocations that were sampled, which may have been freed since.
const FrameSampled = "[allocated, freed or not]"

// measures has each one's words: for a title, for its total, for its unit, and for a graph without frames.
var measures = [...]struct{ title, total, unit, empty string }{
	CPU: {
		"CPU flame graph", "CPU", "nanoseconds",
		"No CPU was used in this time. Widen --from and --to, or see idle and unobserved time with sandprof report.",
	},
	Wall: {
		"Wall-clock flame graph", "Time of all threads", "nanoseconds",
		"No thread ran or waited in this time. Widen --from and --to, or see paused and unobserved time with sandprof report.",
	},
	Allocations: {
		"Allocation flame graph", "Still held", "bytes",
		"No allocations were traced or sampled in this time. For Python, run sandprof-agent trace beside the workload, or give the agent --trace always.",
	},
	Cost: {
		"Cost flame graph", "Estimated cost", "nanodollars",
		"Nothing was billed in this time. Widen --from and --to, or see the bill with sandprof report --bill.",
	},
}

func (m Measure) format(value int64) string {
	switch m {
	case Allocations:
		return units.Bytes(value)
	case Cost:
		return units.Dollars(value)
	default:
		return units.Duration(time.Duration(value))
	}
}

// number writes a value for other programs. Those that have no units get cost in dollars.
func (m Measure) number(value int64) json.Number {
	if m == Cost {
		return json.Number(units.ExactDollars(value))
	}
	return json.Number(strconv.FormatInt(value, 10))
}

// Source says what one profile covers.
type Source struct {
	Sandboxes  []string
	Start, End time.Time
	// Cards are the titles of the price cards in a graph of cost.
	Cards []string
	// Filters are the labels and values of what it was narrowed to.
	Filters [][2]string
	// Doubts are about the clocks that measured its CPU.
	Doubts guestclock.Doubts
	// Usage is the total as measured, before any normalizing.
	tree.Usage
}

// shown returns the tree at the detail that was asked for.
func (p *Profile) shown() *tree.Node {
	if p.Lines {
		return p.Root.Plain()
	}
	return p.Root.WithoutLines()
}

// under sums the weight of the frames that have a name.
func (p *Profile) under(name string) (sum tree.Weight) {
	for _, node := range p.Root.Walk() {
		if node.Frame == (window.Frame{Function: name}) {
			sum.Value, sum.Base.Value = sum.Value+node.Total.Value, sum.Base.Value+node.Total.Base.Value
		}
	}
	return sum
}
