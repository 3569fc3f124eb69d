package flamegraph

import (
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// frameLost is the root frame for CPU that running totals prove but no window holds.
const frameLost = "[lost windows]"

// addWindow adds a window's stacks, all scaled alike to the CPU that it used within chosen.
func addWindow(builder *tree.Builder, w *window.Window, chosen span) {
	inside := cpuWithin(w, chosen)
	if inside == 0 || w.Stacks == nil {
		return
	}
	cpu := tree.NewScale(int64(inside), int64(w.CPU()))
	samples := tree.NewScale(int64(inside), int64(w.CPU()))
	var stack []window.Frame
	for _, sample := range w.Stacks.Sample {
		stack = window.AppendFrames(stack[:0], sample)
		builder.Add(stack, tree.Weight{Usage: tree.Usage{
			CPU:     cpu.Next(sample.Value[window.ValueCPU]),
			Samples: samples.Next(sample.Value[window.ValueSamples]),
		}})
	}
}

// cpuWithin takes CPU to be even within each slice of the timeline, or of the window if it has none.
func cpuWithin(w *window.Window, chosen span) time.Duration {
	if len(w.Timeline) == 0 {
		return chosen.share(w.CPU(), span{w.Start, w.End()})
	}
	var inside time.Duration
	at := w.Start
	for _, slice := range w.Timeline {
		inside += chosen.share(slice.CPU, span{at, at.Add(slice.Wall)})
		at = at.Add(slice.Wall)
	}
	return inside
}

// addLost adds the part of a stream's lost CPU that was used within chosen.
func addLost(builder *tree.Builder, stream *window.Stream, chosen span) {
	var inside, all time.Duration
	for _, gap := range gaps(stream) {
		inside += chosen.share(gap.cpu, gap.span)
		all += gap.cpu
	}
	lost := stream.Lost.CPU
	if all > 0 {
		lost = proportion(lost, inside, all)
	}
	builder.Add([]window.Frame{{Function: frameLost}}, tree.Weight{Usage: tree.Usage{CPU: int64(lost)}})
}

// gap is a run of missing windows.
type gap struct {
	span
	cpu time.Duration
}

func gaps(stream *window.Stream) []gap {
	var found []gap
	var seen window.Totals
	for _, w := range stream.Windows {
		cpu, wall := w.Totals.CPU-w.CPU()-seen.CPU, w.Totals.Wall-w.Wall-seen.Wall
		if cpu > 0 && stream.Lost.CPU > 0 {
			found = append(found, gap{span{w.Start.Add(-max(wall, 0)), w.Start}, cpu})
		}
		seen = w.Totals
	}
	return found
}

// proportion returns amount × part / whole without overflow.
func proportion(amount, part, whole time.Duration) time.Duration {
	return time.Duration(tree.NewScale(int64(part), int64(whole)).Next(int64(amount)))
}
