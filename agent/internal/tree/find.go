package tree

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

// Scope says which processes belong to the tree.
type Scope struct {
	// Root is the top process, or 0 for every process that is visible.
	Root int
	// Self is the agent, which never belongs.
	Self int
	// CPUs is how many processors one process can use at once.
	CPUs int

	// Keeper is Root's parent when the agent started Root, and otherwise 0.
	// Until Root has started RootProgram, it goes by KeeperName.
	Keeper                  int
	KeeperName, RootProgram string
	// Unless the keeper AdoptsOrphans they go to PID 1, and are known by the
	// Variable in their environment.
	AdoptsOrphans bool
	Variable      string
}

const (
	// Without word of an exec, the search for new processes slows as the tree stays the same.
	longestSearchGap, searchSlowing = 100 * time.Millisecond, 8
	// A listing of every process catches pids that wrapped round. It is dear on a large host.
	fullListingGap = 10 * time.Second
)

// finder remembers which pids have been looked at.
type finder struct {
	strangers map[int]struct{}
	// newest is the highest pid so far, and from the one where the next listing
	// starts. That lags, because a pid is given out before its process is listed.
	newest, from                    int
	lastSearch, lastFull, lastChurn time.Duration
	toldNewest                      bool
	// ownShare is a running mean of how many new processes have belonged to the tree.
	ownShare float64
	pids     []int
}

func (t *Tree) findFirst() error {
	f := &t.finder
	f.strangers, f.ownShare = map[int]struct{}{}, 1
	pids, err := t.kernel.List(0, nil)
	if err != nil {
		return fmt.Errorf("listing processes: %w", err)
	}
	if len(pids) == 0 {
		return errors.New("listing processes: /proc shows none")
	}
	f.newest = t.kernel.Newest()
	if f.toldNewest = f.newest != 0; !f.toldNewest {
		f.newest = slices.Max(pids)
	}
	f.from = f.newest
	if t.scope.Keeper == 0 {
		t.examine(pids)
		t.startFromNow()
	} else {
		// The workload is waiting to start, so nothing else can be its descendant.
		for _, pid := range pids {
			f.strangers[pid] = struct{}{}
		}
		delete(f.strangers, t.scope.Keeper)
		delete(f.strangers, t.scope.Root)
		t.examine([]int{t.scope.Keeper, t.scope.Root})
		t.forgetCharges()
	}
	if t.scope.Root != 0 && t.byPID[t.scope.Root] == nil {
		return fmt.Errorf("there is no process %d", t.scope.Root)
	}
	return nil
}

// startFromNow leaves out what the members used before the agent came.
func (t *Tree) startFromNow() {
	for _, p := range t.members {
		p.Preexisting = true
	}
	t.ledger = newLedger(t.scope.CPUs)
}

// forgetCharges leaves the members' CPU so far to be found by the first look.
func (t *Tree) forgetCharges() {
	for _, p := range t.members {
		p.cpu, p.stale = 0, true
	}
}

func (t *Tree) findNew(depth Depth) {
	f := &t.finder
	if depth == Glance && t.now-f.lastSearch < min((t.now-f.lastChurn)/searchSlowing, longestSearchGap) {
		return
	}
	f.lastSearch = t.now
	newest := 0
	if f.toldNewest {
		newest = t.kernel.Newest()
	}
	if newest == f.newest && f.from == f.newest && depth < Audit {
		return
	}
	wrapped := newest != 0 && newest < f.newest
	if wrapped {
		clear(f.strangers)
	}
	first := f.from + 1
	full := wrapped || depth == Audit || depth == Sweep && (newest == 0 || t.now-f.lastFull >= fullListingGap)
	if full {
		first, f.lastFull = 0, t.now
	}
	f.pids, _ = t.kernel.List(first, f.pids[:0])
	if full {
		f.keepStrangersIn(f.pids)
	}
	members, strangers := len(t.members), len(f.strangers)
	t.examine(f.pids)
	if newest == 0 {
		newest = f.newestListed(full)
	}
	f.countMissed(t, newest, t.members[members:], len(f.strangers)-strangers)
	f.from, f.newest = min(f.newest, newest), newest
}

// newestListed stands in where the kernel does not tell its newest pid.
func (f *finder) newestListed(full bool) int {
	const wrapGap = 1 << 14
	if len(f.pids) == 0 {
		return f.newest
	}
	highest := slices.Max(f.pids)
	if full && f.newest-highest > wrapGap {
		return highest
	}
	return max(highest, f.newest)
}

func (f *finder) keepStrangersIn(pids []int) {
	slices.Sort(pids)
	for pid := range f.strangers {
		if _, listed := slices.BinarySearch(pids, pid); !listed {
			delete(f.strangers, pid)
		}
	}
}

// countMissed tells the ledger of pids that came and went unseen.
func (f *finder) countMissed(t *Tree, newest int, joined []*Process, strangers int) {
	found := len(joined) + strangers
	if found > 0 {
		f.ownShare += (float64(len(joined))/float64(found) - f.ownShare) / 8
	}
	if missed := newest - f.newest - found; missed > 0 {
		t.ledger.missed(float64(missed) * f.ownShare)
	}
}

// examine sorts unknown pids into members and strangers.
func (t *Tree) examine(pids []int) {
	f := &t.finder
	for len(pids) > 0 {
		// A child can be listed before its parent, once pids have wrapped round.
		var undecided []int
		for _, pid := range pids {
			if _, stranger := f.strangers[pid]; !stranger && t.byPID[pid] == nil && !t.decide(pid) {
				undecided = append(undecided, pid)
			}
		}
		if len(undecided) == len(pids) {
			return // their parents have just died, or are hidden; a later listing tries again
		}
		pids = undecided
	}
}

func (t *Tree) decide(pid int) bool {
	stat, err := t.kernel.Stat(pid)
	if err != nil {
		t.kernel.Forget(pid)
		return true
	}
	if t.belongs(pid, &stat) {
		t.admit(pid, &stat)
		return true
	}
	t.kernel.Forget(pid)
	if _, parentIsStranger := t.finder.strangers[stat.Parent]; !parentIsStranger && stat.Parent != 0 {
		return false
	}
	t.finder.strangers[pid] = struct{}{}
	return true
}

func (t *Tree) belongs(pid int, stat *proc.Stat) bool {
	scope := &t.scope
	switch {
	case pid == scope.Self || stat.KernelThread:
		return false
	case scope.Root == 0, t.byPID[stat.Parent] != nil:
		return true
	case pid == scope.Root || pid == scope.Keeper:
		return t.now == 0 // later, the pid is another process's
	default:
		return stat.Parent == 1 && scope.Keeper != 0 && !scope.AdoptsOrphans && t.kernel.HasVariable(pid, scope.Variable)
	}
}

func (t *Tree) admit(pid int, stat *proc.Stat) {
	p := &Process{PID: pid, Born: t.now, Helper: pid == t.scope.Keeper, started: stat.Started, seen: t.now}
	p.Orphan = t.now > 0 && t.scope.Keeper != 0 && (stat.Parent == t.scope.Keeper || t.byPID[stat.Parent] == nil)
	t.members = append(t.members, p)
	t.byPID[pid] = p
	t.apply(p, stat)
	cpu, err := t.kernel.CPU(pid)
	if p.cpu, p.gone = cpu, err != nil; cpu > 0 && !p.Helper {
		t.charge(Charge{Process: p, Program: p.Program, CPU: cpu})
	}
}
