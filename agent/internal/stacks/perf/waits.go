package perf

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/ebpf"
	"github.com/sandprof/sandprof/window"
)

const (
	// Waits that are under way are reported every waitsEvery.
	waitsEvery = 500 * time.Millisecond
	// Timing a wait costs its thread a microsecond or two, so more than mostWaits in a second would be felt.
	mostWaits = 10_000
)

var errTooManyWaits = errors.New("the workload has too many threads, or they block too often, for eBPF to time each wait cheaply")

// waiting is the timing of trusted processes' waits.
type waiting struct {
	timing bool
	// noWaits is why they are not timed.
	noWaits error
	// waits is the number that have ended since waitsAt, by the agent's clock.
	waits   int64
	waitsAt time.Duration
}

// CountsWaits implements stacks.Feed.
func (f *Feed) CountsWaits(pid int) bool {
	if f.run == nil || !f.timing {
		return false
	}
	p := f.processes[pid]
	return p != nil && p.trusted
}

func (f *Feed) beginWaits(p *process) {
	if !f.timing && f.noWaits == nil {
		if err := f.probes.TimeWaits(); err != nil {
			f.giveUpWaits(fmt.Errorf("%w, and eBPF needs Linux 5.18 to time them", err))
			return
		}
		f.timing, f.waits, f.waitsAt = true, 0, f.moment.Now
	}
	if f.timing && f.Sleepers != nil {
		p.unheard, p.unheardAt = map[int]bool{}, f.moment.Now
		for tid := range p.threads {
			p.unheard[tid] = true
		}
	}
}

func (f *Feed) stopWaits() {
	f.probes.StopWaits()
	f.timing = false
}

func (f *Feed) giveUpWaits(reason error) {
	f.stopWaits()
	f.noWaits = reason
	f.note(window.TopicStacks, "waits are sampled, since "+reason.Error())
}

func (f *Feed) collectWaits() {
	elapsed := f.moment.Now - f.waitsAt
	if !f.timing || elapsed < waitsEvery && !f.moment.Closing && !f.moment.Last {
		return
	}
	f.probes.Waiting(f.moment.Now-f.clockOffset, f.counted)
	threads := 0
	for _, p := range f.trusting {
		threads += len(p.threads)
		f.sampleUnheard(p)
	}
	if threads > ebpf.MostWaiting || float64(f.waits) > mostWaits*max(elapsed, waitsEvery).Seconds() {
		f.giveUpWaits(errTooManyWaits)
	}
	f.waits, f.waitsAt = 0, f.moment.Now
}

// sampleUnheard covers the threads that have slept since before the kernel timed their waits.
func (f *Feed) sampleUnheard(p *process) {
	for tid := range p.unheard {
		if p.threads[tid] == nil {
			delete(p.unheard, tid)
		} else if frames := f.Sleepers.Waiting(p.pid, tid, f.sample.Frames[:0]); len(frames) > 0 {
			f.sample = stacks.Sample{
				PID: p.pid, Parent: p.parent, TID: tid, Program: p.program, Source: SourceEBPF,
				Frames: frames, Time: f.moment.Now - p.unheardAt,
			}
			f.sink.Waited(&f.sample)
		}
	}
	p.unheardAt = f.moment.Now
}
