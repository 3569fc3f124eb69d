package agent

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/wake"
)

// Older gVisor polls a CPU timer on the host, as often as the process's threads
// could have run it down. A long quiet there gets few tripwires, and slack ones.
const (
	polledWires      = 2
	polledPerThread  = 200 * time.Millisecond
	polledAfterQuiet = 4 * time.Second
)

// pollsCPUTimers tells such a gVisor by the kernel that it claims to be.
func pollsCPUTimers() bool {
	version, _ := os.ReadFile("/proc/version")
	return strings.HasPrefix(string(version), "Linux version 4.4.0 #1 SMP Sun Jan 10")
}

// tripwires keeps the processes of a quiet workload wired.
type tripwires struct {
	*wake.Tripwires
	off, polled bool
	// They were last set at a stage of the quiet that began at setFor.
	setFor time.Duration
	stage  quietStage
}

type quietStage int

const (
	briefQuiet quietStage = iota + 1
	longQuiet
	polledQuiet
)

func newTripwires(off, polled bool) tripwires {
	return tripwires{Tripwires: wake.NewTripwires(), off: off, polled: polled}
}

func (t *tripwires) looked(m *monitor.Monitor, now time.Duration, changes *tree.Changes) {
	for _, p := range changes.Ended {
		t.Remove(p.PID)
	}
	since, dozing := m.Pacer.Dozing()
	if !dozing || t.off {
		// Left in place, they would trip for nothing, or be polled.
		t.RemoveAll()
		return
	}
	stage, most := briefQuiet, wake.MaxTripwires
	if now-since >= adaptive.SweepInterval {
		stage = longQuiet
	}
	if t.polled {
		if most = polledWires; now-since >= polledAfterQuiet {
			stage = polledQuiet
		}
	}
	if t.setFor == since && t.stage == stage {
		return
	}
	t.setFor, t.stage = since, stage
	for _, p := range likeliestToRun(m.Tree.Members(), most) {
		cpu := m.Pacer.Tripwire()
		if stage == polledQuiet {
			cpu = polledPerThread * time.Duration(max(p.Threads, 1))
		}
		t.Set(p.PID, cpu)
	}
}

// likeliestToRun returns the processes that ran last.
func likeliestToRun(members []*tree.Process, most int) []*tree.Process {
	live := slices.DeleteFunc(slices.Clone(members), func(p *tree.Process) bool { return p.Helper || p.Zombie })
	slices.SortStableFunc(live, func(a, b *tree.Process) int { return cmp.Compare(a.Active, b.Active) })
	return live[max(len(live)-most, 0):]
}
