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
	for _, flow := range c.Transfers.flows() {
		*flow = copyOf(*flow)
	}
	for _, histogram := range c.Histograms.all() {
		*histogram = slices.Clone(*histogram)
	}
	c.Timeline = slices.Clone(w.Timeline)
	c.OOMKills = slices.Clone(w.OOMKills)
	for i, kill := range c.OOMKills {
		c.OOMKills[i].Stack = slices.Clone(kill.Stack)
	}
	c.Exit = copyOf(w.Exit)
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

func (m *Memory) gauges() [7]**Gauge {
	return [...]**Gauge{&m.RSS, &m.PSS, &m.Heap, &m.Sandbox, &m.WorkingSet, &m.Cache, &m.Tmpfs}
}

func (t *Transfers) flows() [3]**Flow {
	return [...]**Flow{&t.Disk, &t.Calls, &t.Network}
}

func (h *Histograms) all() [6]*Histogram {
	return [...]*Histogram{&h.CPUPerSecond, &h.RSSPerSecond, &h.SandboxPerSecond, &h.Lifetimes, &h.IdleGaps, &h.ToolCalls}
}
