// Package tree follows a workload's processes and accounts for all of their CPU.
//
// A live process is charged from its CPU clock. When it is reaped, the kernel
// adds its whole life to its parent's count of children's time; what that count
// gains beyond the charges already made belongs to the last moments of the
// processes that ended, and to those that were never seen.
package tree

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

const (
	// A process that has used no CPU for quietAfter is looked at only in turn, quietPerLook at a time.
	quietAfter   = 250 * time.Millisecond
	quietPerLook = 4
	// A fork's memory counts once it has gone forkSettles without an exec.
	forkSettles = 100 * time.Millisecond
)

// Depth says how thorough a look is.
type Depth int

// The depths of a look.
const (
	// Glance reads the busy processes and a few others.
	Glance Depth = iota
	// Search also looks for new processes without fail.
	Search
	// Poll also reads every CPU clock.
	Poll
	// Sweep also reads the stat files of a few processes whose clocks stand still.
	Sweep
	// Audit reads all that there is.
	Audit
)

// Tree is the set of processes being profiled.
type Tree struct {
	kernel  Kernel
	scope   Scope
	members []*Process // parents before their children
	byPID   map[int]*Process
	finder  finder
	ledger  ledger
	witness Witness
	changes Changes
	now     time.Duration
	// turn picks the quiet processes whose turn it is.
	turn int
	// selfStarted is the agent's own start time, which only a restore changes.
	selfStarted int64
}

// New starts to follow the processes in scope, from time 0.
func New(kernel Kernel, scope Scope) (*Tree, error) {
	t := &Tree{kernel: kernel, scope: scope, byPID: map[int]*Process{}, ledger: newLedger(scope.CPUs)}
	if stat, err := kernel.Stat(scope.Self); err == nil {
		t.selfStarted = stat.Started
	}
	return t, t.findFirst()
}

// Members returns the live processes, the keeper included.
func (t *Tree) Members() []*Process { return t.members }

// Member returns the live process with a pid, or nil.
func (t *Tree) Member(pid int) *Process { return t.byPID[pid] }

// Distrust makes the next look read a process and the newest others in full.
// Their memory can have changed although a coarse clock has not moved.
func (t *Tree) Distrust(pid int) {
	const newest = 16
	for _, p := range t.members[max(len(t.members)-newest, 0):] {
		p.stale = true
	}
	if p := t.byPID[pid]; p != nil {
		p.stale = true
	}
}

// Update takes a look.
func (t *Tree) Update(now time.Duration, depth Depth) *Changes {
	t.look(now, depth)
	t.ledger.settle(t.charge)
	if depth >= Sweep {
		t.ledger.forgive(now, t.members)
	}
	return &t.changes
}

// Finish takes the last look. reaped is the CPU of all that the keeper has
// reaped, which it knows more finely than its stat file tells.
func (t *Tree) Finish(now, reaped time.Duration) *Changes {
	t.look(now, Audit)
	if keeper := t.byPID[t.scope.Keeper]; keeper != nil && reaped > keeper.childCPU {
		t.ledger.reaped(keeper, reaped-keeper.childCPU)
	}
	t.ledger.settle(t.charge)
	return &t.changes
}

func (t *Tree) look(now time.Duration, depth Depth) {
	t.now = now
	clear(t.changes.Charges)
	t.changes = Changes{Charges: t.changes.Charges[:0], Unseen: t.changes.Unseen[:0]}
	// New processes come first, since the shortest are gone in a moment.
	t.findNew(depth)
	t.turn += quietPerLook
	for i, p := range t.members {
		hasTurn := (i+t.turn)%len(t.members) < quietPerLook
		if p.seen == now && !p.stale {
			continue
		}
		// Under gVisor a process can reap a child without its coarse clock moving.
		p.stale = p.stale || depth == Audit || depth == Sweep && hasTurn
		if p.stale || depth >= Poll || !p.Helper && (hasTurn || now-p.Active < quietAfter) {
			t.read(p)
		}
	}
	t.followEndings()
	t.takeExits()
	// A child is found before its parent's exec is.
	slices.SortStableFunc(t.changes.Started, func(a, b *Process) int { return cmp.Compare(a.Born, b.Born) })
}

// read brings a process up to date, or marks it as gone.
func (t *Tree) read(p *Process) {
	cpu, err := t.kernel.CPU(p.PID)
	if err != nil || cpu < p.cpu && !t.followRestore() {
		p.gone = true
		return
	}
	if cpu > p.cpu || p.stale || p.Running || p.Sampled && t.now-p.Active < quietAfter {
		stat, err := t.kernel.Stat(p.PID)
		if err != nil {
			p.gone = true
			return
		}
		if stat.Started != p.started {
			if p.gone = !t.followRestore(); !p.gone {
				t.read(p) // its clock may have been read before the snapshot
			}
			return
		}
		t.apply(p, &stat)
	}
	if cpu > p.cpu && !p.Helper {
		p.Active = t.now
		t.charge(Charge{Process: p, Program: p.Program, CPU: cpu - p.cpu})
	}
	p.cpu, p.seen = cpu, t.now
}

// followRestore reports whether a process that looks like another is the same one,
// restored together with the agent. If so, it starts every member's counters afresh.
func (t *Tree) followRestore() bool {
	self, err := t.kernel.Stat(t.scope.Self)
	if err != nil || self.Started == t.selfStarted {
		return false
	}
	t.selfStarted, t.changes.Restored, t.ledger = self.Started, true, newLedger(t.scope.CPUs)
	clear(t.finder.strangers)
	for _, p := range slices.Concat(t.members, t.changes.Ended) {
		// The reaper of one that has ended since gets only what it used after the restore.
		if stat, err := t.kernel.Stat(p.PID); err == nil && stat.Started != p.started || err != nil && p.Born < t.now {
			p.started, p.cpu, p.childCPU, p.stale = stat.Started, 0, 0, true
		}
	}
	return true
}

func (t *Tree) apply(p *Process, stat *proc.Stat) {
	p.parent, p.Group, p.Threads, p.Faults, p.stale = stat.Parent, stat.Group, stat.Threads, stat.Faults, false
	p.Running, p.Zombie = stat.Running(), stat.State == 'Z' && stat.Threads <= 1
	if stat.ChildCPU > p.childCPU {
		t.ledger.reaped(p, stat.ChildCPU-p.childCPU)
		p.childCPU, p.reaping = stat.ChildCPU, true
	}
	if p.Helper {
		return
	}
	t.identify(p, stat)
	// A copy that is about to exec may even share its parent's address space.
	fresh := t.now > 0 && !p.Preexisting && t.now-p.Born < forkSettles
	if p.RSS = stat.RSS; p.Forked && fresh || t.isLauncher(p) {
		p.RSS, p.stale = 0, true
	}
}

func (t *Tree) charge(charge Charge) {
	t.changes.Charges = append(t.changes.Charges, charge)
	t.changes.CPU += charge.CPU
}
