package flamegraph

import (
	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// addOverhead adds the CPU of the sandboxes' machinery as a subtree of its own.
func addOverhead(builder *tree.Builder, hosts []*window.Stream, chosen span) {
	for _, stream := range hosts {
		for _, w := range stream.Windows {
			if w.Host == nil {
				continue
			}
			for name, part := range w.Host.Overhead {
				cpu := chosen.share(part.CPU, span{w.Start, w.End()})
				builder.Add([]window.Frame{{Function: window.OverheadProgram}, {Function: name}}, tree.Weight{Usage: tree.Usage{Value: int64(cpu)}})
			}
		}
	}
}
