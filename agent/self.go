package agent

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// What a wake-up and a system call cost the host under gVisor's ptrace platform,
// its dearest. The guest's own clock misses most of the first, and on a busy host
// counts time spent waiting for a processor.
const (
	gVisorWakeCost = 500 * time.Microsecond
	gVisorCallCost = 50 * time.Microsecond
)

// self measures the agent's own processes.
type self struct {
	fs     *proc.FS
	gVisor bool
	// used holds each one's CPU, which stands once it has died.
	used  map[int]time.Duration
	wakes int64
	// spent is the cost of sampling at the last call of Cost.
	spent time.Duration
}

func newSelf(fs *proc.FS, gVisor bool, helpers []int) *self {
	s := &self{fs: fs, gVisor: gVisor, used: map[int]time.Duration{os.Getpid(): 0}}
	for _, pid := range helpers {
		s.used[pid] = 0
	}
	s.Cost()
	return s
}

// Woke implements monitor.Self.
func (s *self) Woke() { s.wakes++ }

// Cost implements monitor.Self.
func (s *self) Cost() time.Duration {
	s.Woke()
	before := s.spent
	if s.gVisor {
		s.spent = time.Duration(s.wakes)*gVisorWakeCost + time.Duration(rawsys.Calls())*gVisorCallCost
	} else if now, err := rawsys.ProcessCPU(0); err == nil {
		s.spent = now
	}
	return s.spent - before
}

// Usage implements monitor.Self.
func (s *self) Usage() (cpu time.Duration, anonymous int64) {
	for pid, used := range s.used {
		if now, err := rawsys.ProcessCPU(pid); err == nil {
			used, s.used[pid] = now, now
			status, _ := s.fs.Read(s.fs.Path(pid, "status"))
			anonymous += proc.FieldOrZero(status, "RssAnon")
		}
		cpu += used
	}
	return cpu, anonymous
}

// tuneRuntime keeps the heap small, and starts the threads that Go's runtime
// will want later: it aborts if the workload has by then used up the process limit.
func tuneRuntime() {
	const gcPercent, spareThreads = 50, 3
	runtime.UnlockOSThread() // a locked goroutine costs two thread switches a wake-up
	debug.SetGCPercent(gcPercent)
	var started sync.WaitGroup
	started.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			started.Done()
			started.Wait()
			runtime.UnlockOSThread()
		}()
	}
	started.Wait()
}
