// Package upload takes profiles that programs make of themselves: those that Pyroscope's
// SDKs send, and those that Go's net/http/pprof serves. Both come over HTTP, on
// goroutines that sleep in the poller while there is nothing to do.
package upload

import (
	"slices"
	"sync"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/window"
)

const (
	// maxBody bounds a body, both as it is sent and once it is unzipped.
	maxBody = 4 << 20
	// maxMemory bounds a decoded profile, and also all that wait to be collected.
	maxMemory = 4 << 20
)

// report is what one request told of one process.
type report struct {
	pid     int
	source  string
	profile *profiles.Profile
	// allocated gives what a stack has allocated since the last report. It is nil if that is unknown.
	allocated func(profiles.Stack) int64
	// held and live are Go's heap, if they are above 0.
	held, live int64
	// trouble is a reason to note.
	trouble string
}

func (r *report) size() int {
	const ownSize = 512
	if r.profile == nil {
		return ownSize
	}
	return ownSize + r.profile.Size()
}

func (r *report) tell(sink stacks.Sink) {
	if r.trouble != "" {
		sink.Note(window.TopicStacks, r.trouble)
	}
	if r.held > 0 {
		sink.Heap("Go", r.held, r.live)
	}
	if r.profile == nil {
		return
	}
	for stack := range r.profile.Stacks {
		if len(stack.Frames) > stacks.MaxDepth {
			stack.Frames = append(stack.Frames[:stacks.MaxDepth-1], &window.Frame{Function: window.FrameTruncated})
		}
		if stack.CPU > 0 {
			sink.Used(stack.Frames, int(stack.Samples), stack.CPU)
		}
		if stack.Allocated > 0 && r.allocated != nil {
			sink.Allocated(stack.Frames, r.allocated(stack))
		}
	}
}

// tray holds reports until the agent's loop takes them. When it is full, the oldest go.
type tray struct {
	sync.Mutex
	reports []*report
	size    int
}

func (t *tray) put(r *report) {
	t.Lock()
	defer t.Unlock()
	for t.size += r.size(); t.size > maxMemory && len(t.reports) > 0; {
		t.size, t.reports = t.size-t.reports[0].size(), slices.Delete(t.reports, 0, 1)
	}
	t.reports = append(t.reports, r)
}

// take removes the reports of a process.
func (t *tray) take(pid int) (taken []*report) {
	t.Lock()
	defer t.Unlock()
	t.reports = slices.DeleteFunc(t.reports, func(r *report) bool {
		if r.pid == pid {
			t.size, taken = t.size-r.size(), append(taken, r)
		}
		return r.pid == pid
	})
	return taken
}

// source returns that of a process's first report of CPU.
func (t *tray) source(pid int) string {
	t.Lock()
	defer t.Unlock()
	for _, r := range t.reports {
		if r.pid == pid && r.source != "" {
			return r.source
		}
	}
	return ""
}

// weighed completes a Reader of either kind.
type weighed struct {
	stacks.Reporting
	pid    int
	source string
	tray   *tray
}

func (w *weighed) Source() string        { return w.source }
func (w *weighed) Method() stacks.Method { return stacks.Weighed }

func (w *weighed) Collect(_ stacks.Moment, sink stacks.Sink) error {
	for _, r := range w.tray.take(w.pid) {
		r.tell(sink)
	}
	return nil
}
