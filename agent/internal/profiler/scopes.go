package profiler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/marks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// Scopes knows which marks CPU was used under.
type Scopes interface {
	ScopeOf(p *tree.Process, thread int) marks.Scope
	// Shares is the open window's exact CPU under each.
	Shares() map[marks.Share]time.Duration
}

type unmarked struct{}

func (unmarked) ScopeOf(*tree.Process, int) marks.Scope { return "" }
func (unmarked) Shares() map[marks.Share]time.Duration  { return nil }

// Label puts stacks under marks. With apart, the CPU of checkpoints and restores becomes window.CheckpointProgram.
func (p *Profiler) Label(scopes Scopes, apart bool) { p.scopes, p.checkpointsApart = scopes, apart }

// fitToShares scales each program's stacks under each set of marks to the CPU that
// was measured there. A sample pays for the time since the last, whatever marks lay between.
func (p *Profiler) fitToShares() {
	exact := p.scopes.Shares()
	if len(exact) == 0 && !p.tally.marked {
		return
	}
	wanted, left := map[nodeID]time.Duration{}, map[string]time.Duration{}
	for name, program := range p.programs {
		left[name] = program.CPU
	}
	order := func(a, b marks.Share) int {
		return cmp.Or(cmp.Compare(a.Program, b.Program), cmp.Compare(a.Scope, b.Scope))
	}
	for _, share := range slices.SortedFunc(maps.Keys(exact), order) {
		if cpu := min(exact[share], left[share.Program]); cpu > 0 {
			wanted[p.tally.root(share)], left[share.Program] = cpu, left[share.Program]-cpu
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		if left[name] > 0 {
			wanted[p.tally.root(marks.Share{Program: name})] = left[name]
		}
	}
	p.tally.rescale(wanted, p.whyNoStack)
	if p.checkpointsApart {
		p.setCheckpointsApart(wanted)
	}
}

func (p *Profiler) setCheckpointsApart(cpu map[nodeID]time.Duration) {
	isSnapshot := func(m window.Mark) bool { return m.Kind == window.KindCheckpoint || m.Kind == window.KindRestore }
	for _, root := range slices.Sorted(maps.Keys(cpu)) {
		share := p.tally.shares[p.tally.nodes[root].frame]
		if !slices.ContainsFunc(share.Scope.Marks(), isSnapshot) {
			continue
		}
		from, to := p.programs[share.Program], p.programs[window.CheckpointProgram]
		from.CPU, to.CPU = from.CPU-cpu[root], to.CPU+cpu[root]
		p.programs[share.Program], p.programs[window.CheckpointProgram] = from, to
		p.tally.shares[p.tally.nodes[root].frame].Program = window.CheckpointProgram
	}
}
