// Package flamegraph gathers windows' stacks into one call tree, compares two
// such trees, and writes either for people and for other tools.
//
// The root frame of every stack is its program. Values are CPU nanoseconds, and
// sum to all the CPU that the streams accounted for, in lost windows too, less
// window.CheckpointProgram, plus window.OverheadProgram. A wall-clock graph has waits in place
// of that overhead. In a graph of allocations values are bytes.
package flamegraph

import (
	"errors"
	"math"
	"slices"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Graph is a call tree weighted by time or by bytes, or a diff of two.
type Graph struct {
	profile render.Profile
}

// Build returns the graph of the selected part of streams, as window.Resolve gives them. Those of window.Gather
// will do if it has kept apart the stacks of the windows that are selected only in part.
func Build(all []*window.Stream, selection Selection) (*Graph, error) {
	streams, hosts := window.Sides(all)
	doubts := clockDoubts(streams, hosts)
	allHosts := hosts // they price the bill, whatever part of it is drawn
	if selection.Branch != "" {
		allHosts = nil
	}
	if selection.filters() || selection.Branch != "" {
		hosts = nil // a host does not know which call its work was for
	}
	err := selection.check(streams)
	if err == nil && selection.Branch != "" {
		streams, err = onBranch(streams, selection.Branch)
	}
	if err != nil {
		return nil, err
	}
	recorded, err := extent(slices.Concat(streams, hosts))
	if err != nil {
		return nil, err
	}
	chosen, err := recorded.narrow(selection.From, selection.To)
	if err != nil {
		return nil, err
	}

	var builder tree.Builder
	var cards []string
	measure := render.CPU
	switch selection.Type {
	case Alloc:
		measure = render.Allocations
		addAllocations(&builder, streams, chosen)
	case Wall:
		measure = render.Wall
		addCPU(&builder, streams, chosen, &selection)
		if err := addWaits(&builder, streams, chosen, &selection); err != nil {
			return nil, err
		}
	case Cost:
		measure = render.Cost
		if cards, err = addCost(&builder, streams, allHosts, chosen, &selection); err != nil {
			return nil, err
		}
	default:
		addCPU(&builder, streams, chosen, &selection)
		addOverhead(&builder, hosts, chosen)
	}
	root := builder.Tree()
	return &Graph{render.Profile{Root: root, Measure: measure, Timeline: timelineOf(streams, hosts, chosen, &selection), Source: render.Source{
		Filters:   selection.describe(),
		Cards:     cards,
		Doubts:    doubts,
		Sandboxes: sandboxIDs(streams),
		Start:     max(chosen.from, recorded.from).Time(),
		End:       min(chosen.to, recorded.to).Time(),
		Usage:     root.Total.Usage,
	}}}, nil
}

// Diff returns a graph of how current differs from base, both from Build. With
// normalize, base is scaled to current's total, so that shares are compared.
// A file that moved between generated folders is one file, with * for those folders.
func Diff(base, current *Graph, normalize bool) (*Graph, error) {
	if base.profile.Measure != current.profile.Measure {
		return nil, errors.New("cannot compare graphs of different types")
	}
	if normalize && (base.Total() == 0 || current.Total() == 0) {
		return nil, errors.New("cannot normalize: one side of the diff is empty")
	}
	return &Graph{render.Profile{
		Root:       tree.Diff(base.profile.Root, current.profile.Root, normalize),
		Measure:    current.profile.Measure,
		Source:     current.profile.Source,
		Base:       &base.profile.Source,
		Normalized: normalize,
	}}, nil
}

// Total is the graph's nanoseconds, bytes or billionths of a dollar, and for a diff the current side's.
func (g *Graph) Total() int64 { return g.profile.Source.Value }

// sandboxIDs returns the distinct ids, sorted.
func sandboxIDs(streams []*window.Stream) []string {
	ids := make([]string, len(streams))
	for i, stream := range streams {
		ids[i] = stream.Sandbox.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// maxTotal, 146 years of CPU, leaves room to add the two sides of a diff.
const maxTotal = math.MaxInt64 / 2

// extent returns the time that streams cover, and refuses those whose sums would overflow.
func extent(streams []*window.Stream) (span, error) {
	all := span{from: math.MaxInt64, to: math.MinInt64}
	var cpu float64
	for _, stream := range streams {
		cpu += float64(stream.Lost.CPU)
		for _, w := range stream.Windows {
			if cpu += float64(w.CPU()); w.Host != nil {
				cpu += float64(w.Host.OverheadCPU())
			}
			all = span{min(all.from, w.Start), max(all.to, w.End())}
		}
		for _, gap := range gaps(stream) {
			all.from = min(all.from, gap.from)
		}
	}
	switch {
	case all.from > all.to:
		return all, errors.New("no windows to draw")
	case cpu >= maxTotal:
		return all, errors.New("the windows claim more than a century of CPU; pick one sandbox")
	}
	return all, nil
}
