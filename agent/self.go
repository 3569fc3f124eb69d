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

// gVisorWakeCost is what one wake-up costs the host beyond what the guest's clock shows.
const gVisorWakeCost = 600 * time.Microsecond

// self measures the agent's own processes.
type self struct {
	fs *proc.FS
	// used holds each one's CPU, which stands once it has died.
	used     map[int]time.Duration
	sampling time.Duration
	hidden   time.Duration
}

func newSelf(fs *proc.FS, gVisor bool, helpers []int) *self {
	s := &self{fs: fs, used: map[int]time.Duration{os.Getpid(): 0}}
	for _, pid := range helpers {
		s.used[pid] = 0
	}
	s.sampling, _ = rawsys.ProcessCPU(0)
	if gVisor {
		s.hidden = gVisorWakeCost
	}
	return s
}

// Cost implements monitor.Self.
func (s *self) Cost() time.Duration {
	before := s.sampling
	if now, err := rawsys.ProcessCPU(0); err == nil {
		s.sampling = now
	}
	return s.sampling - before + s.hidden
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
