package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

const fewestSpikes, leastSpike = 3, 16 * mebibyte

func nameOf(a *window.Activity) string {
	return fmt.Sprintf("%s %q", a.Kind, screen.Clip(a.Name, 2*nameColumns))
}

// siteAdvice adds to advice where to look.
func (j *judge) siteAdvice(advice string) string {
	if len(j.GrowingSites) == 0 {
		hasPython := slices.ContainsFunc(j.Memory.Allocators, func(a Allocator) bool { return a.Name == "pymalloc" })
		return advice + when(hasPython, "; sandprof-agent trace, during the run, finds the lines that allocate it") + "."
	}
	site := j.GrowingSites[0]
	return fmt.Sprintf("%s. While traced, %s only ever grew, by %s; sandprof flamegraph --type alloc shows more.",
		advice, placeOf(site.Stack, site.Program), size(site.Bytes))
}

// placeOf names the innermost frame of a stack.
func placeOf(stack []Frame, otherwise string) string {
	if len(stack) == 0 {
		return programName(otherwise, "a process")
	}
	leaf := stack[len(stack)-1]
	where := screen.ClipStart(position(screen.ShortPaths([]string{leaf.File})[leaf.File], leaf.Line), placeColumns)
	return screen.Clip(leaf.Function, nameColumns) + when(where != "", " ("+where+")")
}

// spike names a call that sets the peak with memory that it gives back.
func (j *judge) spike() []Finding {
	var top *window.Activity
	var rise, next int64
	for _, a := range j.calls {
		if borrowed := a.Histograms.Rise.Quantile(1) - a.Histograms.Kept.Quantile(1); borrowed > rise {
			top, rise, next = a, borrowed, rise
		} else {
			next = max(next, borrowed)
		}
	}
	rss := j.Memory.RSS
	if top == nil || rss == nil || top.Calls < fewestSpikes || rise < max(leastSpike, 2*next, rss.PeakBytes/5) {
		return nil
	}
	summary := fmt.Sprintf("%s spikes by %s", nameOf(top), size(rise))
	return []Finding{{
		Kind: FindingSpike, Tool: top.Name, Summary: summary,
		Message: fmt.Sprintf("Memory spikes around %s: over %s it took up to %s that it did not keep, and RSS peaked at %s against a mean of %s. "+
			"Size the sandbox for it, or have it work in smaller pieces.", nameOf(top), count(top.Calls, "call"), size(rise), size(rss.PeakBytes), size(rss.MeanBytes)),
		Evidence: Evidence{Figure: "rss", Bytes: rise, Calls: top.Calls, FromBytes: rss.MeanBytes, ToBytes: rss.PeakBytes},
	}}
}

// growingSites sums what was traced over all runs and branches.
func (h *history) growingSites() (sites []Site) {
	const fewestRises, leastGain, maxSites = 2, 256 << 10, 10
	var all []window.Allocation
	for _, p := range h.windows {
		for _, a := range p.Allocations {
			// What a sampler saw allocated says nothing of what stays.
			if a.Sampled = 0; a.Gained+a.Lost > 0 {
				all = append(all, a)
			}
		}
		if len(all) > 64*window.MaxAllocations {
			all = first(window.SumAllocations(all), 32*window.MaxAllocations)
		}
	}
	for _, a := range window.SumAllocations(all) {
		isSite := len(a.Stack) > 0 && mayLeak(a.Stack[len(a.Stack)-1])
		// A list that grows gives up its old array, and a reading may catch a temporary.
		if isSite && a.Rises >= fewestRises && a.Lost <= a.Gained/50 && a.Gained >= leastGain && len(sites) < maxSites {
			sites = append(sites, Site{Program: a.Program, Bytes: a.Gained - a.Lost, Stack: framesOf(a.Stack)})
		}
	}
	return sites
}

// mayLeak is false of what loads Python's modules, which only ever grows in any program that is slow to start.
func mayLeak(leaf window.Frame) bool {
	return !window.IsBracketed(leaf.Function) && !strings.HasPrefix(leaf.File, "<frozen importlib.")
}

func framesOf(stack []window.Frame) (frames []Frame) {
	for _, frame := range stack {
		frames = append(frames, Frame(frame.Plain()))
	}
	return frames
}
