package pyhook

import (
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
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

const notLoaded = "the hook is not loaded in it, so it was not traced; it needs CPython 3.8, PYTHONPATH as the agent set it, and none of -I, -E and -S"

// growthWatch follows the lowest RSS in each period, which spikes do not move.
type growthWatch struct {
	periodEnds, notBefore time.Duration
	dueAt                 time.Duration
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
		g.due, g.dueAt, g.gained, g.rises = true, h.now, 0, 0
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
	h.allocations.Add(a, stack)
}

func (h *Hooks) traced(p *hooked, unsafe bool) {
	p.tracing = false
	if unsafe {
		p.growth.bursts = maxBursts
		h.note(p, unsafeToStop)
	}
	if slices.Contains(h.processes, p) {
		h.order(p)
	}
}

func (h *Hooks) note(p *hooked, reason string) {
	if note := (window.Note{Topic: window.TopicAllocations, Program: p.Program, Reason: reason}); !slices.Contains(h.notes, note) {
		h.notes = append(h.notes, note)
	}
}

// watchUnhooked notes the Python processes that would be traced if they had the hook.
func (h *Hooks) watchUnhooked(changes *tree.Changes) {
	const helloTime, most = time.Second, 64
	h.without = slices.DeleteFunc(h.without, func(p *hooked) bool {
		if h.find(p.PID) != nil || slices.Contains(changes.Ended, p.Process) || slices.Contains(changes.Started, p.Process) {
			return true
		}
		h.watchGrowth(p)
		missed := (p.growth.due || h.now < h.traceUntil) && h.now-p.Born > helloTime
		if missed {
			h.note(p, notLoaded)
		}
		return missed
	})
	for _, p := range changes.Started {
		if h.config.Installed && strings.HasPrefix(p.Program, "python") && len(h.without) < most {
			h.without = append(h.without, &hooked{Process: p})
		}
	}
}

// Drain implements monitor.Source.
func (h *Hooks) Drain(w *window.Window) {
	h.allocations.Drain(w)
	w.Notes, h.notes = append(w.Notes, h.notes...), nil
}
