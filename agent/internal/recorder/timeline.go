package recorder

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/window"
)

// busySlice is how long a slice grows while the workload works: less early in a
// run, so that a short one has a trend too.
func busySlice(now time.Duration) time.Duration {
	return min(max(now/8, 50*time.Millisecond), time.Second)
}

// timeline gathers steps into slices. A quiet stretch is one slice while memory stands still,
// and is cut from the work around it, so that streams can be laid over each other.
type timeline struct {
	slices []window.Slice
	// quiet describes the last slice, and ended means that it is not to grow.
	quiet, ended bool
	// firstRSS is the level at which the last slice began.
	firstRSS int64
}

func (t *timeline) add(now time.Duration, step window.Slice, held *memory.Reading, quiet bool) {
	if quiet && step.Idle < step.Wall && step.Idle > 0 {
		// The work that ended the quiet came at the very end.
		calm := sliceOf(held, false)
		calm.Wall, calm.Idle = step.Idle, step.Idle
		t.add(now, calm, held, true)
		step.Wall, step.Idle, quiet = step.Wall-step.Idle, 0, false
	}
	n := len(t.slices)
	// A leak needs next to no CPU, and one slice would hide its climb.
	const noticeable = 256 << 10
	still := quiet && max(held.RSS.Value-t.firstRSS, t.firstRSS-held.RSS.Value) < noticeable
	if n == 0 || t.ended || quiet != t.quiet || !still && t.slices[n-1].Wall >= busySlice(now) {
		if n >= 8*window.MaxSlices {
			t.slices = window.Coarsen(t.slices)
		}
		t.slices, t.quiet, t.ended, t.firstRSS = append(t.slices, step), quiet, false, held.RSS.Value
		return
	}
	t.slices[n-1] = t.slices[n-1].Join(step)
}

// sliceOf returns a reading's levels, or its peaks, as a slice of no length.
func sliceOf(r *memory.Reading, peaks bool) window.Slice {
	high := func(level *memory.Level) int64 {
		if peaks {
			return level.Peak
		}
		return level.Value
	}
	return window.Slice{
		RSS: high(&r.RSS), PSS: high(&r.PSS), Heap: high(&r.Heap), Live: high(&r.Live),
		Sandbox: high(&r.Sandbox), Cache: high(&r.Cache), Tmpfs: high(&r.Tmpfs),
		HeapLow: r.Heap.Value, LiveLow: r.Live.Value,
	}
}

// wasIdle marks the latest stretch as idle after all: quiet is known only once it has lasted.
// It returns how much of that was not a wait already.
func (t *timeline) wasIdle(stretch time.Duration) (added time.Duration) {
	for i := len(t.slices) - 1; i >= 0 && stretch > 0; i-- {
		slice := &t.slices[i]
		idle := min(slice.Wall-slice.Idle, stretch)
		waited := min(slice.BusyWait, idle)
		slice.Idle, slice.BusyWait = slice.Idle+idle, slice.BusyWait-waited
		added, stretch = added+idle-waited, stretch-slice.Wall
	}
	return added
}

// second fills the per-second histograms. Its seconds run on across windows.
type second struct {
	elapsed, cpu time.Duration
	rss, sandbox int64
	hasSandbox   bool
	// peak is the highest of all seconds so far.
	peak int64
}

// add spreads a step's CPU evenly over it. Memory was as held until the step's end.
func (s *second) add(histograms *window.Histograms, step window.Slice, held *memory.Reading) {
	s.hasSandbox = s.hasSandbox || step.Sandbox > 0
	for s.elapsed+step.Wall > time.Second {
		part := time.Second - s.elapsed
		cpu := time.Duration(float64(step.CPU) * float64(part) / float64(step.Wall))
		s.elapsed, s.cpu = time.Second, s.cpu+cpu
		s.rss, s.sandbox = max(s.rss, held.RSS.Value), max(s.sandbox, held.Sandbox.Value)
		s.finish(histograms)
		step.Wall, step.CPU = step.Wall-part, step.CPU-cpu
	}
	s.elapsed, s.cpu = s.elapsed+step.Wall, s.cpu+step.CPU
	s.rss, s.sandbox = max(s.rss, step.RSS), max(s.sandbox, step.Sandbox)
}

// finish counts the second under way. The last of a stream counts although it is partial.
func (s *second) finish(histograms *window.Histograms) {
	histograms.CPUPerSecond.Observe(int64(s.cpu), 1)
	histograms.RSSPerSecond.Observe(s.rss, 1)
	memory := s.rss
	if s.hasSandbox {
		memory = s.sandbox
		histograms.SandboxPerSecond.Observe(s.sandbox, 1)
	}
	*s = second{hasSandbox: s.hasSandbox, peak: max(s.peak, memory)}
	histograms.PeakPerSecond.Observe(s.peak, 1)
}

// spread counts the seconds of a stretch that was not seen as even, and returns the CPU that they took.
func spread(perSecond *window.Histogram, stretch, cpu time.Duration) time.Duration {
	seconds := stretch.Round(time.Second) / time.Second
	if seconds == 0 {
		return 0
	}
	perSecond.Observe(int64(cpu/seconds), int64(seconds))
	return cpu - cpu%seconds
}
