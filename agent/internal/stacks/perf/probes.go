package perf

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/ebpf"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/window"
)

const (
	// eBPF is worth its loading once native code has used worthCPU, or worthExits processes have ended.
	worthCPU, worthExits = 300 * time.Millisecond, 50
	// A process is trusted once its frame pointers have been right so many times in a row. Go always keeps them.
	proofInGo, proofElsewhere = 2, 32
	// mostDoubts bounds how often the proof is doubled, for a process that has failed after being trusted.
	mostDoubts = 8
	// anyStackPointer stands for one that eBPF did not keep.
	anyStackPointer = 1 << 40
)

// probing is the use of eBPF.
type probing struct {
	// probes is nil until they are loaded.
	probes    *ebpf.Probes
	nativeCPU time.Duration
	exits     int
	// trusting is the processes that are trusted.
	trusting []*process
	chain    []uint64
	waiting
}

// trust is how far a process's frame pointers can be believed.
type trust struct {
	trusted        bool
	agreed, doubts int
	// replacedAt is the time of the exec that ends it.
	replacedAt time.Duration
	// unheard is its threads whose waits the kernel has yet to see, as of unheardAt by the agent's clock.
	unheard   map[int]bool
	unheardAt time.Duration
}

// loadProbes reports whether it has just loaded them.
func (f *Feed) loadProbes() bool {
	if f.NoEBPF || f.probes != nil || f.noProbes != nil || f.nativeCPU < worthCPU && f.exits < worthExits {
		return false
	}
	// Few sandboxes allow it and little is lost without it, so only doctor tells why not.
	if f.probes, f.noProbes = ebpf.Load(f.FS.Root()); f.noProbes != nil {
		return false
	}
	f.setPace()
	if f.noWaits = f.probes.Account(); f.noWaits != nil {
		f.note(window.TopicProcesses, "the CPU of short processes is estimated, and waits are sampled, since "+f.noWaits.Error()+"; eBPF needs a kernel with tracepoints for those")
	}
	return true
}

// judge compares the sample that was just unwound with what eBPF would have made of it.
func (f *Feed) judge(p *process, whole, inKernel bool) {
	if f.probes == nil {
		return
	}
	// In the kernel, as in a wait, eBPF has no registers to mend the chain with.
	chain := f.snapshot.Chain
	if !inKernel {
		chain = f.mend(p.space, chain, linkOf(&f.snapshot))
	}
	proof, agrees := proofElsewhere, slices.Equal(chain, f.pcs)
	if p.space.IsGo() {
		// Only a call into C can break the chain, and that cuts it short.
		proof, agrees = proofInGo, len(chain)+2 >= len(f.pcs)
	} else if !whole {
		return
	}
	switch {
	case !agrees && p.trusted:
		f.endTrust(p)
		p.agreed, p.doubts = 0, min(p.doubts+1, mostDoubts)
	case !agrees:
		p.agreed = 0
	case !p.trusted:
		if p.agreed++; p.agreed >= proof<<p.doubts && f.probes.Trust(p.pid) {
			p.trusted, f.trusting = true, append(f.trusting, p)
			f.beginWaits(p)
		}
	}
}

// mend puts back the caller that a chain skips when the innermost function has no frame.
func (f *Feed) mend(space *native.Space, chain []uint64, link uint64) []uint64 {
	if len(chain) == 0 || link == 0 {
		return chain
	}
	if f.chain, _ = space.Unwind(linkedSnapshot(chain[0], link), f.chain[:0]); len(f.chain) < 2 || f.chain[1] != link {
		return chain
	}
	f.chain = append(f.chain[:2], chain[1:]...)
	return f.chain
}

// endTrust takes what was counted of a process while its code is still known.
func (f *Feed) endTrust(p *process) {
	if !p.trusted {
		return
	}
	f.probes.Distrust(p.pid)
	if f.sink != nil {
		f.probes.Drain(f.counted)
	}
	p.trusted, p.unheard = false, nil
	if f.trusting = slices.DeleteFunc(f.trusting, func(other *process) bool { return other == p }); len(f.trusting) == 0 {
		f.stopWaits()
	}
	if f.Sleepers != nil {
		f.Sleepers.Forget(p.pid)
	}
}

// collectProbes drains at every look, since the marks in force may change at any.
func (f *Feed) collectProbes() {
	if len(f.trusting) > 0 {
		f.probes.Drain(f.counted)
		f.collectWaits()
	}
}

func (f *Feed) counted(stack *ebpf.Stack, tally *ebpf.Tally) {
	p := f.processes[int(stack.PID)]
	// Until the agent hears of an exec, the kernel goes on counting a program that was never trusted.
	if p == nil || !p.trusted || p.replacedAt != 0 && tally.First > p.replacedAt {
		return
	}
	report := f.sink.Ran
	if stack.Waited != 0 {
		report = f.sink.Waited
		f.waits += tally.Count
		delete(p.unheard, int(stack.TID))
	} else {
		p.samples += int(tally.Time / f.sampler.Period)
	}
	if tally.Time == 0 || !f.sink.Wants(p.pid) {
		return
	}
	chain, whole := stack.Chain()
	frames := p.space.Name(f.mend(p.space, chain, stack.Link), whole, f.sample.Frames[:0])
	f.sample = stacks.Sample{
		PID: p.pid, Parent: p.parent, TID: int(stack.TID), Program: p.program, Source: SourceEBPF,
		Frames: frames, Count: int(tally.Count), Time: tally.Time,
	}
	report(&f.sample)
}
