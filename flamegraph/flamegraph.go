// Package flamegraph gathers windows' stacks into one call tree, compares two
// such trees, and writes either for people and for other tools.
//
// The root frame of every stack is its program. Values are CPU nanoseconds, and
// sum to all the CPU that the streams accounted for, in lost windows too.
package flamegraph

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Graph is a call tree weighted by CPU time, or a diff of two.
type Graph struct {
	profile render.Profile
}

// Selection narrows a graph to a stretch of time. Its zero value selects everything.
type Selection struct {
	From, To Bound
}

// Build returns the graph of the selected part of streams, as window.Resolve gives them.
func Build(streams []*window.Stream, selection Selection) (*Graph, error) {
	recorded, err := extent(streams)
	if err != nil {
		return nil, err
	}
	chosen, err := recorded.narrow(selection.From, selection.To)
	if err != nil {
		return nil, err
	}

	var builder tree.Builder
	for _, stream := range streams {
		for _, w := range stream.Windows {
			addWindow(&builder, w, chosen)
		}
		addLost(&builder, stream, chosen)
	}
	root := builder.Tree()
	return &Graph{render.Profile{Root: root, Source: render.Source{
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
	if normalize && (base.CPU() == 0 || current.CPU() == 0) {
		return nil, errors.New("cannot normalize: one side of the diff used no CPU")
	}
	return &Graph{render.Profile{
		Root:       tree.Diff(base.profile.Root, current.profile.Root, normalize),
		Source:     current.profile.Source,
		Base:       &base.profile.Source,
		Normalized: normalize,
	}}, nil
}

// CPU is the graph's total, and for a diff the current side's.
func (g *Graph) CPU() time.Duration { return time.Duration(g.profile.Source.CPU) }

// sandboxIDs returns the distinct ids, sorted.
func sandboxIDs(streams []*window.Stream) []string {
	ids := make([]string, len(streams))
	for i, stream := range streams {
		ids[i] = stream.Sandbox.ID
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// maxCPU, 146 years, leaves room to add the two sides of a diff.
const maxCPU = math.MaxInt64 / 2

// extent returns the time that streams cover, and refuses those whose sums would overflow.
func extent(streams []*window.Stream) (span, error) {
	all := span{from: math.MaxInt64, to: math.MinInt64}
	var cpu float64
	for _, stream := range streams {
		cpu += float64(stream.Lost.CPU)
		for _, w := range stream.Windows {
			cpu += float64(w.CPU())
			all = span{min(all.from, w.Start), max(all.to, w.End())}
		}
		for _, gap := range gaps(stream) {
			all.from = min(all.from, gap.from)
		}
	}
	switch {
	case all.from > all.to:
		return all, errors.New("no windows to draw")
	case cpu >= maxCPU:
		return all, errors.New("the windows claim more than a century of CPU; pick one sandbox")
	}
	return all, nil
}
