package tree

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const (
	// rounding is what a stat file can hide: it cuts user and system time to whole ticks.
	rounding = 2 * proc.Tick
	// briefLife is the CPU expected of a process that was missed, or that ended in its sleep.
	briefLife = 500 * time.Microsecond
	// forgiveAfter is how long a charge may fail to show up in a reaper's counters.
	forgiveAfter = 1500 * time.Millisecond
	maxClaims    = 64
)

// claim is an ended process's expected share of the CPU that is found next.
type claim struct {
	// origin is the process, or the nearest ancestor of one that was never seen, if known.
	origin  *Process
	program string
	weight  time.Duration
}

// debt is CPU that ended processes are known to have used, and that has yet to show in a reaper's counters.
type debt struct {
	claim
	since time.Duration
}

// ledger shares out the CPU that reapers' counters gain beyond what was charged.
type ledger struct {
	cpus    int
	balance time.Duration
	debts   []debt
	claims  []claim
	// unseenWeight is the claim of processes that were missed.
	unseenWeight time.Duration
	// room is the most that the processes ended in this look, and in the last,
	// can have used since they were seen.
	room, lastRoom time.Duration
	// chiefReaper is the member whose counter gained most since the last settling.
	chiefReaper *Process
	chiefGain   time.Duration
	inDebtSince time.Duration
}

func newLedger(cpus int) ledger { return ledger{cpus: max(cpus, 1)} }

func (l *ledger) reaped(by *Process, gain time.Duration) {
	l.balance += gain
	if gain > l.chiefGain {
		l.chiefReaper, l.chiefGain = by, gain
	}
}

func (l *ledger) missed(processes float64) {
	l.unseenWeight += time.Duration(processes * float64(briefLife))
}

func (l *ledger) ended(p *Process, now time.Duration) {
	if p.Reaper == nil || p.Helper {
		return
	}
	l.balance -= p.cpu + p.childCPU
	if p.childCPU > 0 {
		l.room += rounding
		if l.chiefReaper == nil {
			l.chiefReaper = p
		}
	}
	unobserved, weight := now-p.seen, briefLife
	if p.Zombie {
		unobserved, weight = 0, briefLife/10 // its clock had all but stopped
	} else if p.Running {
		weight = max(unobserved, briefLife)
	}
	l.room += unobserved * time.Duration(min(max(p.Threads, 1), l.cpus))
	program := p.Program
	if exit := p.exit; exit != nil {
		if !p.Runs(exit.Program) {
			program = exit.Program
		}
		if exit.Exact && exit.CPU > 0 {
			l.owe(claim{p, program, exit.CPU - p.cpu}, now)
			weight = briefLife / 10
		}
	}
	l.claim(claim{p, program, weight})
}

func (l *ledger) endedUnseen(exit *Exit, ancestor *Process, now time.Duration) {
	weight := max(exit.CPU, briefLife)
	if exit.Exact {
		l.owe(claim{ancestor, exit.Program, exit.CPU}, now)
		weight = briefLife / 10
	}
	l.room += exit.Life * time.Duration(l.cpus)
	l.claim(claim{ancestor, exit.Program, weight})
}

func (l *ledger) claim(c claim) {
	// Once there are many, one process stands for all of its program.
	at := slices.IndexFunc(l.claims, func(other claim) bool {
		return other.program == c.program && (other.origin == c.origin || len(l.claims) >= maxClaims/2)
	})
	switch {
	case at >= 0:
		l.claims[at].weight += c.weight
	case len(l.claims) < maxClaims:
		l.claims = append(l.claims, c)
	default:
		l.unseenWeight += c.weight
	}
}

func (l *ledger) owe(c claim, now time.Duration) {
	at := slices.IndexFunc(l.debts, func(d debt) bool {
		return d.program == c.program && (d.origin == c.origin || len(l.debts) >= maxClaims/2)
	})
	switch {
	case c.weight <= 0:
	case at >= 0:
		l.debts[at].weight, l.debts[at].since = l.debts[at].weight+c.weight, now
	case len(l.debts) < maxClaims:
		l.debts = append(l.debts, debt{c, now})
	}
}

// repay charges the debts, oldest first, as far as the balance goes.
func (l *ledger) repay(charge func(Charge)) {
	for len(l.debts) > 0 && l.balance > 0 {
		d := &l.debts[0]
		part := min(d.weight, l.balance)
		charge(Charge{Origin: d.origin, Program: d.program, CPU: part})
		if l.balance, d.weight = l.balance-part, d.weight-part; d.weight == 0 {
			l.debts = slices.Delete(l.debts, 0, 1)
		}
	}
}

// settle charges the balance: to the programs that ended, as far as they can
// have used it, and the rest to children that were never seen.
func (l *ledger) settle(charge func(Charge)) {
	room := l.room + l.lastRoom + rounding
	l.room, l.lastRoom = 0, l.room
	if l.repay(charge); l.balance <= 0 {
		return
	}
	var claimed time.Duration
	for _, c := range l.claims {
		claimed += c.weight
	}
	slices.SortFunc(l.claims, func(a, b claim) int { return cmp.Compare(a.weight, b.weight) })
	var named time.Duration
	if claimed > 0 {
		named = min(room, share(l.balance, claimed, claimed+l.unseenWeight))
	}
	l.balance -= named
	for _, c := range l.claims {
		part := share(named, c.weight, claimed) // the last takes all that is left
		named, claimed = named-part, claimed-c.weight
		if part > 0 {
			charge(Charge{Origin: c.origin, Program: c.program, CPU: part})
		}
	}
	if l.balance > 0 {
		charge(Charge{Origin: l.chiefReaper, Program: unseenChildrenOf(l.chiefReaper), CPU: l.balance})
	}
	*l = ledger{cpus: l.cpus, claims: l.claims[:0], lastRoom: l.lastRoom}
}

func share(total, part, whole time.Duration) time.Duration {
	if part == whole {
		return total
	}
	return time.Duration(float64(total) * float64(part) / float64(whole))
}

func unseenChildrenOf(reaper *Process) string {
	if reaper == nil || reaper.Program == "" {
		return "[unseen processes]"
	}
	return window.UnseenChildrenOf(reaper.Program)
}

// forgive writes off charges that no reaper will show, or they would swallow the
// CPU of later processes. That happens when a parent ignores SIGCHLD, and when an
// orphan is reaped outside the tree.
func (l *ledger) forgive(now time.Duration, members []*Process) {
	// Strangers' and threads' pids are missed too, and must not pile up for a later claim.
	l.unseenWeight /= 2
	l.debts = slices.DeleteFunc(l.debts, func(d debt) bool { return now-d.since >= forgiveAfter })
	hidden := rounding
	for _, p := range members {
		if p.childCPU > 0 {
			hidden += rounding
		}
	}
	switch {
	case l.balance >= -hidden:
		l.inDebtSince = 0
	case l.inDebtSince == 0:
		l.inDebtSince = now
		for _, p := range members {
			p.stale = true
		}
	case now-l.inDebtSince >= forgiveAfter:
		l.balance, l.inDebtSince = 0, 0
	}
}
