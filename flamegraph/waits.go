package flamegraph

import (
	"errors"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// addWaits adds the time that threads were blocked, each wait under a leaf that tells it from CPU.
func addWaits(builder *tree.Builder, streams []*window.Stream, chosen span, selection *Selection) error {
	var claimed float64
	var stack markedStack
	add := func(stacks *profile.Profile, scale *tree.Scale) {
		for _, sample := range stacks.Sample {
			if sample.Value[window.ValueWait] == 0 || len(sample.Location) == 0 {
				continue
			}
			stack = markedStack{asWait(window.AppendFrames(stack.frames[:0], sample)), window.AppendMarks(stack.marks[:0], sample)}
			selection.add(builder, stack, tree.Usage{Value: scale.Next(sample.Value[window.ValueWait])})
		}
	}
	for _, stream := range streams {
		claimed += float64(stream.Lost.CPU)
		for _, sum := range stream.Sums {
			claimed += waitsOf(sum)
		}
		for _, w := range stream.Windows {
			claimed += float64(w.CPU()) + waitsOf(w.Stacks)
		}
	}
	if claimed >= maxTotal {
		return errors.New("the windows claim more than a century of waiting; pick one sandbox")
	}
	for _, stream := range streams {
		for _, sum := range stream.Sums {
			add(sum, tree.NewScale(1, 1))
		}
		for _, w := range stream.Windows {
			if waits := waitsOf(w.Stacks); waits > 0 {
				add(w.Stacks, tree.NewScale(int64(waitsWithin(w, waits, chosen)), int64(waits)))
			}
		}
	}
	return nil
}

func asWait(frames []window.Frame) []window.Frame {
	if leaf := (window.Frame{Function: window.FrameWaiting}); len(frames) == 1 || frames[len(frames)-1] != leaf {
		return append(frames, leaf)
	}
	return frames
}

func waitsOf(stacks *profile.Profile) (nanoseconds float64) {
	if stacks != nil {
		for _, sample := range stacks.Sample {
			nanoseconds += float64(sample.Value[window.ValueWait])
		}
	}
	return nanoseconds
}

// waitsWithin takes a window to have as many threads throughout, so that they wait when they do not run.
func waitsWithin(w *window.Window, waits float64, chosen span) float64 {
	const whole = 1 << 40
	part := chosen.share(whole, span{w.Start, w.End()})
	if part == whole {
		return waits
	}
	return min(max((waits+float64(w.CPU()))*float64(part)/whole-float64(cpuWithin(w, chosen)), 0), waits)
}
