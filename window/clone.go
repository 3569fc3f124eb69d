package window

import (
	"maps"
	"slices"
)

// clone returns a copy of w that shares nothing with it, and has no stacks.
func (w *Window) clone() *Window {
	c := *w
	c.Stacks = nil
	c.Sandbox.Labels = maps.Clone(w.Sandbox.Labels)
	c.Totals.Dropped = maps.Clone(w.Totals.Dropped)
	c.Programs = maps.Clone(w.Programs)
	for _, gauge := range c.Memory.gauges() {
		*gauge = copyOf(*gauge)
	}
	c.Memory.Classes = copyOf(w.Memory.Classes)
	c.Memory.Allocators = slices.Clone(w.Memory.Allocators)
	for _, flow := range c.Transfers.flows() {
		*flow = copyOf(*flow)
	}
	for _, histogram := range c.Histograms.all() {
		*histogram = slices.Clone(*histogram)
	}
	c.Timeline = slices.Clone(w.Timeline)
	c.Marks.Activities, c.Marks.Spans = slices.Clone(w.Marks.Activities), slices.Clone(w.Marks.Spans)
	c.Marks.Calls = slices.Clone(w.Marks.Calls)
	for i := range c.Marks.Activities {
		a := &c.Marks.Activities[i]
		a.Course = slices.Clone(a.Course)
		for _, histogram := range a.Histograms.all() {
			*histogram = slices.Clone(*histogram)
		}
	}
	c.Allocations = slices.Clone(w.Allocations)
	for i, a := range c.Allocations {
		c.Allocations[i].Stack = slices.Clone(a.Stack)
	}
	c.OOMKills = slices.Clone(w.OOMKills)
	for i, kill := range c.OOMKills {
		c.OOMKills[i].Stack = slices.Clone(kill.Stack)
	}
	c.Exit, c.Host = copyOf(w.Exit), w.Host.clone()
	c.Agent.StackSources = maps.Clone(w.Agent.StackSources)
	c.Notes = slices.Clone(w.Notes)
	if c.Evicted = copyOf(w.Evicted); c.Evicted != nil {
		c.Evicted.Totals.Dropped = maps.Clone(w.Evicted.Totals.Dropped)
		c.Evicted.Files = slices.Clone(w.Evicted.Files)
	}
	return &c
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

// These list the fields of one kind, for code that treats them alike.

func (m *Memory) gauges() [8]**Gauge {
	return [...]**Gauge{&m.RSS, &m.PSS, &m.Heap, &m.Live, &m.Sandbox, &m.WorkingSet, &m.Cache, &m.Tmpfs}
}

func (t *Transfers) flows() [3]**Flow {
	return [...]**Flow{&t.Disk, &t.Calls, &t.Network}
}

func (h *CallHistograms) all() [4]*Histogram {
	return [...]*Histogram{&h.Wall, &h.CPU, &h.Rise, &h.Kept}
}

func (h *Histograms) all() [7]*Histogram {
	return [...]*Histogram{&h.CPUPerSecond, &h.RSSPerSecond, &h.SandboxPerSecond, &h.PeakPerSecond, &h.Lifetimes, &h.IdleGaps, &h.ToolCalls}
}
