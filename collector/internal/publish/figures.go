// Package publish sums new windows into figures for other systems: Prometheus's, by group, and OTLP's, by sandbox.
package publish

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

// The parts that CPU and memory are put down to. The first two are an agent's figures, and the others the host's.
const (
	partWorkload = "workload"
	partAgent    = "agent"
	partGuest    = "guest"
	partOverhead = "overhead"
)

// figures is what one window adds.
type figures struct {
	cpu    map[string]time.Duration
	memory map[string]int64
	kills  int64
}

// figuresOf is false for a window whose time may have been counted: a block, or another sender's.
func figuresOf(w *window.Window) (f figures, ok bool) {
	f.memory = map[string]int64{}
	level := func(part string, gauge *window.Gauge) {
		if gauge != nil {
			f.memory[part] += gauge.Last
		}
	}
	if h := w.Host; h != nil {
		f.cpu = map[string]time.Duration{partGuest: h.Guest.CPU, partOverhead: h.OverheadCPU()}
		level(partGuest, h.Guest.Memory)
		for _, part := range h.Overhead {
			level(partOverhead, part.Memory)
		}
	} else {
		f.cpu = map[string]time.Duration{partWorkload: w.CPU(), partAgent: w.Agent.CPU}
		level(partWorkload, w.Memory.RSS)
	}
	for _, kill := range w.OOMKills {
		f.kills += min(kill.Count, 1<<20)
	}
	return f, w.Merged == 0 && w.Foreign == ""
}
