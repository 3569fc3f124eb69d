package window

import (
	"cmp"
	"maps"
	"time"
)

// OverheadProgram is the root under which a flame graph shows Host.Overhead, and
// UnprofiledProgram the guest's CPU that the host measured and no agent did.
const (
	OverheadProgram   = "[sandbox overhead]"
	UnprofiledProgram = "[guest, not profiled]"
)

// SourceHost is the Host.Source of a collector's own probes.
const SourceHost = "host"

// LevelMemoryLimit is the sandbox's limit among Host.Levels.
const LevelMemoryLimit = "memory_limit_bytes"

// These Host.Levels also tell a sandbox's size.
const (
	LevelRAM       = "ram_bytes"
	LevelDiskLimit = "disk_limit_bytes"
)

// CountUnmeasured is the time, among Host.Counts, for which a provider gave no CPU.
const CountUnmeasured = "unmeasured_nanoseconds"

const maxParts, maxHostFigures = 16, 64

// Host is what was measured from outside a sandbox. The windows that have one form
// streams of their own, and hold none of a guest's figures.
type Host struct {
	// Source is SourceHost, or the provider that was asked.
	Source string `json:"source"`
	// Started is when the sandbox was started, if that is known.
	Started Instant `json:"started,omitempty"`
	// Guest is what ran inside the sandbox, and Overhead the machinery around it, by name.
	Guest    Part            `json:"guest,omitzero"`
	Overhead map[string]Part `json:"overhead,omitempty"`
	// Counts are what happened in the window, and Levels the last readings. A name ends in its unit, unless it counts events.
	Counts map[string]int64 `json:"counts,omitempty"`
	Levels map[string]int64 `json:"levels,omitempty"`
	// Running has the counters as they stood at the window's end, from which a restarted collector goes on.
	Running map[string]int64 `json:"running,omitempty"`
}

// Part is what one part of a sandbox used. Memory is nil where it is unknown.
type Part struct {
	CPU    time.Duration `json:"cpu,omitempty"`
	Memory *Gauge        `json:"memory,omitempty"`
}

// OverheadCPU sums that of all the machinery.
func (h *Host) OverheadCPU() (total time.Duration) {
	for _, part := range h.Overhead {
		total = plus(total, part.CPU)
	}
	return total
}

// FromHost reports whether the stream was measured from outside its sandbox.
func (s *Stream) FromHost() bool { return s.Windows[0].Host != nil }

func (h *Host) clone() *Host {
	if h == nil {
		return nil
	}
	c := *h
	c.Guest.Memory, c.Overhead = copyOf(h.Guest.Memory), maps.Clone(h.Overhead)
	for name, part := range c.Overhead {
		c.Overhead[name] = Part{part.CPU, copyOf(part.Memory)}
	}
	c.Counts, c.Levels, c.Running = maps.Clone(h.Counts), maps.Clone(h.Levels), maps.Clone(h.Running)
	return &c
}

// plus may take over the parts of both.
func (h *Host) plus(later *Host) *Host {
	if h == nil || later == nil {
		return cmp.Or(h, later)
	}
	later.Guest = h.Guest.plus(later.Guest)
	later.Overhead = joinMaps(h.Overhead, later.Overhead, Part.plus)
	later.Counts = joinMaps(h.Counts, later.Counts, plus)
	later.Levels = joinMaps(h.Levels, later.Levels, func(_, last int64) int64 { return last })
	return later
}

func (p Part) plus(later Part) Part { return Part{plus(p.CPU, later.CPU), p.Memory.plus(later.Memory)} }

func joinMaps[V any](sum, later map[string]V, join func(a, b V) V) map[string]V {
	if sum == nil {
		return later
	}
	for name, value := range later {
		sum[name] = join(sum[name], value)
	}
	return sum
}

func (c *cleaner) host(h *Host) {
	c.text("a host's source", &h.Source, maxWordBytes)
	within(c, "a sandbox's start", &h.Started, maxValue)
	cpuLeft := time.Duration(maxValue)
	part := func(p Part) Part {
		spend(c, "a part's CPU", &p.CPU, &cpuLeft)
		c.gauge(p.Memory)
		return p
	}
	h.Guest = part(h.Guest)
	h.Overhead = cleanMap(c, "parts of the overhead", h.Overhead, maxParts, part)
	for _, figures := range [...]*map[string]int64{&h.Counts, &h.Levels, &h.Running} {
		*figures = cleanMap(c, "host figures", *figures, maxHostFigures, func(value int64) int64 {
			c.figures("a host's figure", &value)
			return value
		})
	}
}
