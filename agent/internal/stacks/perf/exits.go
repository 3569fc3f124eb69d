package perf

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/rawsys"
)

const (
	// startCost is about what it takes to start and end a small program.
	startCost = time.Millisecond
	// An exit waits at most reapPatience for the process to be reaped, and at most mostEnding wait.
	reapPatience, mostEnding = time.Second, 1024
)

// ending is an exit that is held back. The kernel records one before it frees the process's
// memory, which takes CPU, and the tree could still find the process and count it again.
type ending struct {
	tree.Exit
	// threads is the number that it had in all, or 0 if it is older than its events.
	threads int
	since   time.Duration
}

func (f *Feed) exited(p *process, at time.Duration) {
	end := ending{Exit: tree.Exit{PID: p.pid, Parent: p.parent, Program: p.program}, since: f.moment.Now}
	if p.bornAt != 0 {
		end.Life, end.threads = at-p.bornAt, p.begun
		end.CPU = estimate(end.Life, p.samples, f.sampler.Period)
	}
	if f.forget(p); !p.partial {
		f.ending = append(f.ending, end)
		f.exits++
	}
}

func (f *Feed) reportExits() {
	now := f.moment.Last || len(f.ending) > mostEnding
	f.ending = slices.DeleteFunc(f.ending, func(end ending) bool {
		if !now && f.moment.Now-end.since < reapPatience {
			if _, err := rawsys.ProcessCPU(end.PID); err == nil {
				return false
			}
		}
		if f.probes != nil {
			// It is exact if the kernel has summed every thread.
			if usage := f.probes.TakeUsage(end.PID); usage.CPU > 0 && usage.Threads == int64(end.threads) {
				end.CPU, end.Exact = usage.CPU, true
			}
		}
		f.sink.Exited(end.Exit)
		return true
	})
}

// estimate guesses a process's CPU. Each thread's first sample comes after a whole period, so a process
// with none has used less than that on each processor. If it lived much longer, it has mostly waited.
func estimate(life time.Duration, samples int, period time.Duration) time.Duration {
	switch sampled := time.Duration(samples) * period; {
	case samples > 0:
		return max(min(sampled+period/2, life), sampled)
	case life > 2*period:
		return min(startCost, period)
	}
	return min(life, period)
}
