package profiler

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

const (
	// Threads that have used no CPU for coldAfter are read only when the process
	// has CPU that the others do not explain, and then coldPerSample at a time.
	coldAfter     = 500 * time.Millisecond
	coldPerSample = 32
	unexplained   = 2 * time.Millisecond
)

type thread struct {
	id    int
	clock ThreadClock
	cpu   time.Duration
	// owed is CPU that waits for the thread to be caught running. A sleeping
	// thread's stack says nothing of where its time went.
	owed   time.Duration
	active time.Duration
	// running and ranBefore are its state at this sample and at the last, when it was owed owedBefore.
	running, ranBefore bool
	owedBefore         time.Duration
	// unpaid are the samples that will share owed, and last is the latest in this window.
	unpaid []nodeID
	last   nodeID
}

// threadSet follows the threads of one process. While there is only one, it
// has the process's CPU and state, and no files of its own are read.
type threadSet struct {
	only thread
	all  []*thread
	// stale means that a thread has gone.
	stale bool
	// A round of the cold threads has reached coldNext, and has yet to explain sought.
	coldNext int
	sought   time.Duration
	// The clocks were last read at readAt. heirs are the last samples of the threads that worked until then, and have ended since.
	// Those threads had time to use bequest at most.
	readAt, bequest time.Duration
	heirs           []nodeID
}

func (s *threadSet) unpaid() int {
	samples := len(s.only.unpaid)
	for _, th := range s.all {
		samples += len(th.unpaid)
	}
	return samples
}

func (s *threadSet) close() {
	for _, th := range s.all {
		th.clock.Close()
	}
	*s = threadSet{}
}

func (p *Profiler) sampleThreads(t *target, now time.Duration) {
	set := &t.threads
	if t.process.Threads <= 1 {
		if set.all != nil {
			p.settleThreads(t)
			set.close()
		}
		set.only.id, set.only.owed = t.process.PID, t.unplaced
		p.visit(t, &set.only, t.process.Running)
		return
	}
	if set.stale || len(set.all) != t.process.Threads {
		p.listThreads(t, now)
	}
	p.readClocks(t, now)
	for _, th := range set.all {
		if t.reader == nil {
			return
		}
		p.visit(t, th, now-th.active < coldAfter && th.clock.Running())
	}
}

func (p *Profiler) visit(t *target, th *thread, running bool) {
	if th.ranBefore, th.running = th.running, running; running {
		p.sampleThread(t, th)
	} else if th.ranBefore && t.method == stacks.Sighted {
		t.reports.creditRest(th)
	}
	th.owedBefore = th.owed
}

func (p *Profiler) listThreads(t *target, now time.Duration) {
	set := &t.threads
	ids := p.threads.List(t.process.PID)
	slices.Sort(ids)
	known := make(map[int]bool, len(set.all))
	set.all = slices.DeleteFunc(set.all, func(th *thread) bool {
		_, alive := slices.BinarySearch(ids, th.id)
		if known[th.id] = true; !alive {
			set.bequeath(th, now)
			p.settleThread(t, th)
			th.clock.Close()
		}
		return !alive
	})
	for _, id := range ids {
		if known[id] {
			continue
		}
		th := &thread{id: id, clock: p.threads.Open(t.process.PID, id), active: now - coldAfter}
		th.cpu, _ = th.clock.CPU()
		// Its time before now is unplaced if it is new. If it is old, that time may have been placed long ago.
		if th.cpu <= t.unplaced {
			th.owed = th.cpu
		}
		if len(ids) <= coldPerSample || th.owed > unexplained {
			th.active = now
		}
		set.all = append(set.all, th)
	}
	set.stale = false
}

func (p *Profiler) readClocks(t *target, now time.Duration) {
	set := &t.threads
	var owed time.Duration
	for _, th := range set.all {
		if now-th.active < coldAfter {
			set.readClock(th, now)
		}
		owed += th.owed
	}
	if set.coldNext == 0 {
		set.sought = t.unplaced - owed
	}
	for read := 0; read < coldPerSample && set.sought > unexplained; set.coldNext++ {
		if set.coldNext >= len(set.all) {
			p.payHeirs(t, max(min(set.sought, t.unplaced-owed), 0))
			set.sought = 0
		} else if th := set.all[set.coldNext]; now-th.active >= coldAfter {
			gained := set.readClock(th, now)
			set.sought, owed = set.sought-gained, owed+gained
			read++
		}
	}
	if set.readAt = now; set.sought <= unexplained {
		set.coldNext, set.heirs, set.bequest = 0, set.heirs[:0], 0
	}
}

// bequeath keeps the samples of a thread that has ended, since its clock can no longer tell what they are owed.
func (s *threadSet) bequeath(th *thread, now time.Duration) {
	if th.last == 0 || !th.running && th.active < s.readAt {
		return
	}
	if s.heirs, s.bequest = append(s.heirs, th.unpaid...), s.bequest+now-s.readAt; len(th.unpaid) == 0 {
		s.heirs = append(s.heirs, th.last)
	}
}

// payHeirs places CPU that no live thread accounts for. What is beyond the bequest is from threads that were never seen.
func (p *Profiler) payHeirs(t *target, cpu time.Duration) {
	inherited := min(cpu, t.threads.bequest)
	p.placeEvenly(t, t.threads.heirs, inherited)
	p.place(t, p.tally.bracketed(p.shareOf(p.admitted(t.program), t.process, 0), window.FrameNotSampled), cpu-inherited)
}

// advance shares the process's CPU since the threads' clocks were read among
// those that were running then, as if their clocks had been read again.
func (s *threadSet) advance(unplaced time.Duration) {
	var running time.Duration
	for _, th := range s.all {
		if unplaced -= th.owed; th.running {
			running++
		}
	}
	for _, th := range s.all {
		if th.running && unplaced > 0 {
			th.cpu, th.owed = th.cpu+unplaced/running, th.owed+unplaced/running
		}
	}
}

func (s *threadSet) readClock(th *thread, now time.Duration) time.Duration {
	cpu, ok := th.clock.CPU()
	if !ok {
		s.stale = true
		s.bequeath(th, now)
	}
	if cpu <= th.cpu {
		return 0
	}
	gained := cpu - th.cpu
	th.cpu, th.owed, th.active = cpu, th.owed+gained, now
	return gained
}
