package perf

import (
	"math/rand/v2"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/window"
)

var kernelFrame = window.Frame{Function: window.FrameKernel}

// unwinding is the pace of sampling, and room that each sample uses again.
type unwinding struct {
	// One sample in every so many is kept, and stands for weight.
	every  int
	weight time.Duration
	// shortest is the kernel's period at its fastest, which was last needed at hurriedAt.
	shortest, hurriedAt time.Duration

	snapshot native.Snapshot
	pcs      []uint64
	sample   stacks.Sample
}

const (
	// The kernel goes over to calmPeriod once nothing faster has been wanted for calmAfter.
	calmPeriod, calmAfter = 4 * fastestPeriod, 3 * time.Second
	// mostReopened bounds the events that a change of period may take.
	mostReopened = 256
)

// wantedPeriod spares a steady workload most of its interrupts.
func (f *Feed) wantedPeriod() time.Duration {
	if f.moment.Interval < calmPeriod || len(f.ending) > 0 {
		f.hurriedAt = f.moment.Now
	}
	switch events := f.threads * len(f.rings.all); {
	case f.moment.Fixed, events > mostReopened && f.sampler.Period == f.shortest:
		return f.sampler.Period
	case f.moment.Now-f.hurriedAt < calmAfter:
		return f.shortest
	}
	return max(f.shortest, calmPeriod)
}

func (f *Feed) setPace() {
	period := f.sampler.Period
	f.every = max(int((f.moment.Interval+period/2)/period), 1)
	f.weight = time.Duration(f.every) * period
	if f.probes != nil {
		f.probes.Thin(f.every, f.weight)
	}
}

// keeps thins a processor's samples. Its steps vary, so that it cannot keep time with threads that take turns.
func (r *ring) keeps(every int) bool {
	if r.countdown--; r.countdown > 0 {
		return false
	}
	r.countdown = every - every/2 + rand.IntN(every/2*2+1)
	return true
}

func (f *Feed) sampled(ring *ring, p *process, record *event.Record) {
	p.samples++
	if !f.sink.Wants(p.pid) || !ring.keeps(f.every) {
		return
	}
	f.nativeCPU += f.weight
	space, whole := f.spaceOf(p), true
	f.pcs = f.pcs[:0]
	// During an exec the registers are still those of the program that has gone.
	if record.Snapshot(&f.snapshot) && (!record.InKernel || space.PathAt(f.snapshot.PC) != "") {
		f.pcs, whole = space.Unwind(&f.snapshot, f.pcs)
		f.judge(p, whole, record.InKernel) // It may report what eBPF has counted, and so use f.sample.
	}
	frames := f.sample.Frames[:0]
	if record.InKernel {
		frames = append(frames, &kernelFrame)
	}
	if len(f.pcs) > 0 {
		frames = space.Name(f.pcs, whole, frames)
	}
	f.sample = stacks.Sample{
		PID: p.pid, Parent: p.parent, TID: record.TID, Program: p.program, Source: SourcePerf,
		At: record.At + f.clockOffset, Frames: frames, Count: 1, Time: f.weight,
	}
	if p.trusted {
		f.sample.Source = SourceEBPF
	}
	f.sink.Ran(&f.sample)
}
