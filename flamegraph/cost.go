package flamegraph

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Pricer gives, for one sandbox's streams, the lines of its bill in billionths of a dollar, and the card's title. See report.Pricer.
type Pricer func(streams []*window.Stream) (lines map[string]int64, card string, err error)

// The lines of a bill that are not simply spread over time. Those that have no stacks become roots as they are.
const (
	lineWorkload = "workload"
	lineWarmPool = "[warm pool]"
	lineHeadroom = "[unused headroom]"
	// frameNoCPU has the workload's cost if it used no CPU at all.
	frameNoCPU = "[other]"
)

// addCost adds each sandbox's bill, and returns the cards that were used.
func addCost(builder *tree.Builder, streams, hosts []*window.Stream, chosen span, selection *Selection) (cards []string, err error) {
	if selection.Pricer == nil {
		return nil, errors.New("a graph of cost needs prices")
	}
	type sides struct{ guests, hosts, all []*window.Stream }
	sandboxes := map[string]sides{}
	for _, stream := range slices.Concat(streams, hosts) {
		own := sandboxes[stream.Sandbox.ID]
		if stream.FromHost() {
			own.hosts = append(own.hosts, stream)
		} else {
			own.guests = append(own.guests, stream)
		}
		if !stream.StandsIn {
			own.all = append(own.all, stream)
		}
		sandboxes[stream.Sandbox.ID] = own
	}
	var total float64
	for _, id := range slices.Sorted(maps.Keys(sandboxes)) {
		own := sandboxes[id]
		if len(own.all) == 0 || len(own.guests) == 0 {
			continue
		}
		lines, card, err := selection.Pricer(own.all)
		if err != nil && len(sandboxes) > 1 {
			return nil, fmt.Errorf("sandbox %q: %w", id, err)
		} else if err != nil {
			return nil, err
		}
		for _, amount := range lines {
			total += float64(amount)
		}
		if total >= maxTotal {
			return nil, errors.New("the windows claim billions of dollars; pick one sandbox")
		} else if err := addBill(builder, lines, own.guests, own.hosts, chosen, selection); err != nil {
			return nil, err
		}
		cards = append(cards, card)
	}
	slices.Sort(cards)
	return slices.Compact(cards), nil
}

func addBill(builder *tree.Builder, lines map[string]int64, guests, hosts []*window.Stream, chosen span, selection *Selection) error {
	var code tree.Builder
	addCPU(&code, guests, chosen, selection)
	waiting, executing := timeWithin(guests, chosen)
	if cpu := workloadCPU(guests); cpu > 0 {
		addScaled(builder, "", code.Tree(), lines[lineWorkload], cpu)
	} else if !selection.filters() {
		addRoot(builder, frameNoCPU, executing.of(lines[lineWorkload]))
	}

	var waits, allWaits tree.Builder
	if err := errors.Join(addWaits(&waits, guests, chosen, selection), addWaits(&allWaits, guests, chosen, &Selection{})); err != nil {
		return err
	}
	if all := allWaits.Tree().Total.Value; all > 0 {
		addScaled(builder, window.FrameWaiting, waits.Tree(), waiting.of(lines[window.FrameWaiting]), all)
	} else if !selection.filters() {
		addRoot(builder, window.FrameWaiting, waiting.of(lines[window.FrameWaiting]))
	}
	if selection.filters() {
		return nil
	}

	whole := fraction{waiting.part + executing.part, waiting.whole + executing.whole}
	for name, amount := range lines {
		var overhead tree.Builder
		switch name {
		case lineWorkload, window.FrameWaiting:
		case lineWarmPool:
			addRoot(builder, name, waiting.of(amount))
		case lineHeadroom:
			addRoot(builder, name, executing.of(amount))
		case window.OverheadProgram:
			addOverhead(&overhead, hosts, chosen)
			addScaled(builder, "", overhead.Tree(), amount, overheadCPU(hosts))
		default:
			addRoot(builder, name, whole.of(amount))
		}
	}
	return nil
}

// addScaled adds a tree, under a root if one is named, at so many dollars for so much of its own unit.
func addScaled(builder *tree.Builder, root string, from *tree.Node, dollars, per int64) {
	scale := tree.NewScale(dollars, max(per, from.Total.Value))
	var frames []window.Frame
	for stack, weight := range from.Stacks() {
		if root != "" {
			// A wait's last frame says what the root does.
			frames = append(append(frames[:0], window.Frame{Function: root}), stack[:len(stack)-1]...)
			stack = frames
		}
		builder.Add(stack, tree.Weight{Usage: tree.Usage{Value: scale.Next(weight.Value)}})
	}
}

func addRoot(builder *tree.Builder, name string, amount int64) {
	builder.Add([]window.Frame{{Function: name}}, tree.Weight{Usage: tree.Usage{Value: amount}})
}

func workloadCPU(streams []*window.Stream) (cpu int64) {
	for _, stream := range streams {
		cpu += int64(stream.Lost.CPU)
		for _, w := range stream.Windows {
			cpu += int64(w.CPU() - w.Programs[window.CheckpointProgram].CPU)
		}
	}
	return cpu
}

func overheadCPU(hosts []*window.Stream) (cpu int64) {
	for _, stream := range hosts {
		for _, w := range stream.Windows {
			if w.Host != nil {
				cpu += int64(w.Host.OverheadCPU())
			}
		}
	}
	return cpu
}

// fraction is the selected part of some time.
type fraction struct{ part, whole float64 }

func (f fraction) of(amount int64) int64 {
	if f.part >= f.whole {
		return amount
	}
	return int64(float64(amount) * f.part / f.whole)
}

func (f *fraction) add(amount time.Duration, during, chosen span) {
	f.part, f.whole = f.part+float64(chosen.share(amount, during)), f.whole+float64(amount)
}

func timeWithin(streams []*window.Stream, chosen span) (waiting, executing fraction) {
	for _, stream := range streams {
		for _, w := range stream.Windows {
			at := w.Start
			for _, slice := range w.Slices() {
				during, waited := span{at, at.Add(slice.Wall)}, min(slice.Idle+slice.BusyWait, slice.Wall)
				waiting.add(waited, during, chosen)
				executing.add(slice.Wall-waited, during, chosen)
				at = during.to
			}
		}
	}
	return waiting, executing
}
