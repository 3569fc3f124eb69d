package waits

import (
	"errors"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

const (
	// What a stack costs to read, and what the first native one of a process costs besides.
	stackCalls, nativeCalls, mappingCalls = 8, 20, 120
	// maxTries bounds the looks at which a runtime is asked for one sleep's stack.
	maxTries = 16
	// Frames that hold only for now are asked for again after firstDoubt, and then each time that the sleep has doubled.
	firstDoubt = 200 * time.Millisecond
	// A process is minor until it has used minorCPU. There can be thousands, so only maxMinorStacks are read.
	minorCPU, maxMinorStacks = 10 * time.Millisecond, 64
)

func (p *process) isMinor() bool { return p.CPU() < minorCPU || p.Preexisting && p.woke == 0 }

// readStack reads where a thread sleeps, unless that should wait for a later look.
func (w *Watcher) readStack(p *process, th *thread) {
	if p.isMinor() && !p.minorRead {
		if w.now-p.since < longSleep {
			return // most are gone by then
		}
		if w.minorStacks >= maxMinorStacks {
			th.keep(nil)
			return
		}
		p.minorRead = true
		w.minorStacks++
	}
	frames, err := w.runtimeStack(p, th)
	th.tries, th.askAgain = th.tries+1, 0
	if errors.Is(err, stacks.ErrPending) && len(frames) > 0 {
		if err = nil; th.tries < maxTries {
			th.askAgain = w.now + max(w.now-th.found, firstDoubt)
		}
	} else if th.tries < maxTries && (errors.Is(err, stacks.ErrPending) || errors.Is(err, stacks.ErrTorn)) {
		return
	}
	ofRuntime := err == nil && len(frames) > 0
	if !ofRuntime {
		frames = w.nativeStack(p, th)
	} else if !th.first && w.config.IsOurs(frames[len(frames)-1]) {
		th.ours = true
		return
	}
	if len(frames) > 0 {
		w.buffer = frames
		// If it has woken since its state was read, this is where it works and not where it waits.
		w.spend(stateCalls)
		if state, ok := w.config.Threads.Read(p.PID, th.id); !ok || state.Running {
			return
		}
	}
	th.keep(frames)
	th.hasRuntimeFrames = ofRuntime
}

func (w *Watcher) runtimeStack(p *process, th *thread) ([]*window.Frame, error) {
	reader := w.config.ReaderOf(p.Process)
	if reader == nil {
		return nil, nil
	}
	w.spend(stackCalls)
	return reader.Waiting(th.id, w.config.Epoch+th.found, w.buffer[:0])
}

func (w *Watcher) nativeStack(p *process, th *thread) []*window.Frame {
	if w.config.Sleepers == nil || !th.first && th.credit < leastCredit {
		return nil
	}
	if w.spend(nativeCalls); !p.unwound {
		p.unwound = true
		w.spend(mappingCalls)
	}
	return w.config.Sleepers.Waiting(p.PID, th.id, w.buffer[:0])
}
