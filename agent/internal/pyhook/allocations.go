package pyhook

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// Growth is a floor of RSS that has risen in leastRises periods, by leastGrowth in all.
	shortestPeriod          = 2 * time.Second
	leastRises, leastGrowth = 4, 16 << 20
	// A burst ends after burstLength, or sooner: once it has found a site that grows, or the process has used 2 s of CPU.
	burstLength = 20 * time.Second
	// A process gets maxBursts, with a pause between them that doubles.
	maxBursts, firstPause = 3, time.Minute
)

const unsafeToStop = "its memory grows, but this Python may crash if tracing stops while threads run; " +
	"use 3.12.9, 3.13.2 or later, or take the risk with sandprof-agent trace"

// growthWatch follows the lowest RSS in each period, which spikes do not move.
type growthWatch struct {
	periodEnds, notBefore time.Duration
	floor, lastFloor      int64
	gained                int64
	rises, bursts         int
	due                   bool
}

func (h *Hooks) watchGrowth(p *hooked) {
	const noise = 64 << 10
	g := &p.growth
	if !h.config.Bursts || g.bursts == maxBursts {
		return
	}
	if g.floor = min(g.floor, p.RSS); h.now < g.periodEnds {
		return
	}
	// What tracing itself holds is no growth.
	switch rise := g.floor - g.lastFloor; {
	case g.lastFloor == 0 || p.tracing || rise < -g.gained/4-noise:
		g.gained, g.rises = 0, 0
	case rise > noise:
		g.gained, g.rises = g.gained+rise, g.rises+1
	default:
		g.gained += rise
	}
	g.lastFloor, g.floor, g.periodEnds = g.floor, p.RSS, h.now+max(shortestPeriod, (h.now-p.Born)/64)
	if g.rises >= leastRises && g.gained >= leastGrowth && h.now >= max(g.notBefore, h.burstFrom) && h.config.HasRoom() {
		g.due, g.gained, g.rises = true, 0, 0
		g.notBefore, g.bursts, h.burstFrom = h.now+firstPause<<g.bursts, g.bursts+1, h.now+burstLength
	}
}

func (h *Hooks) change(p *hooked, bytes int64, numbers string) {
	const mostBytes = 1 << 46
	stack := p.stack(numbers)
	if len(stack) == 0 || bytes == 0 || bytes > mostBytes || bytes < -mostBytes {
		return
	}
	a := window.Allocation{Program: p.Program, Gained: bytes, Rises: 1}
	if bytes < 0 {
		a = window.Allocation{Program: p.Program, Lost: -bytes, Falls: 1}
	}
	for _, frame := range slices.Backward(stack[:min(len(stack), window.MaxAllocationDepth)]) {
		a.Stack = append(a.Stack, *frame)
	}
	if h.allocations = append(h.allocations, a); len(h.allocations) < 4*window.MaxAllocations {
		return
	}
	h.allocations = window.SumAllocations(h.allocations)
	for i := 2 * window.MaxAllocations; i < len(h.allocations); i++ {
		h.allocations[i].Stack = []window.Frame{{Function: window.FrameTruncated}}
	}
	h.allocations = window.SumAllocations(h.allocations)
}

func (h *Hooks) traced(p *hooked, unsafe bool) {
	p.tracing = false
	note := window.Note{Topic: window.TopicAllocations, Program: p.Program, Reason: unsafeToStop}
	if unsafe && !slices.Contains(h.notes, note) {
		p.growth.bursts, h.notes = maxBursts, append(h.notes, note)
	}
	if slices.Contains(h.processes, p) {
		h.order(p)
	}
}

// Drain implements monitor.Source.
func (h *Hooks) Drain(w *window.Window) {
	w.Allocations, w.Notes = window.SumAllocations(h.allocations), append(w.Notes, h.notes...)
	h.allocations, h.notes = nil, nil
}
