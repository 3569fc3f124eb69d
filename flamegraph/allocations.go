package flamegraph

import (
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// addAllocations adds what each site gained and did not lose again within chosen, and what it was sampled to allocate.
func addAllocations(builder *tree.Builder, streams []*window.Stream, chosen span) {
	var all []window.Allocation
	for _, stream := range streams {
		for _, w := range stream.Windows {
			within := func(bytes int64) int64 { return int64(chosen.share(time.Duration(bytes), span{w.Start, w.End()})) }
			for _, a := range w.Allocations {
				a.Gained, a.Lost, a.Sampled = within(a.Gained), within(a.Lost), within(a.Sampled)
				all = append(all, a)
			}
		}
	}
	left := int64(maxTotal)
	add := func(root, stack []window.Frame, bytes int64) {
		if bytes = min(bytes, left); bytes > 0 {
			builder.Add(append(root, stack...), tree.Weight{Usage: tree.Usage{Value: bytes}})
			left -= bytes
		}
	}
	for _, a := range window.SumAllocations(all) {
		add([]window.Frame{{Function: a.Program}}, a.Stack, a.Gained-a.Lost)
		add([]window.Frame{{Function: a.Program}, {Function: render.FrameSampled}}, a.Stack, a.Sampled)
	}
}
