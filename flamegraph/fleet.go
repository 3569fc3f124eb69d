package flamegraph

import (
	"errors"
	"slices"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
)

// fleetFrames bounds a Fleet's tree. Beyond it, new calls count under their callers.
const fleetFrames = 200_000

// Fleet adds up the graphs of many sandboxes, one at a time. Its zero value is empty.
type Fleet struct {
	first   *Graph
	builder *tree.Builder
	source  render.Source
}

// Add takes a graph from Build.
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
	if s.Start.Before(f.source.Start) {
		f.source.Start = s.Start
	}
	if s.End.After(f.source.End) {
		f.source.End = s.End
	}
	return nil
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
