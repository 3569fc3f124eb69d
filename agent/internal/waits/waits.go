// Package waits finds where a workload's threads are blocked, and for how long.
//
// How long comes from clocks: it is the time that passed, less the thread's CPU and
// the time that it stood in line for a processor. Where comes from reading its stack,
// once for each sleep, so a workload that is idle costs nothing.
package waits

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sandprof/sandprof/adaptive"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const (
	// Costs are counted in system calls, since time that is measured would include a busy machine's delays.
	cheapCall, dearCall = 4 * time.Microsecond, 50 * time.Microsecond
	// The budget's reserve is its share of reserveTime, and reserveCalls at least.
	reserveTime, reserveCalls = 20 * time.Second, 1500
	jitterCalls               = 32
	// rollCallGap spaces the passes over all processes.
	rollCallGap = 200 * time.Millisecond
)

// Config is what a Watcher works with.
type Config struct {
	// Threads is NewProcThreads, outside tests.
	Threads Threads
	// ReaderOf returns a process's Reader, or nil. It is called just before a stack is read.
	ReaderOf func(*tree.Process) stacks.Reader
	// Sleepers may be nil. The Watcher calls its Forget.
	Sleepers stacks.Sleepers
	// Counted reports whether the kernel reports a process's waits. It may be nil.
	Counted func(pid int) bool
	// IsOurs reports whether a thread's outermost frame is a hook's, whose waits are not the workload's.
	IsOurs func(*window.Frame) bool
	// Add takes a wait. Its frames are innermost first, may be none, and must not be changed.
	// It is called from Flush and Looked, also for a process that the look found ended.
	Add func(p *tree.Process, tid int, frames []*window.Frame, wait time.Duration)
	// Epoch is the monotonic time at which the run started. Readers go by that clock.
	Epoch time.Duration
	// Share is the part of a core that reading may take.
	Share float64
	// DearCalls means that system calls are slow and clocks coarse, as in gVisor.
	DearCalls bool
}

// Watcher follows the waits of a tree. It is used from one goroutine.
type Watcher struct {
	config    Config
	byProcess map[*tree.Process]*process
	// all is in a fixed order, so that clones of a snapshot close their window alike.
	all []*process
	// unsettled are those that have run, or have stacks yet to be read. The rest cost nothing at a look.
	unsettled []*process
	// now is the time of the look, and previous that of the one before.
	now, previous, rollCalled time.Duration
	looks                     int

	budget        adaptive.Budget
	call, reserve time.Duration
	// jitter keeps readings that the budget spaces from falling into step with the workload.
	jitter time.Duration
	random rand.PCG
	// threads counts those that are followed, and minorStacks the minor processes that have been read.
	threads, minorStacks int
	buffer               []*window.Frame
}

// New returns a Watcher that has seen nothing yet.
func New(config Config) *Watcher {
	w := &Watcher{config: config, byProcess: map[*tree.Process]*process{}, call: cheapCall}
	if config.DearCalls {
		w.call = dearCall
	}
	w.reserve = max(time.Duration(config.Share*float64(reserveTime)), reserveCalls*w.call)
	w.budget = adaptive.NewBudget(config.Share, w.reserve)
	return w
}

// Looked is called after each look at the tree, with the time that the tree was given.
func (w *Watcher) Looked(now time.Duration, members []*tree.Process, changes *tree.Changes) {
	w.previous, w.now = w.now, now
	for _, member := range changes.Started {
		w.drop(member)
		w.follow(member)
	}
	for _, member := range changes.Ended {
		w.drop(member)
	}
	if len(changes.Started)+len(changes.Ended) > 0 {
		w.all = slices.DeleteFunc(w.all, func(p *process) bool { return p.dropped })
	}
	for _, charge := range changes.Charges {
		if p := w.byProcess[charge.Process]; p != nil {
			w.unsettle(p)
		}
	}
	if w.looks++; w.looks == 1 || now-w.rollCalled >= rollCallGap {
		w.rollCall(members)
	}
	// Each gets to be first at the budget.
	for i := range w.unsettled {
		p := w.unsettled[(i+w.looks)%len(w.unsettled)]
		p.unsettled = !p.dropped && w.visit(p)
	}
	w.unsettled = slices.DeleteFunc(w.unsettled, func(p *process) bool { return !p.unsettled })
}

// Flush hands over all waits up to now. It reads nothing from the system.
func (w *Watcher) Flush(now time.Duration) {
	for _, p := range w.all {
		for _, th := range p.threads {
			w.settle(p, th, now)
		}
	}
}

// Resume leaves out the time from the last Flush or look until now, in which the sandbox was paused.
func (w *Watcher) Resume(now time.Duration) {
	for _, p := range w.all {
		for _, th := range p.threads {
			th.sleepOn(w.now)
			th.at = max(th.at, now)
		}
	}
	w.now = max(w.now, now)
}

func (w *Watcher) follow(member *tree.Process) {
	if !member.Helper {
		p := &process{Process: member, since: w.now}
		w.byProcess[member], w.all = p, append(w.all, p)
		w.unsettle(p)
	}
}

func (w *Watcher) drop(member *tree.Process) {
	p := w.byProcess[member]
	if p == nil {
		return
	}
	w.release(p)
	delete(w.byProcess, member)
	if p.dropped = true; p.minorRead {
		w.minorStacks--
	}
	if w.config.Sleepers != nil {
		w.config.Sleepers.Forget(p.PID)
	}
}

func (w *Watcher) unsettle(p *process) {
	if p.unsettled {
		return
	}
	p.unsettled, w.unsettled = true, append(w.unsettled, p)
	for _, th := range p.threads {
		th.sleepOn(w.previous)
	}
}

// rollCall finds what no change tells of: processes that were there from the start, and the kernel's taking over or giving up.
func (w *Watcher) rollCall(members []*tree.Process) {
	w.rollCalled = w.now
	for _, member := range members {
		if p := w.byProcess[member]; p == nil {
			w.follow(member)
		} else if w.isLeftOut(p) != (len(p.threads) == 0) {
			w.unsettle(p)
		}
	}
}

func (w *Watcher) isLeftOut(p *process) bool {
	return p.Zombie || w.config.Counted != nil && w.config.Counted(p.PID)
}

func (w *Watcher) spend(calls int) {
	w.budget.Spend(w.now, time.Duration(calls)*w.call)
	w.jitter = time.Duration(w.random.Uint64()%jitterCalls) * w.call //nolint:gosec // it is small
}

// hasSpare keeps half of the reserve for long waits, each of which is worth its reading.
func (w *Watcher) hasSpare() bool { return w.budget.Balance(w.now) > w.reserve/2+w.jitter }

func (w *Watcher) isSolvent() bool { return w.budget.Balance(w.now) > 0 }
