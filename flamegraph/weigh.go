package flamegraph

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

func addCPU(builder *tree.Builder, streams []*window.Stream, chosen span, selection *Selection) {
	for _, stream := range streams {
		for _, w := range stream.Windows {
			if !w.Summed {
				addWindow(builder, w, chosen, selection)
			}
		}
		for _, sum := range stream.Sums {
			for stack, usage := range storedStacks(&window.Window{Stacks: sum}) {
				selection.add(builder, stack, usage)
			}
		}
		if !selection.filters() {
			addLost(builder, stream, chosen)
		}
	}
}

// addWindow adds a window's stacks, all scaled alike to the CPU that it used within chosen.
func addWindow(builder *tree.Builder, w *window.Window, chosen span, selection *Selection) {
	inside := cpuWithin(w, chosen)
	if inside == 0 {
		return
	}
	cpu := tree.NewScale(int64(inside), int64(w.CPU()))
	samples := tree.NewScale(int64(inside), int64(w.CPU()))
	for stack, usage := range balancedStacks(w) {
		selection.add(builder, stack, tree.Usage{Value: cpu.Next(usage.Value), Samples: samples.Next(usage.Samples)})
	}
}

func (s *Selection) add(builder *tree.Builder, stack markedStack, usage tree.Usage) {
	if stack.frames[0].Function != window.CheckpointProgram && s.Admits(stack.marks) {
		builder.Add(stack.frames, tree.Weight{Usage: usage})
	}
}

// markedStack has at least its program's frame.
type markedStack struct {
	frames []window.Frame
	marks  []window.Mark
}

// balancedStacks yields stacks that sum, for each program, to its CPU in w.Programs.
// An agent writes them so, but a guest is not trusted to: too much is scaled
// down, and too little is made up with a bracketed frame.
func balancedStacks(w *window.Window) iter.Seq2[markedStack, tree.Usage] {
	return func(yield func(markedStack, tree.Usage) bool) {
		claimed := map[string]int64{}
		for stack, usage := range storedStacks(w) {
			claimed[stack.frames[0].Function] += usage.Value
		}
		scales := map[string]*tree.Scale{}
		for program, cpu := range claimed {
			scales[program] = tree.NewScale(min(cpu, int64(w.Programs[program].CPU)), cpu)
		}
		for stack, usage := range storedStacks(w) {
			usage.Value = scales[stack.frames[0].Function].Next(usage.Value)
			if !yield(stack, usage) {
				return
			}
		}
		for _, program := range slices.Sorted(maps.Keys(w.Programs)) {
			rest := int64(w.Programs[program].CPU) - claimed[program]
			if rest > 0 && !yield(markedStack{frames: []window.Frame{{Function: program}, {Function: window.FrameNotSampled}}}, tree.Usage{Value: rest}) {
				return
			}
		}
	}
}

func storedStacks(w *window.Window) iter.Seq2[markedStack, tree.Usage] {
	return func(yield func(markedStack, tree.Usage) bool) {
		if w.Stacks == nil {
			return
		}
		var stack markedStack
		for _, sample := range w.Stacks.Sample {
			if !window.Ran(sample) {
				continue
			}
			stack = markedStack{window.AppendFrames(stack.frames[:0], sample), window.AppendMarks(stack.marks[:0], sample)}
			usage := tree.Usage{Value: sample.Value[window.ValueCPU], Samples: sample.Value[window.ValueSamples]}
			if len(stack.frames) > 0 && !yield(stack, usage) {
				return
			}
		}
	}
}

// cpuWithin takes CPU to be even within each slice of the timeline, or of the window if it has none.
func cpuWithin(w *window.Window, chosen span) time.Duration {
	var inside, all time.Duration
	at := w.Start
	for _, slice := range w.Timeline {
		inside += chosen.share(slice.CPU, span{at, at.Add(slice.Wall)})
		all += slice.CPU
		at = at.Add(slice.Wall)
	}
	if all == 0 {
		return chosen.share(w.CPU(), span{w.Start, w.End()})
	}
	return proportion(w.CPU(), inside, all)
}

// addLost adds the part of a stream's lost CPU that was used within chosen.
func addLost(builder *tree.Builder, stream *window.Stream, chosen span) {
	for _, gap := range gaps(stream) {
		builder.Add([]window.Frame{{Function: window.LostProgram}}, tree.Weight{Usage: tree.Usage{Value: int64(chosen.share(gap.cpu, gap.span))}})
	}
}

// gap is a run of missing windows.
type gap struct {
	span
	cpu time.Duration
}

// gaps places all of a stream's lost CPU in time, where its running totals jump.
// What no jump explains, such as all that a ring evicted, is put at the stream's end.
func gaps(stream *window.Stream) []gap {
	var found []gap
	var seen window.Totals
	var end window.Instant
	left := stream.Lost.CPU
	for _, w := range stream.Windows {
		if cpu := min(w.Totals.CPU-w.CPU()-seen.CPU, left); cpu > 0 {
			wall := max(w.Totals.Wall-w.Wall-seen.Wall, 0)
			found = append(found, gap{span{max(w.Start.Add(-wall), 0), w.Start}, cpu})
			left -= cpu
		}
		seen, end = w.Totals, w.End()
	}
	if left > 0 {
		found = append(found, gap{span{end, end}, left})
	}
	return found
}

// proportion returns amount × part / whole without overflow.
func proportion(amount, part, whole time.Duration) time.Duration {
	return time.Duration(tree.NewScale(int64(part), int64(whole)).Next(int64(amount)))
}
