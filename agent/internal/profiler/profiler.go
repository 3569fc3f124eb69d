// Package profiler puts the CPU that the tree has accounted for onto stacks.
// Samples only decide where CPU time goes; they never add to it, so a profile
// sums to the kernel's total at any rate.
package profiler

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// A process that used CPU within restlessTime may well be running at the next sample.
const restlessTime = 50 * time.Millisecond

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
