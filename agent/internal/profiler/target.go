package profiler

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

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

func (p *Profiler) targetOf(process *tree.Process) *target {
	t := p.targets[process]
	if t == nil {
		t = &target{process: process, program: process.Program, attachAt: firstAttach, transient: process.Forked || process.RSS == 0}
		p.targets[process], p.byPID[process.PID] = t, t
	}
	return t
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
