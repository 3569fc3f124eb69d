package profiler

import (
	"errors"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// maxUnpaid bounds a thread's samples between two readings of its clock that differ.
const maxUnpaid = 512

type steadyThread struct {
	target *target
	thread *thread
}

// Skim samples without a look at the tree, at half the cost. That works while
// the threads of the last Sample go on running their runtime's code, and their
// samples are paid by the next. It reports whether it took a sample.
func (p *Profiler) Skim() bool {
	for i, s := range p.steady {
		frames, err := s.target.reader.Stack(s.thread.id, p.buffer[:0])
		if err != nil || !s.target.reader.Executing(s.thread.id) || len(s.thread.unpaid) >= maxUnpaid {
			p.steady = p.steady[:0]
			return i > 0
		}
		p.record(s.target, s.thread, frames, nil)
	}
	return len(p.steady) > 0
}

// sampleThread reads the stack of a thread that the kernel says is running.
func (p *Profiler) sampleThread(t *target, th *thread) {
	if t.method == stacks.Sighted {
		_, _ = t.reader.Stack(th.id, p.buffer[:0])
		t.reports.credit(th)
		return
	}
	if len(th.unpaid) >= maxUnpaid && th.owed == 0 {
		return
	}
	frames, err := t.reader.Stack(th.id, p.buffer[:0])
	if errors.Is(err, stacks.ErrGone) {
		p.detach(t)
		return
	}
	if errors.Is(err, stacks.ErrPending) {
		p.restless = true
		return
	}
	if t.reader.Executing(th.id) {
		p.steady = append(p.steady, steadyThread{t, th})
	} else {
		p.restless = true
	}
	p.record(t, th, frames, err)
	p.pay(t, th)
}

func (p *Profiler) record(t *target, th *thread, frames []*window.Frame, err error) {
	share := p.shareOf(p.enrol(t), t.process, th.id)
	switch {
	case err != nil:
		th.last = p.tally.bracketed(share, window.FrameTorn)
		p.agent.Torn++
	case len(frames) == 0:
		th.last = p.tally.bracketed(share, window.FrameNative)
	default:
		th.last = p.tally.stack(share, frames)
		p.buffer, t.lastStack = t.lastStack, frames
	}
	p.countSamples(th.last, 1)
	th.unpaid = append(th.unpaid, th.last)
}

func (p *Profiler) countSamples(id nodeID, samples int) {
	p.tally.count(id, samples)
	p.agent.Samples += int64(samples)
}

// enrol returns the name that a target's stacks have in the open window, and notes their source.
func (p *Profiler) enrol(t *target) string {
	if t.enrolled == "" {
		t.enrolled = p.admitted(t.program)
		p.nameSource(t.enrolled, t.reader.Source())
	}
	return t.enrolled
}

func (p *Profiler) nameSource(program, source string) {
	if p.agent.StackSources == nil {
		p.agent.StackSources = map[string]string{}
	}
	p.agent.StackSources[program] = source
}

// pay shares what a thread is owed among its samples since it was last paid.
func (p *Profiler) pay(t *target, th *thread) {
	due := min(th.owed, t.unplaced)
	if due == 0 {
		return
	}
	th.owed -= due
	p.placeEvenly(t, th.unpaid, due)
	th.unpaid = th.unpaid[:0]
}

func (p *Profiler) placeEvenly(t *target, samples []nodeID, cpu time.Duration) {
	for i, id := range samples {
		cpu -= p.place(t, id, cpu/time.Duration(len(samples)-i))
	}
}

// payLastSkims gives CPU that was found after processes had ended to the samples
// taken since their clocks were last read. It returns what is left.
func (p *Profiler) payLastSkims(charge tree.Charge, ended []*tree.Process) time.Duration {
	if t := p.targets[charge.Origin]; t != nil && t.reports != nil && t.program == charge.Program {
		t.unplaced += charge.CPU
		return 0
	}
	var skimmed []*target
	samples := 0
	for _, process := range ended {
		if t := p.targets[process]; t != nil && t.program == charge.Program && (charge.Origin == nil || charge.Origin == process) && t.threads.unpaid() > 0 {
			skimmed, samples = append(skimmed, t), samples+t.threads.unpaid()
		}
	}
	left := charge.CPU
	for _, t := range skimmed {
		share := charge.CPU * time.Duration(t.threads.unpaid()) / time.Duration(samples)
		t.unplaced, left = t.unplaced+share, left-share
	}
	return left
}

func (p *Profiler) settleThreads(t *target) {
	if t.threads.all == nil {
		t.threads.only.id, t.threads.only.owed = t.process.PID, t.unplaced
	}
	t.threads.advance(t.unplaced)
	for _, th := range t.threads.all {
		p.settleThread(t, th)
	}
	p.settleThread(t, &t.threads.only)
	t.threads.heirs, t.threads.bequest = nil, 0
}

// settleThread gives what is still owed to the thread's last sample, if it has one.
func (p *Profiler) settleThread(t *target, th *thread) {
	if t.method == stacks.Sighted {
		t.reports.creditRest(th)
	}
	if len(th.unpaid) == 0 && th.last != 0 {
		th.unpaid = append(th.unpaid, th.last)
	}
	p.pay(t, th)
	th.owed, th.unpaid, th.last = 0, th.unpaid[:0], 0
}

// Waited adds time that a thread spent off the processor, under the marks now in force.
func (p *Profiler) Waited(process *tree.Process, tid int, frames []*window.Frame, wait time.Duration) {
	program := process.Program
	if t := p.targets[process]; t != nil {
		program = t.program
	}
	p.addWait(p.shareOf(p.admitted(program), process, tid), frames, wait)
}

func (p *Profiler) addWait(share marks.Share, frames []*window.Frame, wait time.Duration) {
	if wait > 0 {
		p.tally.nodes[p.tally.stackOr(share, frames, window.FrameWaiting)].wait += wait
	}
}
