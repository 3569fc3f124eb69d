// Package profiler puts the CPU that the tree has accounted for onto stacks.
// Samples only decide where CPU time goes; they never add to it, so a profile
// sums to the kernel's total at any rate.
package profiler

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const (
	// A process is asked about once it has used firstAttach of CPU, and again
	// each time that has doubled, since a runtime may be loaded late.
	firstAttach, longestAttachGap = 2 * time.Millisecond, 2 * time.Second
	// maxReaders bounds the processes that are attached at once.
	maxReaders = 256
	// A process that used CPU within restlessTime may well be running at the next sample.
	restlessTime = 50 * time.Millisecond
)

// target is the profiler's view of one program in one process.
type target struct {
	process *tree.Process
	program string
	// unplaced is CPU that has been charged and is on no stack yet.
	unplaced time.Duration
	// used is all the CPU charged, and attachAt its value at the next attempt to attach.
	used, attachAt time.Duration
	reader         stacks.Reader
	// refusal is why the process will never have stacks.
	refusal error
	// counted means that a window's Program.Processes includes it.
	counted bool
	// transient means that it is not to be counted if it goes on to exec.
	transient bool
	// enrolled is the name of its stacks in the open window, once it has one.
	enrolled string
	threads  threadSet
	// lastStack is the last one read, innermost first.
	lastStack []*window.Frame
}

// Profiler holds the open window's CPU by program and by stack.
type Profiler struct {
	runtimes []stacks.Runtime
	threads  Threads
	targets  map[*tree.Process]*target
	readers  int
	buffer   []*window.Frame
	// steady holds the threads that Skim may read. It is empty unless they were all that ran.
	steady   []steadyThread
	restless bool

	scopes           Scopes
	checkpointsApart bool

	tally    *tally
	programs map[string]window.Program
	agent    window.Agent
	notes    []window.Note
}

// New returns a profiler that tries each of the runtimes on a process.
func New(threads Threads, runtimes ...stacks.Runtime) *Profiler {
	return &Profiler{
		runtimes: runtimes, threads: threads, targets: map[*tree.Process]*target{},
		scopes: unmarked{}, tally: newTally(), programs: map[string]window.Program{},
	}
}

// Account takes in what a look at the tree found.
func (p *Profiler) Account(changes *tree.Changes) {
	p.steady = p.steady[:0]
	if changes.Restored {
		for _, t := range p.targets {
			p.detach(t) // its threads' clocks have started again
		}
	}
	for _, process := range changes.Started {
		if old := p.targets[process]; old != nil {
			old.counted = old.counted || old.transient
			p.retire(old)
		}
		p.targetOf(process)
	}
	for _, charge := range changes.Charges {
		if charge.Process == nil {
			p.placeEnded(charge, p.payLastSkims(charge, changes.Ended))
			continue
		}
		t := p.targetOf(charge.Process)
		t.unplaced += charge.CPU
		t.used += charge.CPU
	}
	for _, process := range changes.Ended {
		if !process.Helper {
			p.retire(p.targetOf(process))
		}
	}
}

func (p *Profiler) targetOf(process *tree.Process) *target {
	t := p.targets[process]
	if t == nil {
		t = &target{process: process, program: process.Program, attachAt: firstAttach, transient: process.Forked || process.RSS == 0}
		p.targets[process] = t
	}
	return t
}

// Sample reads the stack of each thread that is running.
func (p *Profiler) Sample(now time.Duration, members []*tree.Process) {
	p.steady, p.restless = p.steady[:0], false
	for _, process := range members {
		if process.Helper || process.Zombie || now-process.Active >= coldAfter && !process.Running {
			continue
		}
		t := p.targetOf(process)
		if t.reader == nil && t.refusal == nil && t.used >= t.attachAt {
			p.attach(t)
		}
		before := len(p.steady)
		if t.reader != nil {
			p.sampleThreads(t, now)
		}
		p.restless = p.restless || len(p.steady) == before && (process.Running || now-process.Active < restlessTime)
	}
	if p.restless {
		p.steady = p.steady[:0]
	}
}

func (p *Profiler) attach(t *target) {
	t.attachAt = t.used + min(t.used, longestAttachGap)
	if p.readers >= maxReaders && !p.detachIdlest() {
		return
	}
	for _, runtime := range p.runtimes {
		reader, err := runtime.Attach(t.process.PID)
		switch {
		case err == nil:
			t.reader, t.process.Sampled = reader, true
			p.readers++
			return
		case errors.Is(err, stacks.ErrGone):
			return
		case !errors.Is(err, stacks.ErrOtherRuntime):
			t.refusal = err
			return
		}
	}
}

// Reconsider asks the runtimes again about a process that they have refused.
func (p *Profiler) Reconsider(process *tree.Process) {
	if t := p.targets[process]; t != nil && t.refusal != nil {
		t.refusal, t.attachAt = nil, 0
	}
}

func (p *Profiler) detachIdlest() bool {
	var idlest *target
	for _, t := range p.targets {
		if t.reader != nil && !t.process.Running && (idlest == nil || t.process.Active < idlest.process.Active) {
			idlest = t
		}
	}
	if idlest != nil {
		p.detach(idlest)
	}
	return idlest != nil
}

func (p *Profiler) detach(t *target) {
	p.settle(t)
	if t.reader != nil {
		t.reader.Close()
		p.readers--
	}
	t.threads.close()
	p.restless, t.enrolled = true, ""
	t.reader, t.process.Sampled, t.used, t.attachAt = nil, false, 0, firstAttach
}

func (p *Profiler) retire(t *target) {
	p.count(t)
	p.detach(t)
	delete(p.targets, t.process)
}

func (p *Profiler) count(t *target) {
	if !t.counted {
		t.counted = true
		p.update(t.program, func(program *window.Program) { program.Processes++ })
	}
}

// settle places all of a target's CPU that is waiting for a sample.
func (p *Profiler) settle(t *target) {
	p.settleThreads(t)
	if t.unplaced == 0 {
		return
	}
	reason := window.FrameNoStacks
	if t.reader != nil || p.agent.StackSources[t.program] != "" {
		reason = window.FrameNotSampled
	}
	if t.refusal != nil {
		p.note(window.Note{Topic: window.TopicStacks, Program: t.program, Reason: t.refusal.Error()})
	}
	p.place(t, p.tally.bracketed(p.shareOf(p.admitted(t.program), t.process, 0), reason), t.unplaced)
}

// place moves up to cpu of a target's unplaced time onto a stack.
func (p *Profiler) place(t *target, id nodeID, cpu time.Duration) time.Duration {
	cpu = min(cpu, t.unplaced)
	t.unplaced -= cpu
	p.add(t.program, id, cpu)
	return cpu
}

func (p *Profiler) placeEnded(charge tree.Charge, cpu time.Duration) {
	program := p.admitted(charge.Program)
	p.add(program, p.tally.bracketed(p.shareOf(program, charge.Origin, 0), p.whyNoStack(program)), cpu)
}

// whyNoStack returns the frame for CPU that no sample caught, which a bracketed program does not need.
func (p *Profiler) whyNoStack(program string) string {
	switch {
	case window.IsBracketed(program):
		return ""
	case p.agent.StackSources[program] != "":
		return window.FrameNotSampled
	}
	return window.FrameNoStacks
}

func (p *Profiler) shareOf(program string, process *tree.Process, thread int) marks.Share {
	return marks.Share{Program: program, Scope: p.scopes.ScopeOf(process, thread)}
}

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
	if !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}

// NotePeak records the most that one process of a program held.
func (p *Profiler) NotePeak(name string, rss int64) {
	p.update(name, func(program *window.Program) { program.PeakRSS = max(program.PeakRSS, rss) })
}

// LastStack returns the last stack read from a process, root first.
// Call it before Account is told that the process has ended.
func (p *Profiler) LastStack(process *tree.Process) []window.Frame {
	var stack []window.Frame
	if t := p.targets[process]; t != nil {
		for _, frame := range slices.Backward(t.lastStack) {
			stack = append(stack, *frame)
		}
	}
	return stack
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
	p.fitToShares()
	if len(p.programs) > 0 {
		w.Programs = p.programs
	}
	w.Stacks, w.Notes = p.tally.profile(), append(w.Notes, p.notes...)
	w.Agent.Samples, w.Agent.Torn, w.Agent.StackSources = p.agent.Samples, p.agent.Torn, p.agent.StackSources
	p.tally, p.programs, p.agent, p.notes = newTally(), map[string]window.Program{}, window.Agent{}, nil
}
