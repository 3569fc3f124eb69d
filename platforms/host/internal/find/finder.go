// Package find tells which of a host's processes make up which sandbox.
package find

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// longestGap is how long an old process may have been running a new program, or a dead one remembered.
const longestGap = 30 * time.Second

// Finder keeps a table of processes. It is for one goroutine at a time.
type Finder struct {
	view *machine.View
	// under is the top of the scope, and depth that of the PID namespace which counts as the host's.
	under machine.Process
	depth int

	table map[int]*process
	// unsettled may yet turn into a part of a sandbox.
	unsettled map[*process]struct{}
	byID      map[string]*Sandbox
	byBranch  map[machine.Branch]*Sandbox
	goferless map[*Sandbox]struct{}
	news      News

	now, swept time.Time
	round      int
	// newest is the last pid given out before the latest scan, and earlier that before the one before.
	newest, earlier int
	pids            []int
}

type process struct {
	machine.Process
	inScope bool
	claim   claim
	owner   *Sandbox
	member  *Member
	// again asks for another look even if its program stays the same.
	again         bool
	round, listed int
	since, due    time.Time
}

// News is what has been found.
type News struct {
	Sandboxes []*Sandbox
	Arrivals  []Arrival
}

// Arrival is a process that has joined a sandbox.
type Arrival struct {
	Sandbox *Sandbox
	PID     int
}

// New keeps to the process under and its descendants, unless that is 0. Of other processes it reads only the stat file.
func New(view *machine.View, under int) (*Finder, error) {
	f := &Finder{
		view: view, depth: 1, table: map[int]*process{}, unsettled: map[*process]struct{}{},
		byID: map[string]*Sandbox{}, byBranch: map[machine.Branch]*Sandbox{}, goferless: map[*Sandbox]struct{}{},
	}
	if under != 0 {
		var err error
		if f.under, err = view.Process(under); err != nil {
			return nil, fmt.Errorf("there is no process %d to probe under: %w", under, err)
		}
		f.depth, _ = view.Depth(under)
	}
	return f, nil
}

// News returns what was found since the last call.
func (f *Finder) News() (news News) {
	news, f.news = f.news, News{}
	return news
}

// Scan looks at the processes that are new, and at those that are due another look.
func (f *Finder) Scan(now time.Time) {
	f.now = now
	f.round++
	var fresh []machine.Process
	for _, pid := range f.list() {
		if stat, err := f.view.Process(pid); err == nil {
			fresh = append(fresh, stat)
		}
	}
	// A container's first process must come before those that were let in later.
	slices.SortFunc(fresh, func(a, b machine.Process) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.PID, b.PID))
	})
	for _, stat := range fresh {
		f.admit(stat)
	}
	for p := range f.unsettled {
		if !now.Before(p.due) {
			f.visit(p.PID)
		}
	}
	f.pairGofers()
}

// list returns the pids that may belong to processes not yet in the table.
func (f *Finder) list() (fresh []int) {
	newest := f.view.Newest()
	// A pid is given out a moment before it is listed, so the last scan's range is gone over again.
	first := min(f.earlier, f.newest) + 1
	sweep := f.newest == 0 || newest < f.newest || f.newest < f.earlier || f.now.Sub(f.swept).Abs() >= longestGap
	if sweep {
		first = 0
	}
	var err error
	f.pids, err = f.view.List(first, f.pids[:0])
	for _, pid := range f.pids {
		reissued := pid > f.newest && pid <= newest || newest < f.newest && (pid > f.newest || pid <= newest)
		p := f.table[pid]
		if p == nil || reissued {
			fresh = append(fresh, pid)
		}
		if p != nil {
			p.listed = f.round
		}
	}
	if sweep && err == nil {
		f.swept = f.now
		for _, p := range f.table {
			if p.listed != f.round {
				f.forget(p)
			}
		}
	}
	f.earlier, f.newest = f.newest, newest
	return fresh
}

// visit returns a process as it is now, or nil.
func (f *Finder) visit(pid int) *process {
	p := f.table[pid]
	if p != nil && p.round == f.round {
		return p
	}
	stat, err := f.view.Process(pid)
	if err == nil {
		return f.admit(stat)
	}
	if p != nil {
		f.forget(p)
	}
	return nil
}

func (f *Finder) admit(stat machine.Process) *process {
	p := f.table[stat.PID]
	if p != nil && p.Started != stat.Started {
		f.forget(p)
		p = nil
	}
	switch {
	case p == nil:
		p = &process{Process: stat, round: f.round, since: f.now.Add(-max(time.Since(f.view.Time(stat.Started)), 0))}
		f.table[p.PID] = p
		p.inScope = f.under.PID == 0 || p.PID == f.under.PID && p.Started == f.under.Started || f.parent(p).inScope
		f.classify(p)
	case p.round != f.round:
		changed := p.again || p.Name != stat.Name || p.Image != stat.Image || p.Parent != stat.Parent
		p.Process, p.round = stat, f.round
		if _, open := f.unsettled[p]; open && changed {
			f.classify(p)
		}
	}
	p.due = f.now.Add(min(f.now.Sub(p.since)/4, longestGap))
	return p
}

// parent returns a process with no properties if there is none.
func (f *Finder) parent(p *process) *process {
	if p.Parent > 0 {
		if parent := f.visit(p.Parent); parent != nil && parent.Started <= p.Started {
			return parent
		}
	}
	return &process{}
}

func (f *Finder) forget(p *process) {
	if p.member != nil {
		p.member.Gone = true
	}
	delete(f.table, p.PID)
	delete(f.unsettled, p)
}

// Owner returns the living sandbox that a process belongs to, or nil.
func (f *Finder) Owner(pid int, now time.Time) *Sandbox {
	f.now = now
	f.round++
	if f.table[pid] == nil {
		// Its sandbox may be as new as it is.
		f.Scan(now)
	}
	p := f.visit(pid)
	if p != nil && p.owner == nil && p.claim.role != ordinary {
		f.Scan(now)
	}
	if p == nil || p.owner == nil || p.owner.ended {
		return nil
	}
	return p.owner
}

func (p *process) young(now time.Time) bool { return now.Sub(p.since) < 2*time.Second }
