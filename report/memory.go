package report

import (
	"math"

	"github.com/sandprof/sandprof/window"
)

const (
	mebibyte         = 1 << 20
	unknownAllocator = "unknown"
)

func (h *history) memory(c course) Memory {
	m := Memory{
		RSS:        h.gauge(func(m *window.Memory) *window.Gauge { return m.RSS }, &c.rss),
		PSS:        h.gauge(func(m *window.Memory) *window.Gauge { return m.PSS }, &c.pss),
		Heap:       h.gauge(func(m *window.Memory) *window.Gauge { return m.Heap }, &c.heap),
		Live:       h.gauge(func(m *window.Memory) *window.Gauge { return m.Live }, &c.live),
		Sandbox:    h.gauge(func(m *window.Memory) *window.Gauge { return m.Sandbox }, nil),
		WorkingSet: h.gauge(func(m *window.Memory) *window.Gauge { return m.WorkingSet }, nil),
		Cache:      h.gauge(func(m *window.Memory) *window.Gauge { return m.Cache }, nil),
		Tmpfs:      h.gauge(func(m *window.Memory) *window.Gauge { return m.Tmpfs }, nil),
	}
	// A mean over part of the time could not be set beside the heap's.
	if m.Live != nil && h.latest(func(w *window.Window) bool { return w.Memory.Heap != nil && w.Memory.Live == nil }).Window != nil {
		m.Live.MeanBytes = 0
	}
	if m.RSS != nil {
		m.RSSPeakBytes = m.RSS.PeakBytes
	}
	if m.PSS != nil {
		m.PSSPeakBytes = m.PSS.PeakBytes
	}
	if m.Sandbox != nil {
		m.SandboxPeakBytes = m.Sandbox.PeakBytes
	}
	if m.Heap != nil {
		m.HeapHeldBytes = m.Heap.LastBytes
		// Both figures, and the allocators, must be from one reading.
		reading := &h.latest(func(w *window.Window) bool { return w.Memory.Heap != nil }).Memory
		if reading.Live != nil {
			m.HeapLiveBytes = reading.Live.Last
		}
		m.Allocators = allocatorsOf(reading)
	}
	if p := h.latest(func(w *window.Window) bool { return w.Memory.Limit > 0 }); p.Window != nil {
		m.LimitBytes = p.Memory.Limit
	}
	if p := h.latest(func(w *window.Window) bool { return w.Memory.Classes != nil }); p.Window != nil {
		c := p.Memory.Classes
		m.Classes = &Classes{c.Heap, c.Anonymous, c.File, c.Shared, c.Stack}
	}
	return m
}

func allocatorsOf(m *window.Memory) (allocators []Allocator) {
	for _, a := range m.Allocators {
		allocator := Allocator{Program: a.Program, Name: unknownAllocator, HeldBytes: a.Held}
		if a.Name != "" {
			allocator.Name, allocator.LiveBytes = a.Name, new(a.Live)
		}
		allocators = append(allocators, allocator)
	}
	return allocators
}

// gauge combines one figure. If concurrent streams add up in it, summed is the
// peak of their sum; if it is nil, they all describe the same thing.
func (h *history) gauge(pick func(*window.Memory) *window.Gauge, summed *peak) *Gauge {
	has := func(w *window.Window) bool { return pick(&w.Memory) != nil }
	latest := h.latest(has)
	if latest.Window == nil {
		return nil
	}
	var highest, highestAtSum *window.Gauge
	var byteSeconds float64
	covered := h.oneAtATime(has, func(p placed, share float64) {
		gauge := pick(&p.Memory)
		highest = higher(highest, gauge)
		if summed != nil {
			share = 1
			if p.start <= summed.at && summed.at < p.end() {
				highestAtSum = higher(highestAtSum, gauge)
			}
		}
		byteSeconds += share * float64(gauge.ByteSeconds)
	})

	g := &Gauge{Source: highest.Source, PeakBytes: highest.Peak, PeakProgram: highest.PeakProgram, LastBytes: pick(&latest.Memory).Last}
	// The branches of one run are copies of the sandbox, and each has its own memory.
	if highestAtSum != nil && summed.bytes > g.PeakBytes && len(h.runs) > 1 {
		g.PeakBytes, g.PeakProgram = summed.bytes, highestAtSum.PeakProgram
	}
	if covered > 0 {
		g.MeanBytes = int64(min(math.Round(byteSeconds/covered.Seconds()), float64(g.PeakBytes)))
	}
	return g
}

// higher prefers, of two equal peaks, the one whose program is known.
func higher(a, b *window.Gauge) *window.Gauge {
	if a == nil || b.Peak > a.Peak || b.Peak == a.Peak && a.PeakProgram == "" {
		return b
	}
	return a
}
