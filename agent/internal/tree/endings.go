package tree

import (
	"slices"
)

// followEndings makes sure that no process counts both as live and in its
// reaper's counters, which were read at different moments.
func (t *Tree) followEndings() {
	const rounds = 3
	for round := 0; ; round++ {
		// Any process may have become the keeper's since it was read.
		keeper := t.byPID[t.scope.Keeper]
		adopting := keeper != nil && keeper.reaping
		for _, p := range t.members {
			parent := t.byPID[p.parent]
			orphaned := parent != nil && parent.gone
			if !p.gone && (adopting || orphaned || parent != nil && parent.reaping) {
				_, err := t.kernel.CPU(p.PID)
				p.gone, p.stale = err != nil, p.stale || orphaned
			}
		}
		reapers := t.removeGone()
		if len(reapers) == 0 || round == rounds {
			return
		}
		for _, reaper := range reapers {
			t.read(reaper)
		}
	}
}

// removeGone returns the members that may have reaped those it removed, marked as stale.
func (t *Tree) removeGone() (reapers []*Process) {
	first := len(t.changes.Ended)
	for _, p := range t.members {
		p.reaping = false
		if !p.gone {
			continue
		}
		p.Reaper = t.byPID[p.parent]
		for hops := 0; p.Reaper != nil && p.Reaper.gone; hops++ {
			if p.Reaper = t.byPID[p.Reaper.parent]; hops > len(t.members) {
				p.Reaper = nil // reused pids have made a loop
			}
		}
		// An orphan goes to the keeper, and it may have been one for a moment.
		for _, reaper := range [...]*Process{p.Reaper, t.byPID[t.scope.Keeper]} {
			mayHave := reaper == p.Reaper || p.Reaper == nil || p.Reaper.PID != p.parent
			if reaper != nil && !reaper.gone && mayHave && !slices.Contains(reapers, reaper) {
				reaper.stale = true
				reapers = append(reapers, reaper)
			}
		}
		if p.Reaper == nil && t.scope.AdoptsOrphans && !p.Helper {
			p.Reaper = t.byPID[t.scope.Keeper]
		}
		t.changes.Ended = append(t.changes.Ended, p)
	}
	for _, p := range t.changes.Ended[first:] {
		delete(t.byPID, p.PID)
		t.kernel.Forget(p.PID)
		t.finder.lastChurn = t.now
	}
	t.members = slices.DeleteFunc(t.members, func(p *Process) bool { return p.gone })
	return reapers
}
