// Package recorder turns a series of looks into a chain of windows. It reads no
// clock: times are arguments, counted from the start of the run.
package recorder

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

// Step is what one look found.
type Step struct {
	Now time.Duration
	// CPU is what the workload used since the last step.
	CPU    time.Duration
	Memory *memory.Reading
	// Quiet means that the workload has used next to no CPU since QuietSince.
	Quiet      bool
	QuietSince time.Duration
	// Waited is the time since the last step that the workload marked as a wait.
	Waited time.Duration
	// Throttled means that the budget held the rate down since the last step.
	Throttled bool
}

// Recorder holds the open window of a stream.
type Recorder struct {
	sandbox window.Sandbox
	nonce   func() string
	open    *window.Window
	now     time.Duration

	gauges   gauges
	timeline timeline
	second   second
	waiting  waiting
	// quietSince starts the idle gap that is under way, if quiet is set.
	quiet      bool
	quietSince time.Duration
}

// New opens the first window of a stream that starts at start.
func New(sandbox window.Sandbox, stream string, start window.Instant, nonce func() string) *Recorder {
	r := &Recorder{sandbox: sandbox, nonce: nonce}
	r.begin(window.Link{Stream: stream}, start)
	return r
}

func (r *Recorder) begin(link window.Link, start window.Instant) {
	link.Nonce = r.nonce()
	r.open = &window.Window{Sandbox: r.sandbox, Link: link, Start: start}
	r.gauges.begin()
	r.timeline, r.waiting = timeline{}, waiting{}
}

// Restart makes the open window the first of another stream, in a sandbox of another name.
func (r *Recorder) Restart(sandboxID, stream string) {
	r.sandbox.ID = sandboxID
	r.open.Sandbox, r.open.Link, r.open.Paused, r.open.Unobserved = r.sandbox, window.Link{Stream: stream, Nonce: r.nonce()}, 0, 0
}

// Open is the window being filled, for others to add to.
func (r *Recorder) Open() *window.Window { return r.open }

// Add records the time since the last step.
func (r *Recorder) Add(step Step) {
	elapsed := step.Now - r.now
	slice := window.Slice{Wall: elapsed, CPU: step.CPU}
	if r.quiet {
		slice.Idle = max(elapsed-step.CPU, 0)
		if step.Quiet {
			slice.Idle = elapsed
		}
	}
	slice.BusyWait = max(min(step.Waited, elapsed)-slice.Idle, 0)
	held := r.gauges.last
	r.waiting.add(slice.Idle+slice.BusyWait, &held)
	r.gauges.add(elapsed, step.Memory)
	// Until this look, memory stood at the last one's level.
	slice = slice.Join(sliceOf(&held, false)).Join(sliceOf(step.Memory, true))
	r.timeline.add(step.Now, slice, &held, r.quiet)
	if r.open.Wall == 0 {
		lead, cpu := overlay.Lead(r.open, slice)
		slice.CPU -= spread(&r.open.Histograms.CPUPerSecond, lead, cpu)
	}
	r.second.add(&r.open.Histograms, slice, &held)
	if step.Throttled {
		r.open.Agent.Throttled += elapsed
	}
	r.open.Wall += elapsed
	r.now = step.Now

	switch {
	case step.Quiet && !r.quiet:
		r.waiting.add(r.timeline.wasIdle(step.Now-step.QuietSince), step.Memory)
		r.quietSince = step.QuietSince
	case !step.Quiet && r.quiet:
		r.endIdleGap(step.Now - min(step.CPU, elapsed))
	}
	r.quiet = step.Quiet
}

// EndSlice makes the next step begin a slice of the timeline.
func (r *Recorder) EndSlice() { r.timeline.ended = true }

func (r *Recorder) endIdleGap(end time.Duration) {
	r.open.Histograms.IdleGaps.Observe(int64(end-r.quietSince), 1)
}

// Close ends the open window at the last step, and returns it with its record.
// The next window opens where it ended.
func (r *Recorder) Close(last bool) (*window.Window, []byte, error) {
	w := r.open
	if last {
		if r.quiet {
			r.endIdleGap(r.now)
		}
		r.second.finish(&w.Histograms)
	}
	w.Last = last
	r.gauges.fill(&w.Memory)
	w.Waiting = window.Waiting{RSSByteSeconds: int64(r.waiting.rss), SandboxByteSeconds: int64(r.waiting.sandbox)}
	w.Timeline = window.Coarsen(r.timeline.slices)
	for _, slice := range w.Timeline {
		w.Idle += slice.Idle
	}
	w.Totals.Wall += w.Wall
	w.Totals.CPU += w.CPU()
	w.Totals.AgentCPU += w.Agent.CPU
	record, err := window.Encode(w)
	r.begin(window.Link{Stream: w.Stream, Seq: w.Seq + 1, Parent: w.ID, Totals: w.Totals}, w.End())
	return w, record, err
}

// Break restarts the open window, which must be empty, after time that was not
// seen or a step of the wall clock. The wall clock shows start at now.
func (r *Recorder) Break(now time.Duration, start window.Instant, paused, unobserved time.Duration) {
	w := r.open
	w.AfterBreak, w.Start, w.Paused, w.Unobserved = true, start, paused, unobserved
	r.quietSince += now - r.now
	r.now = now
}
