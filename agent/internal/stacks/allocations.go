package stacks

import (
	"slices"

	"github.com/sandprof/sandprof/window"
)

// Allocations gathers the open window's allocation sites, in bounded memory.
type Allocations struct{ sites []window.Allocation }

// Add adds a site, whose stack is given innermost first.
func (all *Allocations) Add(site window.Allocation, frames []*window.Frame) {
	for _, frame := range slices.Backward(frames[:min(len(frames), window.MaxAllocationDepth)]) {
		site.Stack = append(site.Stack, *frame)
	}
	if all.sites = append(all.sites, site); len(all.sites) < 4*window.MaxAllocations {
		return
	}
	all.sites = window.SumAllocations(all.sites)
	for i := 2 * window.MaxAllocations; i < len(all.sites); i++ {
		all.sites[i].Stack = []window.Frame{{Function: window.FrameTruncated}}
	}
	all.sites = window.SumAllocations(all.sites)
}

// Drain moves the sites into w.
func (all *Allocations) Drain(w *window.Window) {
	w.Allocations, all.sites = window.SumAllocations(append(w.Allocations, all.sites...)), nil
}
