package profiler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

func (p *Profiler) add(program string, id nodeID, cpu time.Duration) {
	p.tally.nodes[id].cpu += cpu
	p.update(program, func(program *window.Program) { program.CPU += cpu })
}

// admitted gives a program its place in the window, and returns the name that it has there.
func (p *Profiler) admitted(name string) string {
	if _, known := p.programs[name]; !known {
		if len(p.programs) >= window.MaxPrograms-1 {
			return window.OtherPrograms
		}
		p.programs[name] = window.Program{}
	}
	return name
}

func (p *Profiler) update(name string, change func(*window.Program)) {
	name = p.admitted(name)
	program := p.programs[name]
	change(&program)
	p.programs[name] = program
}

func (p *Profiler) note(note window.Note) {
	if len(p.notes) < window.MaxNotes && !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// NotePeak records the most that one process of a program held.
func (p *Profiler) NotePeak(name string, rss int64) {
	p.update(name, func(program *window.Program) { program.PeakRSS = max(program.PeakRSS, rss) })
}

// Full reports whether the window should be closed to free memory.
func (p *Profiler) Full() bool { return p.tally.full() }

// Drain moves all that was gathered into w, and starts afresh.
func (p *Profiler) Drain(w *window.Window) {
	p.steady = p.steady[:0]
	// In a fixed order, so that clones of a snapshot write the same bytes.
	byPID := func(a, b *target) int { return cmp.Compare(a.process.PID, b.process.PID) }
	for _, t := range slices.SortedFunc(maps.Values(p.targets), byPID) {
		p.count(t)
		p.settle(t)
		t.enrolled = ""
	}
	p.noteFailure()
	p.fitPools()
	p.fitToShares()
	p.allocations.Drain(w)
	if len(p.programs) > 0 {
		w.Programs = p.programs
	}
	w.Stacks, w.Notes = p.tally.profile(), append(w.Notes, p.notes...)
	w.Agent.Samples, w.Agent.Torn, w.Agent.StackSources = p.agent.Samples, p.agent.Torn, p.agent.StackSources
	p.tally, p.programs, p.agent, p.notes = newTally(), map[string]window.Program{}, window.Agent{}, nil
}
