package window

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Merge returns the block made of two consecutive windows of one stream, and
// changes neither. Sums are conserved, and peaks keep their programs.
//
// The block must begin at a break or at the start of its aligned range. For any
// two blocks to be nested or apart, the caller should also let it end only at
// the end of that range, before a break, or with the stream.
func Merge(earlier, later *Window) (*Window, error) {
	if err := checkConsecutive(earlier, later); err != nil {
		return nil, fmt.Errorf("merge windows %d and %d: %w", earlier.Seq, later.Seq, err)
	}
	block := combine(earlier, later, mergedStacks)
	if block.Seq%(1<<block.Level) != 0 && !block.AfterBreak {
		return nil, fmt.Errorf("merge windows %d to %d: not an aligned block", block.Seq, block.NextSeq()-1)
	}
	return block, nil
}

func checkConsecutive(earlier, later *Window) error {
	switch {
	case earlier.Stream != later.Stream || earlier.Sandbox.ID != later.Sandbox.ID:
		return errors.New("they belong to different streams")
	case earlier.Evicted != nil || later.Evicted != nil:
		return errors.New("one is a ledger")
	case earlier.NextSeq() != later.Seq || earlier.Last:
		return errors.New("they are not consecutive")
	case earlier.LastID() != later.Parent:
		return errors.New("they are on different branches")
	case later.AfterBreak:
		return errors.New("there is a break between them")
	}
	return nil
}

// Fold returns the sum of total, which is nil at first, and the next window of
// its stream, with about maxStacks stacks at most. Unlike Merge it goes across
// breaks, whose time it adds to Paused and Unobserved: the result is for a
// summary, not for storing. It takes over total, and neither keeps nor changes next.
func Fold(total, next *Window, maxStacks int) *Window {
	limits := mergedStacks
	limits.stacks = min(maxStacks, limits.stacks)
	if total != nil {
		if next.Stacks != nil {
			return combine(total, next, limits)
		}
		// An idle window should not cost a pass over the stacks.
		stacks := total.Stacks
		total.Stacks = nil
		sum := combine(total, next, limits)
		sum.Stacks = stacks
		return sum
	}
	first := Thin(next, maxStacks)
	first.Seq, first.Parent = 0, ID{}
	first.Level = first.leastLevel()
	return first
}

// Thin returns a block that stands for w alone, with about maxStacks stacks at
// most. Each program keeps one stack whatever the bound.
func Thin(w *Window, maxStacks int) *Window {
	limits := mergedStacks
	limits.stacks = min(maxStacks, limits.stacks)
	block := w.clone()
	block.ID, block.Merged, block.Tip = ID{}, w.Originals(), w.LastID()
	block.Marks.Calls = nil
	block.Stacks = foldStacks(limits, new(cleaner).window(block), w.Stacks)
	return block
}

// combine adds two windows, whatever their links say.
func combine(earlier, later *Window, limits stackLimits) *Window {
	sum, next := earlier.clone(), later.clone()
	sum.ID = ID{}
	sum.Sandbox = next.Sandbox
	sum.Merged = earlier.Originals() + later.Originals()
	sum.Level = sum.leastLevel()
	sum.Tip, sum.Last, sum.Totals = later.LastID(), next.Last, next.Totals

	sum.Timeline = slices.Concat(earlier.Slices(), later.Slices())
	sum.Marks.add(&next.Marks, sum.Wall)
	sum.Wall = plus(sum.Wall, next.Wall)
	sum.Idle = plus(sum.Idle, next.Idle)
	sum.Paused = plus(sum.Paused, next.Paused)
	sum.Unobserved = plus(sum.Unobserved, next.Unobserved)

	if sum.Programs == nil {
		sum.Programs = map[string]Program{}
	}
	for name, program := range next.Programs {
		sum.Programs[name] = sum.Programs[name].plus(program)
	}
	sum.Memory.add(&next.Memory)
	sum.Transfers.add(&next.Transfers)
	for i, histogram := range sum.Histograms.all() {
		histogram.Add(*next.Histograms.all()[i])
	}
	sum.Waiting.RSSByteSeconds = plus(sum.Waiting.RSSByteSeconds, next.Waiting.RSSByteSeconds)
	sum.Waiting.SandboxByteSeconds = plus(sum.Waiting.SandboxByteSeconds, next.Waiting.SandboxByteSeconds)
	sum.Allocations = append(sum.Allocations, next.Allocations...)
	sum.OOMKills = append(sum.OOMKills, next.OOMKills...)
	sum.Exit = cmp.Or(next.Exit, sum.Exit)
	sum.Agent.add(&next.Agent)
	sum.Host, sum.Foreign = sum.Host.plus(next.Host), cmp.Or(next.Foreign, sum.Foreign)
	for _, note := range next.Notes {
		if !slices.Contains(sum.Notes, note) {
			sum.Notes = append(sum.Notes, note)
		}
	}

	sum.Stacks = foldStacks(limits, new(cleaner).window(sum), earlier.Stacks, later.Stacks)
	return sum
}

func (p Program) plus(other Program) Program {
	return Program{
		CPU:       plus(p.CPU, other.CPU),
		Processes: plus(p.Processes, other.Processes),
		PeakRSS:   max(p.PeakRSS, other.PeakRSS),
	}
}

// plus may take over the parts of both, as may the three methods after it.
func (g *Gauge) plus(next *Gauge) *Gauge {
	if g == nil || next == nil {
		return cmp.Or(g, next)
	}
	if next.Peak > g.Peak || next.Peak == g.Peak && g.PeakProgram == "" {
		g.Peak, g.PeakProgram = next.Peak, next.PeakProgram
		g.Source = cmp.Or(next.Source, g.Source)
	}
	g.Last, g.ByteSeconds = next.Last, plus(g.ByteSeconds, next.ByteSeconds)
	return g
}

func (m *Memory) add(later *Memory) {
	for i, field := range m.gauges() {
		*field = (*field).plus(*later.gauges()[i])
	}
	m.Classes = cmp.Or(later.Classes, m.Classes)
	if later.Allocators != nil {
		m.Allocators = later.Allocators
	}
	m.Limit, m.Machine = cmp.Or(later.Limit, m.Limit), cmp.Or(later.Machine, m.Machine)
}

func (t *Transfers) add(later *Transfers) {
	for i, field := range t.flows() {
		flow, next := *field, *later.flows()[i]
		if flow == nil || next == nil {
			*field = cmp.Or(flow, next)
			continue
		}
		flow.In, flow.Out = plus(flow.In, next.In), plus(flow.Out, next.Out)
	}
}

func (a *Agent) add(later *Agent) {
	a.CPU = plus(a.CPU, later.CPU)
	a.PeakAnonymous = max(a.PeakAnonymous, later.PeakAnonymous)
	a.PeakBuffers = max(a.PeakBuffers, later.PeakBuffers)
	a.Samples = plus(a.Samples, later.Samples)
	a.Torn = plus(a.Torn, later.Torn)
	a.Throttled = plus(a.Throttled, later.Throttled)
	if a.StackSources == nil {
		a.StackSources = later.StackSources
	} else {
		maps.Copy(a.StackSources, later.StackSources)
	}
}
