// Package windowtest makes up streams of windows on a simulated clock, and sums
// them again, for the tests of everything that stores or carries windows.
package windowtest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Stored is a window with its record.
type Stored struct {
	*window.Window
	Record []byte
}

// Agent closes windows as a real one does.
type Agent struct {
	// Sandbox describes the windows to come.
	Sandbox window.Sandbox

	t      testing.TB
	random *rand.Rand
	next   window.Link
	now    window.Instant
	paused time.Duration
}

// NewAgent starts a stream. The same seed gives the same windows.
func NewAgent(t testing.TB, seed uint64) *Agent {
	a := &Agent{
		Sandbox: window.Sandbox{ID: "3f9c2a71b0de", Tier: "container", CPUs: 2},
		t:       t,
		random:  rand.New(rand.NewPCG(seed, 1)),
		now:     Origin.Add(time.Duration(seed) * time.Second),
	}
	a.next.Stream = fmt.Sprintf("%016x", a.random.Uint64())
	return a
}

// Stream returns the stream's name.
func (a *Agent) Stream() string { return a.next.Stream }

// Clone returns the agent in a copy of the sandbox, which goes its own way from here.
func (a *Agent) Clone(seed uint64) *Agent {
	clone := *a
	clone.random = rand.New(rand.NewPCG(seed, 2))
	return &clone
}

// Pause puts a break before the next window.
func (a *Agent) Pause(length time.Duration) {
	a.next.AfterBreak, a.paused, a.now = true, length, a.now.Add(length)
}

// Idle closes a window in which nothing ran, after any edits.
func (a *Agent) Idle(wall time.Duration, edits ...func(*window.Window)) Stored {
	w := a.open(wall)
	w.Idle = wall
	return a.close(w, edits)
}

// Busy closes a window of ten seconds with so many samples, after any edits.
func (a *Agent) Busy(samples int, edits ...func(*window.Window)) Stored {
	w := a.open(10 * time.Second)
	w.Programs = map[string]window.Program{}
	stacks := window.NewStackBuilder()
	for range samples {
		program := []string{"python3", "python3", "python3", "cc1"}[a.random.IntN(4)]
		cpu := 1 + a.random.Int64N(int64(w.Wall)/int64(samples))
		stacks.Add(a.stack(program), 1, cpu)
		w.Programs[program] = window.Program{CPU: w.Programs[program].CPU + time.Duration(cpu), Processes: 1, PeakRSS: w.Memory.RSS.Peak}
	}
	if w.Stacks = stacks.Profile(); w.Stacks != nil {
		for _, sample := range w.Stacks.Sample {
			sample.Value[window.ValueWait] = sample.Value[window.ValueCPU] % 3 * sample.Value[window.ValueCPU]
		}
	}
	w.Agent.Samples = int64(samples)
	w.Agent.StackSources = map[string]string{"python3": "memory"}
	w.Transfers.Disk = &window.Flow{In: a.random.Int64N(1 << 20), Out: a.random.Int64N(1 << 20)}
	w.Histograms.Lifetimes.Observe(a.random.Int64N(1e9), 1)
	return a.close(w, edits)
}

// Last is an edit that ends the stream.
func Last(w *window.Window) {
	w.Last, w.Exit = true, &window.Exit{Program: "sh", Code: 3}
}

// Blocked returns an edit that gives a window, as its only stack, a wait of its whole length.
func Blocked(stack ...window.Frame) func(*window.Window) {
	return func(w *window.Window) {
		stacks := window.NewStackBuilder()
		stacks.AddWait(stack, int64(w.Wall))
		w.Stacks = stacks.Profile()
	}
}

// Spike returns an edit that gives a window a peak of RSS.
func Spike(bytes int64, program string) func(*window.Window) {
	return func(w *window.Window) { w.Memory.RSS.Peak, w.Memory.RSS.PeakProgram = bytes, program }
}

func (a *Agent) stack(program string) []window.Frame {
	stack := []window.Frame{{Function: program}}
	if program == "cc1" {
		return append(stack, window.Frame{Function: window.FrameNoStacks})
	}
	// Stacks share their outer calls, and differ more the deeper they go.
	for depth, id := 1, 0; depth < 6 || a.random.IntN(4) > 0; depth++ {
		id = (3*id + a.random.IntN(depth)) % 997
		stack = append(stack, window.Frame{Function: fmt.Sprint("function", id), File: fmt.Sprintf("/app/module%d.py", id%40), Line: 1 + id})
	}
	return stack
}

func (a *Agent) open(wall time.Duration) *window.Window {
	gauge := func(source string) *window.Gauge {
		level := int64(8<<10+a.random.IntN(1<<10)) << 12
		return &window.Gauge{Source: source, Peak: level, PeakProgram: "python3", Last: level, ByteSeconds: level * int64(wall.Seconds())}
	}
	w := &window.Window{
		Sandbox: a.Sandbox, Link: a.next, Start: a.now, Wall: wall, Paused: a.paused,
		Memory: window.Memory{RSS: gauge("statm"), Sandbox: gauge("cgroup v2")},
		Agent:  window.Agent{CPU: time.Duration(a.random.IntN(1e6)), PeakAnonymous: 3 << 20},
		Notes:  []window.Note{{Topic: window.TopicPSS, Reason: "it is the same as RSS here"}},
	}
	w.Nonce = fmt.Sprintf("%08x", a.random.Uint32())
	return w
}

func (a *Agent) close(w *window.Window, edits []func(*window.Window)) Stored {
	for _, edit := range edits {
		edit(w)
	}
	seconds := max(int64(w.Wall.Seconds()), 1)
	w.Histograms.CPUPerSecond.Observe(int64(w.CPU())/seconds, seconds)
	w.Histograms.RSSPerSecond.Observe(w.Memory.RSS.Last, seconds)
	if w.Timeline == nil {
		w.Timeline = []window.Slice{{Wall: w.Wall, Idle: w.Idle, CPU: w.CPU(), RSS: w.Memory.RSS.Peak, Sandbox: w.Memory.Sandbox.Peak}}
	}
	w.Totals.Wall += w.Wall
	w.Totals.CPU += w.CPU()
	w.Totals.AgentCPU += w.Agent.CPU
	record, err := window.Encode(w)
	if err != nil {
		a.t.Errorf("encode window %d: %v", w.Seq, err)
	}
	a.next = window.Link{Stream: w.Stream, Seq: w.Seq + 1, Parent: w.ID, Totals: w.Totals}
	a.now, a.paused = w.End(), 0
	return Stored{w, record}
}

// Sum has a figure of each kind that merging must conserve. Sums can be compared with ==.
type Sum struct {
	Originals                      uint64
	Wall, Idle, Paused             time.Duration
	CPU, PythonCPU, AgentCPU       time.Duration
	StackCPU, StackSamples         int64
	StackWait                      int64
	SliceWall, SliceIdle, SliceCPU time.Duration
	Seconds, SecondsCPU, Lifetimes int64
	ByteSeconds, DiskIn, OOMKills  int64
	Peak, SlicePeak                int64
}

// Add adds windows to the sum.
func (s *Sum) Add(windows ...*window.Window) {
	for _, w := range windows {
		s.Originals += w.Originals()
		s.Wall += w.Wall
		s.Idle += w.Idle
		s.Paused += w.Paused
		s.CPU += w.CPU()
		s.PythonCPU += w.Programs["python3"].CPU
		s.AgentCPU += w.Agent.CPU
		if w.Stacks != nil {
			for _, sample := range w.Stacks.Sample {
				s.StackCPU += sample.Value[window.ValueCPU]
				s.StackWait += sample.Value[window.ValueWait]
				s.StackSamples += sample.Value[window.ValueSamples]
			}
		}
		for _, slice := range w.Timeline {
			s.SliceWall += slice.Wall
			s.SliceIdle += slice.Idle
			s.SliceCPU += slice.CPU
			s.SlicePeak = max(s.SlicePeak, slice.RSS)
		}
		seconds, cpu := w.Histograms.CPUPerSecond.Total()
		lifetimes, _ := w.Histograms.Lifetimes.Total()
		s.Seconds, s.SecondsCPU, s.Lifetimes = s.Seconds+seconds, s.SecondsCPU+cpu, s.Lifetimes+lifetimes
		if rss := w.Memory.RSS; rss != nil {
			s.ByteSeconds += rss.ByteSeconds
			s.Peak = max(s.Peak, rss.Peak)
		}
		if w.Transfers.Disk != nil {
			s.DiskIn += w.Transfers.Disk.In
		}
		for _, kill := range w.OOMKills {
			s.OOMKills += kill.Count
		}
	}
}

// SumOf returns the sum of windows.
func SumOf(windows ...*window.Window) (s Sum) {
	s.Add(windows...)
	return s
}
