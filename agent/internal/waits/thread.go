package waits

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	// A sleep is long once it has been seen to last for longSleep. The agent looks once more before it dozes.
	longSleep = 30 * time.Millisecond
	// A thread that used more than wakingCPU has set off the agent's timer, so it was asleep until shortly before the look.
	wakingCPU = 10 * time.Millisecond
	// A thread other than the first, with none of a runtime's frames, counts for creditFactor times as long
	// as it has worked, and mostCredit at a stretch. So pools and service threads do not drown the rest.
	creditFactor, leastCredit, mostCredit = 5, 10 * time.Millisecond, 5 * time.Second
	// clockLag is how far a CPU clock may be behind.
	clockLag = 20 * time.Millisecond
	// Sleeps that no look saw are seldom longer in all than so many gaps between looks. More than that is time stolen by a host.
	unseenGaps = 4
)

type thread struct {
	id int
	// seen means that it has been observed, and ownClock that cpu is the thread's and not the process's.
	first, seen, ownClock, gone bool
	// ours means that a hook started it.
	ours bool
	// at is the time up to which it is accounted for.
	at, cpu, delayed time.Duration
	// ran is when its clock last moved.
	ran, credit time.Duration
	checked     int

	// These describe the present sleep. found is the look that first saw it, and slept what has not been handed over.
	asleep, read       bool
	fell, found, slept time.Duration
	tries              int
	// askAgain is when frames that hold only for now are next doubted, or 0.
	askAgain         time.Duration
	frames           []*window.Frame
	hasRuntimeFrames bool

	// unseen is time off the processor between looks that found it running, over so many gaps of so long in all.
	unseen, gapTime time.Duration
	gaps            int
	// Short sleeps are sampled, while nearly all long ones are read. So each kind stands only for its like.
	short, long pool
}

// pool is the time of sleeps whose stacks were not read, and the latest like them that was.
type pool struct {
	time   time.Duration
	frames []*window.Frame
}

func (th *thread) needsStack() bool {
	return th.asleep && !th.ours && (!th.read || th.askAgain > 0 && th.at >= th.askAgain)
}

func (th *thread) isLong() bool { return th.at-th.fell >= longSleep }

func (th *thread) earn(cpu time.Duration) {
	th.credit = min(th.credit+creditFactor*min(cpu, mostCredit), mostCredit)
}

// sleepOn takes a thread that was asleep to be so still.
func (th *thread) sleepOn(until time.Duration) {
	if th.asleep && !th.gone && until > th.at {
		th.slept, th.at = th.slept+until-th.at, until
	}
}

// useClock changes between the process's clock and the thread's own. The process has gained so much meanwhile.
func (th *thread) useClock(own bool, cpu, gained time.Duration) {
	if th.ownClock != own {
		th.ownClock, th.cpu = own, cpu-gained
	}
}

// observe accounts for a thread's time up to now, and reports whether it woke or fell asleep.
func (w *Watcher) observe(p *process, th *thread, state State) bool {
	if !th.seen {
		th.seen, th.cpu, th.delayed = true, state.CPU, state.Delayed
		if th.at = w.now; !p.Preexisting {
			th.earn(state.CPU)
		}
	}
	if th.asleep && !state.Running && state.CPU == th.cpu {
		th.sleepOn(w.now)
		return false
	}
	gap, gained, wasAsleep := w.now-th.at, max(state.CPU-th.cpu, 0), th.asleep
	if gained > 0 {
		th.ran = w.now
	}
	th.unseen -= max(state.Delayed-th.delayed, 0)
	th.at, th.cpu, th.delayed = w.now, state.CPU, state.Delayed
	defer th.earn(gained) // for the waits to come
	if !wasAsleep && state.Running {
		th.unseen, th.gapTime, th.gaps = th.unseen+gap-gained, th.gapTime+gap, th.gaps+1
		return false
	}

	off := th.takeUnseen(gap - gained)
	if wasAsleep {
		before := off
		if !state.Running && gained <= wakingCPU {
			before /= 2
		}
		th.slept, off = th.slept+before, off-before
		w.wake(p, th, w.now-gap)
	}
	th.asleep, th.read, th.fell, th.found, th.slept = !state.Running, false, w.now, w.now, off
	th.tries, th.askAgain = 0, 0
	if gained == 0 && th.ran > 0 {
		th.fell = th.ran // which is what the agent's dozing counts from
	}
	return true
}

// takeUnseen ends a stretch of running, and returns the time off the processor in its last gap, less what clocks have since made up.
func (th *thread) takeUnseen(off time.Duration) time.Duration {
	if th.unseen > 0 && th.gaps > 0 {
		th.short.time += min(th.unseen, unseenGaps*th.gapTime/time.Duration(th.gaps))
	}
	off += min(th.unseen, 0)
	th.unseen, th.gapTime, th.gaps = max(min(off, 0), -clockLag), 0, 0
	return max(off, 0)
}

// wake ends a sleep that was last seen at a time.
func (w *Watcher) wake(p *process, th *thread, lastSeen time.Duration) {
	like := &th.short
	if lastSeen-th.fell >= longSleep {
		like = &th.long
	}
	if like.time += th.slept; th.read {
		like.frames = th.frames
		w.hand(p, th, th.frames, &like.time)
	}
	p.woke = w.now
}

// settle hands over all of a thread's waits.
func (w *Watcher) settle(p *process, th *thread, now time.Duration) {
	th.sleepOn(now)
	switch {
	case th.read:
		w.hand(p, th, th.frames, &th.slept)
	case th.isLong():
		w.hand(p, th, nil, &th.slept)
	default:
		th.short.time, th.slept = th.short.time+th.slept, 0
	}
	for _, like := range [...]*pool{&th.short, &th.long} {
		// The next window may be another tool's.
		w.hand(p, th, like.frames, &like.time)
		like.frames = nil
	}
}

// hand gives away a time, or the part of it that counts.
func (w *Watcher) hand(p *process, th *thread, frames []*window.Frame, owed *time.Duration) {
	wait := *owed
	if *owed = 0; !th.first && !th.hasRuntimeFrames {
		if th.credit < leastCredit {
			return
		}
		wait = min(wait, th.credit)
		th.credit -= wait
	}
	if wait > 0 && !th.ours {
		w.config.Add(p.Process, th.id, frames, wait)
	}
}

// keep gives the present sleep its stack. Frames that have been handed over are never written to.
func (th *thread) keep(frames []*window.Frame) {
	if th.read = true; !slices.Equal(frames, th.frames) {
		th.frames = slices.Clone(frames)
	}
}
