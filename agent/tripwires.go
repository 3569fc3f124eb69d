package agent

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/agent/internal/wake"
)

// tripwires keeps the processes of a quiet workload wired.
type tripwires struct {
	*wake.Tripwires
	// They were set for the quiet that began at setFor, and again once that had lasted, if long is set.
	setFor    time.Duration
	set, long bool
}

func (t *tripwires) looked(m *monitor.Monitor, now time.Duration, changes *tree.Changes) {
	for _, p := range changes.Ended {
		t.Remove(p.PID)
	}
	since, dozing := m.Pacer.Dozing()
	long := now-since >= adaptive.SweepInterval
	if !dozing || t.set && t.setFor == since && t.long == long {
		return
	}
	t.set, t.setFor, t.long = true, since, long
	// Those that ran last are the likeliest to run next.
	wired := slices.DeleteFunc(slices.Clone(m.Tree.Members()), func(p *tree.Process) bool { return p.Helper || p.Zombie })
	slices.SortFunc(wired, func(a, b *tree.Process) int { return cmp.Compare(b.Active, a.Active) })
	for _, p := range wired[min(len(wired), wake.MaxTripwires):] {
		t.Remove(p.PID)
	}
	for _, p := range wired[:min(len(wired), wake.MaxTripwires)] {
		t.Set(p.PID, m.Pacer.Tripwire())
	}
}
