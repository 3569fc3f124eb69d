package agent

import (
	"os"
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
)

// The parts of the CPU budget that reading smaps, and reading allocators, may take.
const surveyShare, censusShare = 0.1, 0.1

// newMemoryMeter measures the workload, and the sandbox around process resident.
func newMemoryMeter(fs *proc.FS, tier platforms.Tier, resident int, budget float64, stacks *profiler.Profiler) *memory.Meter {
	heaps := &heap.System{
		Open: remote.NewSystem(fs.Root()).Open, Mappings: fs.Mappings,
		Prices: heap.Prices{Call: 2 * time.Microsecond, Part: 400 * time.Nanosecond},
	}
	if tier == platforms.GVisor {
		heaps.Prices = heap.Prices{Call: gVisorCallCost, Part: time.Microsecond}
	}
	meminfo, _ := fs.Read(fs.Root() + "/meminfo")
	machine := proc.FieldOrZero(meminfo, "MemTotal")
	return memory.NewMeter(memory.Config{
		Processes: memory.ProcFiles{FS: fs}, Sandbox: memory.FindSandbox(fs, tier, os.Getpid(), resident),
		GVisor: tier == platforms.GVisor, SurveyShare: surveyShare * budget, OnPeak: stacks.NotePeak, LastStack: stacks.LastStack,
		Machine: machine, Heaps: memory.RemoteHeaps{System: heaps}, CensusShare: censusShare * budget,
	})
}
