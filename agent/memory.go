package agent

import (
	"os"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
)

// surveyShare is the part of the CPU budget that reading smaps may take.
const surveyShare = 0.1

// newMemoryMeter measures the workload, and the sandbox around process resident.
func newMemoryMeter(fs *proc.FS, tier platforms.Tier, resident int, budget float64, stacks *profiler.Profiler) *memory.Meter {
	return memory.NewMeter(memory.Config{
		Processes: memory.ProcFiles{FS: fs}, Sandbox: memory.FindSandbox(fs, tier, os.Getpid(), resident),
		GVisor: tier == platforms.GVisor, SurveyShare: surveyShare * budget, OnPeak: stacks.NotePeak, LastStack: stacks.LastStack,
	})
}
