package perf

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

const (
	mostDescriptors = 2048
	// A process's threads are listed again at most every relistEvery, and one that is no member is forgotten after strayLife.
	relistEvery, strayLife = time.Second, 2 * time.Second

	noteNoRoom  = "some threads that are older than the kernel's sampling have no native stacks, since each takes a descriptor for each processor; give the sandbox fewer processors, or a higher limit on open files"
	noteRefused = "some processes have no native stacks, since they are another user's or are not dumpable; run the agent as their user, or with CAP_SYS_PTRACE"
)

var errNoRoom = errors.New("no descriptors are left for perf events")

// origin is the events that were opened on one thread. They stay open until it and all its heirs have gone.
type origin struct {
	events  []event.Event
	ids     []uint64
	threads int
}

func descriptorAllowance() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It cannot fail.
	return int(min(limit.Cur/4, mostDescriptors))
}

// cover opens events on the members' threads that have inherited none.
func (f *Feed) cover(members []*tree.Process) {
	var bare []*tree.Process
	for _, member := range members {
		p := f.processes[member.PID]
		if !member.Helper && !member.Zombie && (p == nil || p.unsure || member.Threads > len(p.threads) && f.moment.Now >= p.relistAt) {
			bare = append(bare, member)
		}
	}
	// The descriptors may not last for all.
	slices.SortStableFunc(bare, func(a, b *tree.Process) int { return cmp.Compare(b.Active, a.Active) })
	for _, member := range bare {
		p := f.processes[member.PID]
		if p == nil {
			p = &process{pid: member.PID, parent: member.Parent(), knownAt: f.moment.Now, threads: map[int]*origin{}}
			f.processes[p.pid] = p
		}
		// A process that does not run loses nothing by waiting, and under watch there may be hundreds.
		if p.unsure = false; p.relistAt == 0 || member.Active >= p.relistAt-relistEvery {
			f.adopt(p)
		}
	}
}

func (f *Feed) adopt(p *process) {
	p.relistAt = f.moment.Now + relistEvery
	tids, _ := f.FS.Threads(p.pid, nil) // It may have ended.
	if f.probes != nil && !p.followed && len(tids) > 0 {
		f.probes.Follow(p.pid)
		p.followed = true
	}
	for _, tid := range tids {
		if p.threads[tid] != nil {
			continue
		}
		switch from, err := f.openOrigin(tid); {
		case err == nil:
			// It may have started a thread since the listing.
			f.addThread(p, tid, from)
			p.unsure = true
		case errors.Is(err, unix.ESRCH):
		case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
			f.note(window.TopicStacks, noteRefused)
			return
		case errors.Is(err, errNoRoom), errors.Is(err, unix.EMFILE):
			f.note(window.TopicStacks, noteNoRoom)
			p.partial = true
			return
		default:
			f.note(window.TopicStacks, "some threads have no native stacks, since the kernel would not sample them: "+err.Error())
			p.partial = true
			return
		}
	}
}

// openOrigin enables no event until all are open. A child that inherits only some of them then goes
// unannounced, and gets events of its own.
func (f *Feed) openOrigin(tid int) (*origin, error) {
	if f.room < len(f.rings.all) || f.threads >= mostThreads {
		return nil, errNoRoom
	}
	from := &origin{}
	for i := range f.rings.all {
		if err := f.openEvent(from, tid, &f.rings.all[i]); err != nil {
			f.closeOrigin(from)
			return nil, err
		}
	}
	for _, e := range from.events {
		_ = e.Enable() // It fails only for a thread that has gone.
	}
	return from, nil
}

func (f *Feed) openEvent(from *origin, tid int, ring *ring) error {
	e, err := f.sampler.Follow(tid, ring.processor)
	if err != nil {
		return err
	}
	from.events, f.room = append(from.events, e), f.room-1
	id, err := e.ID()
	if err != nil {
		return err
	}
	from.ids, f.origins[id] = append(from.ids, id), from
	if f.probes != nil {
		_ = e.Filter(f.probes.Filter()) // Without it, all samples go to the ring.
	}
	return e.SendTo(ring.Ring)
}

func (f *Feed) closeOrigin(from *origin) {
	for _, e := range from.events {
		e.Close()
		f.room++
	}
	for _, id := range from.ids {
		delete(f.origins, id)
	}
}

// sweep forgets the processes whose exit was not recorded, and those that have left the tree.
func (f *Feed) sweep(members []*tree.Process) {
	if f.moment.Now-f.sweptAt < strayLife/2 {
		return
	}
	f.sweptAt = f.moment.Now
	for _, member := range members {
		if p := f.processes[member.PID]; p != nil {
			p.knownAt = f.moment.Now
		}
	}
	for _, p := range f.processes {
		if f.moment.Now-p.knownAt >= strayLife {
			f.forget(p)
		}
	}
}

// forgetAll closes every origin, so that cover begins afresh.
func (f *Feed) forgetAll() {
	for _, p := range f.processes {
		f.forget(p)
	}
	if f.probes != nil {
		f.probes.DropUsages()
	}
}
