package flamegraph

import (
	"errors"
	"iter"
	"slices"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/guestclock"
	"github.com/sandprof/sandprof/window"
)

// fleetFrames bounds a Fleet's tree. Beyond it, new calls count under their callers.
const fleetFrames = 200_000

// Fleet adds up the graphs of many sandboxes, one at a time. Its zero value is empty.
type Fleet struct {
	first   *Graph
	builder *tree.Builder
	source  render.Source
}

// Add takes a graph from Build or Summed.
func (f *Fleet) Add(g *Graph) error {
	if f.first == nil {
		f.first, f.source = g, g.profile.Source
		return nil
	}
	if g.Total() >= maxTotal-f.source.Value {
		return errors.New("the windows claim more than a century of time; pick one sandbox")
	}
	graphs := []*Graph{g}
	if f.builder == nil {
		f.builder, graphs = &tree.Builder{MostFrames: fleetFrames}, append(graphs, f.first)
	}
	for _, g := range graphs {
		for stack, weight := range g.profile.Root.Stacks() {
			f.builder.Add(stack, weight)
		}
	}
	s := &g.profile.Source
	f.source.Sandboxes, f.source.Value = append(f.source.Sandboxes, s.Sandboxes...), f.source.Value+s.Value
	f.source.Cards = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.source.Cards, s.Cards))))
	f.source.Doubts = guestclock.Doubts{} // as in Build, only a lone sandbox is judged
	if s.Start.Before(f.source.Start) {
		f.source.Start = s.Start
	}
	if s.End.After(f.source.End) {
		f.source.End = s.End
	}
	return nil
}

// Summed is the graph, of CPU or of wall time, of stacks that were selected and added up elsewhere. Their values are a window's, and they
// come heaviest first. It has no timeline.
func Summed(stacks iter.Seq2[[]window.Frame, [3]int64], selection Selection, sandboxes []string, start, end window.Instant) *Graph {
	builder, measure := tree.Builder{MostFrames: fleetFrames}, render.CPU
	if selection.Type == Wall {
		measure = render.Wall
	}
	for frames, values := range stacks {
		if frames[0].Function == window.CheckpointProgram {
			continue
		}
		builder.Add(frames, tree.Weight{Usage: tree.Usage{Value: values[window.ValueCPU], Samples: values[window.ValueSamples]}})
		if selection.Type == Wall {
			builder.Add(asWait(frames), tree.Weight{Usage: tree.Usage{Value: values[window.ValueWait]}})
		}
	}
	root := builder.Tree()
	return &Graph{render.Profile{Root: root, Measure: measure, Source: render.Source{
		Filters: selection.describe(), Sandboxes: sandboxes, Start: start.Time(), End: end.Time(), Usage: root.Total.Usage,
	}}}
}

// Graph returns the sum, which is nil if nothing was added.
func (f *Fleet) Graph() *Graph {
	if f.builder == nil {
		return f.first
	}
	root := f.builder.Tree()
	slices.Sort(f.source.Sandboxes)
	f.source.Usage = root.Total.Usage
	return &Graph{render.Profile{Root: root, Measure: f.first.profile.Measure, Source: f.source}}
}
