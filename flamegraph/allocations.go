package flamegraph

import (
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// addAllocations adds what each site gained and did not lose again within chosen.
func addAllocations(builder *tree.Builder, streams []*window.Stream, chosen span) {
	var all []window.Allocation
	for _, stream := range streams {
		for _, w := range stream.Windows {
			within := func(bytes int64) int64 { return int64(chosen.share(time.Duration(bytes), span{w.Start, w.End()})) }
			for _, a := range w.Allocations {
				a.Gained, a.Lost = within(a.Gained), within(a.Lost)
				all = append(all, a)
			}
		}
	}
	left := int64(maxTotal)
	for _, a := range window.SumAllocations(all) {
		if held := min(a.Gained-a.Lost, left); held > 0 {
			builder.Add(append([]window.Frame{{Function: a.Program}}, a.Stack...), tree.Weight{Usage: tree.Usage{Value: held}})
			left -= held
		}
	}
}
