// Package profiler puts the CPU that the tree has accounted for onto stacks.
// Samples only decide where CPU time goes; they never add to it, so a profile
// sums to the kernel's total at any rate.
package profiler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// A process that used CPU within restlessTime may well be running at the next sample.
const restlessTime = 50 * time.Millisecond

// target is the profiler's view of one program in one process.
type target struct {
	process *tree.Process
	program string
	// unplaced is CPU that has been charged and is on no stack yet.
	unplaced time.Duration
	// used is all the CPU charged, and attachAt its value at the next attempt to attach.
	used, attachAt time.Duration
	// fed is the part of unplaced that the feed has sampled.
	fed time.Duration
	// reader is from the runtime of that rank. Unless its method is Read, there are reports.
	reader  stacks.Reader
	rank    int
	method  stacks.Method
	reports *reports
	// refused has a bit for each runtime that will never take the process, and refusal the best one's reason.
	refused uint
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
	sources  Sources
	feed     feeder
	threads  Threads
	targets  map[*tree.Process]*target
	byPID    map[int]*target
	// reporting are the targets that have reports.
	reporting []*target
	readers   int

	// now is the run time of the look that moment describes.
	moment stacks.Moment
	now    time.Duration
	// used is all the tree's CPU, which last grew at active. A program last started at startedAt.
	used, active, startedAt time.Duration
	// readingUntil is a second after a process with a reader last ran.
	readingUntil time.Duration

	buffer []*window.Frame
	// steady holds the threads that Skim may read. It is empty unless they were all that ran.
	steady   []steadyThread
	restless bool

	scopes           Scopes
	checkpointsApart bool

	tally    *tally
	programs map[string]window.Program
	agent    window.Agent
	notes    []window.Note

	allocations stacks.Allocations
}

// Sources are what a profiler uses beside its runtimes. Each may be nil.
type Sources struct {
	Feed stacks.Feed
	// LastResort becomes the worst of the runtimes if there is no feed.
	LastResort stacks.Runtime
	// Epoch is the monotonic time at which the run started.
	Epoch  time.Duration
	OnHeap func(process *tree.Process, allocator string, held, live int64)
}

// New returns a profiler that tries the runtimes on each process, the best first.
func New(threads Threads, runtimes ...stacks.Runtime) *Profiler {
	return &Profiler{
		runtimes: runtimes, threads: threads, targets: map[*tree.Process]*target{}, byPID: map[int]*target{},
		scopes: unmarked{}, tally: newTally(), programs: map[string]window.Program{},
	}
}

// Use adds sources.
func (p *Profiler) Use(sources Sources) {
	if p.sources, p.feed.Feed = sources, sources.Feed; sources.Feed == nil && sources.LastResort != nil {
		p.runtimes = append(p.runtimes, sources.LastResort)
	}
}

// Begin precedes each look at the tree. It fills in the moment's times.
func (p *Profiler) Begin(now time.Duration, moment stacks.Moment) {
	p.now, p.moment = now, moment
	p.moment.Now, p.moment.Withdrawn = p.sources.Epoch+now, now < p.feed.notBefore
}

// Account takes in what a look at the tree found.
func (p *Profiler) Account(changes *tree.Changes) {
	p.steady = p.steady[:0]
	if changes.Restored {
		for _, t := range p.targets {
			p.detach(t) // its threads' clocks have started again
		}
		p.stopFeed()
	}
	for _, process := range changes.Started {
		if old := p.targets[process]; old != nil {
			old.counted = old.counted || old.transient
			p.retire(old)
		}
		p.targetOf(process)
		p.startedAt = p.now
	}
	for _, charge := range changes.Charges {
		if charge.Process != nil {
			p.charge(p.targetOf(charge.Process), charge.CPU)
		}
	}
	for _, process := range changes.Ended {
		if t := p.targets[process]; t != nil && t.reader == nil && t.used >= lastAttach {
			p.attach(t)
		}
	}
	p.takeHeld()
	for _, charge := range changes.Charges {
		if charge.Process == nil {
			p.placeEnded(charge, p.payLastSkims(charge, changes.Ended))
		}
	}
	for _, process := range changes.Ended {
		if !process.Helper {
			p.retire(p.targetOf(process))
		}
	}
	for _, exit := range changes.Unseen {
		p.update(exit.Program, func(program *window.Program) { program.Processes++ })
	}
	for _, t := range p.reporting {
		p.collect(t, false)
	}
	if changes.CPU > 0 {
		p.used, p.active = p.used+changes.CPU, p.now
	}
}

func (p *Profiler) charge(t *target, cpu time.Duration) {
	if t.unplaced, t.used = t.unplaced+cpu, t.used+cpu; t.reader == nil {
		p.feed.bare += cpu
	} else if t.method != stacks.Weighed {
		p.readingUntil = p.now + time.Second
	}
}

func (p *Profiler) targetOf(process *tree.Process) *target {
	t := p.targets[process]
	if t == nil {
		t = &target{process: process, program: process.Program, attachAt: firstAttach, transient: process.Forked || process.RSS == 0}
		p.targets[process], p.byPID[process.PID] = t, t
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
		if t.used >= t.attachAt {
			p.attach(t)
		}
		before := len(p.steady)
		if t.reader != nil && t.method != stacks.Weighed {
			p.sampleThreads(t, now)
		}
		p.restless = p.restless || len(p.steady) == before && (process.Running || now-process.Active < restlessTime)
	}
	if p.restless {
		p.steady = p.steady[:0]
	}
}

func (p *Profiler) retire(t *target) {
	if p.count(t); t.reports != nil {
		p.settleThreads(t) // so that the last stacks find their marks
		p.collect(t, true)
	}
	p.detach(t)
	if delete(p.targets, t.process); p.byPID[t.process.PID] == t {
		delete(p.byPID, t.process.PID)
	}
}

func (p *Profiler) count(t *target) {
	if !t.counted {
		t.counted = true
		p.update(t.program, func(program *window.Program) { program.Processes++ })
	}
}

// settle places all of a target's CPU that is waiting for a sample.
func (p *Profiler) settle(t *target) {
	if p.settleThreads(t); t.reports != nil {
		t.reports.settle()
	}
	if t.fed = 0; t.refusal != nil && (t.unplaced > 0 || t.enrolled != "") {
		p.note(window.Note{Topic: window.TopicStacks, Program: t.program, Reason: t.refusal.Error()})
	}
	if t.unplaced == 0 {
		return
	}
	if share := p.shareOf(p.admitted(t.program), t.process, 0); t.reader != nil {
		p.place(t, p.tally.bracketed(share, window.FrameNotSampled), t.unplaced)
	} else {
		p.placeBare(share, p.whyNoStack(share.Program), t.unplaced)
		t.unplaced = 0
	}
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
	if p.agent.StackSources[program] == "" || p.feed.pools[program] != nil && p.feed.pools[program].sampled.total.samples > 0 {
		p.feed.bare += cpu
	}
	p.placeBare(p.shareOf(program, charge.Origin, 0), p.whyNoStack(program), cpu)
}

// whyNoStack returns the frame for CPU that no sample caught, which a bracketed program does not need.
func (p *Profiler) whyNoStack(program string) string {
	switch {
	case window.IsBracketed(program):
		return ""
	case p.agent.StackSources[program] != "" || p.feed.running:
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
	if len(p.notes) < window.MaxNotes && !slices.Contains(p.notes, note) {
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
