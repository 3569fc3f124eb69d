package waits

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
)

const (
	// Threads beyond these bounds are not followed, but for each process's first.
	maxThreadsOfOne, maxThreads = 256, 2048
	// A thread that has not run for coldAfter is read in turn, coldPerSurvey at a time.
	coldAfter, coldPerSurvey = 2 * time.Second, 8
	// While surveys of a busy process find nothing new, the time between them doubles.
	leastPause, mostPause, mostDearPause = 10 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond
	// A process is fitful for so long after one of its threads woke.
	fitfulFor    = time.Second
	readsPerTurn = 16

	stateCalls, coldStateCalls, listCalls = 2, 5, 6
)

type process struct {
	*tree.Process
	// threads begins with the first. It is empty while the process is left out.
	threads []*thread
	// since is when it began to run its program, moved when its clock last did, and woke when a thread last did.
	since, moved, woke time.Duration
	// cpu is its clock at the last look, and surveyedCPU when its threads were last observed.
	cpu, surveyedCPU time.Duration

	// listed is how many threads it had when they were listed, and 0 if the list is stale.
	listed int
	// unchecked counts the threads that have not been read since it last ran, and next is the one whose turn it is.
	unchecked, next   int
	pause, nextSurvey time.Duration

	unsettled, dropped bool
	// unwound means that a native stack has been read, and minorRead that it counts among Watcher.minorStacks.
	unwound, minorRead bool
}

// visit brings a process up to date, and reports whether the next look should too.
func (w *Watcher) visit(p *process) bool {
	if w.isLeftOut(p) {
		w.release(p)
		return false
	}
	if len(p.threads) == 0 {
		p.threads, p.listed = []*thread{{id: p.PID, first: true, at: w.now, cpu: p.CPU()}}, 1
		p.cpu, p.surveyedCPU, p.moved, p.unchecked = p.CPU(), p.CPU(), w.now, 1
		w.threads++
	}
	if p.CPU() != p.cpu || p.Running {
		p.cpu, p.moved, p.unchecked = p.CPU(), w.now, len(p.threads)
	}
	// Whether a stack may be read is decided before the state is known, or waits that follow work would be favoured.
	turn := w.hasSpare()
	switch still, stale := w.now-p.moved >= longSleep, p.listed != p.Threads; {
	case p.Threads <= 1:
		w.observeOnly(p)
	case !stale && p.unchecked == 0 && !slices.ContainsFunc(p.threads, func(th *thread) bool { return !th.asleep }):
		for _, th := range p.threads {
			th.sleepOn(w.now)
		}
	case still && w.isSolvent() && (turn || !p.isMinor()), turn && (stale || w.now >= p.nextSurvey):
		w.survey(p)
	default:
		return true
	}
	reads, unsettled := 0, p.unchecked > 0
	for _, th := range p.threads {
		if th.needsStack() && th.at == w.now && w.isSolvent() && (turn && reads < readsPerTurn || th.isLong() && !p.isMinor()) {
			w.readStack(p, th)
			reads++
		}
		unsettled = unsettled || !th.asleep || th.needsStack() || th.askAgain > 0
	}
	if turn && reads == 0 && p.Threads <= 1 && p.woke > 0 && w.now-p.woke < fitfulFor {
		w.spend(stackCalls) // the turn is used up all the same
	}
	return unsettled
}

// observeOnly takes the state of a process's only thread from the tree.
func (w *Watcher) observeOnly(p *process) {
	w.forget(p, func(th *thread) bool { return !th.first })
	th, state := p.threads[0], State{CPU: p.CPU(), Running: p.Running}
	state.Delayed, p.listed, p.unchecked = th.delayed, 1, 0
	th.useClock(false, state.CPU, p.CPU()-p.surveyedCPU)
	moved := state.CPU != th.cpu || state.Running || !th.asleep
	if moved && (th.asleep || !state.Running) && !w.config.DearCalls && w.isSolvent() {
		w.spend(stateCalls)
		if own, ok := w.config.Threads.Read(p.PID, th.id); ok {
			state.Delayed = own.Delayed
		}
	}
	w.observe(p, th, state)
	p.surveyedCPU = p.CPU()
}

// survey reads the threads that have run lately, and some of the others.
func (w *Watcher) survey(p *process) {
	changed := p.listed != p.Threads
	if changed {
		w.list(p)
	}
	cold := 0
	for range p.threads {
		p.next = (p.next + 1) % len(p.threads)
		th := p.threads[p.next]
		if !w.isWarm(th) {
			if cold++; cold > coldPerSurvey || !w.isSolvent() {
				p.next += len(p.threads) - 1
				break
			}
		}
		changed = w.check(p, th) || changed
		p.unchecked = max(p.unchecked-1, 0)
	}
	for _, th := range p.threads {
		if w.isWarm(th) && !th.gone && th.checked != w.looks && w.isSolvent() {
			changed = w.check(p, th) || changed
		}
	}
	w.forget(p, func(th *thread) bool { return th.gone && !th.first })
	longest := mostPause
	if w.config.DearCalls {
		longest = mostDearPause
	}
	if p.pause = min(max(2*p.pause, leastPause), longest); changed {
		p.pause = 0
	}
	p.nextSurvey, p.surveyedCPU = w.now+p.pause, p.CPU()
}

func (w *Watcher) isWarm(th *thread) bool {
	return th.first || th.seen && (!th.asleep || th.ran > 0 && w.now-th.ran < coldAfter)
}

// check reads a thread, and reports whether it woke or fell asleep.
func (w *Watcher) check(p *process, th *thread) bool {
	if th.checked = w.looks; w.isWarm(th) {
		w.spend(stateCalls)
	} else {
		w.spend(coldStateCalls)
	}
	state, ok := w.config.Threads.Read(p.PID, th.id)
	if !ok {
		// The first thread may end before the others, and then stays in the list.
		if w.settle(p, th, w.now); !th.first {
			p.listed = 0
		}
		th.gone, th.asleep, th.read, th.askAgain = true, true, true, 0
		return !th.first
	}
	th.useClock(true, state.CPU, p.CPU()-p.surveyedCPU)
	return w.observe(p, th, state)
}

func (w *Watcher) list(p *process) {
	ids := w.config.Threads.List(p.PID)
	w.spend(listCalls + len(ids)/8)
	slices.Sort(ids)
	w.forget(p, func(th *thread) bool {
		_, alive := slices.BinarySearch(ids, th.id)
		return !alive && !th.first
	})
	known := make(map[int]bool, len(p.threads))
	for _, th := range p.threads {
		known[th.id] = true
	}
	for _, id := range ids {
		if !known[id] && len(p.threads) < maxThreadsOfOne && w.threads < maxThreads+len(w.all) {
			p.threads = append(p.threads, &thread{id: id, at: w.now, ownClock: true})
			w.threads++
		}
	}
	p.listed, p.unchecked = p.Threads, len(p.threads)
}

// forget settles some threads for the last time.
func (w *Watcher) forget(p *process, which func(*thread) bool) {
	p.threads = slices.DeleteFunc(p.threads, func(th *thread) bool {
		if !which(th) {
			return false
		}
		w.settle(p, th, w.now)
		w.config.Threads.Forget(th.id)
		w.threads--
		return true
	})
}

func (w *Watcher) release(p *process) { w.forget(p, func(*thread) bool { return true }) }
