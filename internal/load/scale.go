package load

import (
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/window"
)

// scaling stretches a window to another length, and multiplies its use of CPU and memory. Its books still balance.
type scaling struct {
	wall        time.Duration
	cpu, memory float64
	// idle makes it idle throughout. Its CPU then does not grow with its length.
	idle bool

	time float64
}

func times[T ~int64](factor float64, values ...*T) {
	for _, value := range values {
		*value = T(float64(*value) * factor)
	}
}

// apply changes w, and returns its stacks with their new values.
func (s scaling) apply(w *window.Window, stacks *profile.Profile) []profile.Sample {
	if s.time = float64(s.wall) / float64(w.Wall); s.idle {
		s.cpu *= min(s.time, 1)
	} else {
		s.cpu *= s.time
	}
	// These happen once in a sandbox's life, or belong to the recorded run alone.
	w.Exit, w.OOMKills, w.Paused, w.Unobserved, w.Foreign = nil, nil, 0, 0, ""
	w.Caller, w.Marks.Calls = window.TraceContext{}, nil

	w.Timeline, w.Wall = w.Slices(), s.wall
	samples := s.programs(w, stacks)
	s.timeline(w)
	s.gauges(w)
	s.marks(&w.Marks)
	times(s.cpu, &w.Agent.CPU)
	times(s.time, &w.Agent.Throttled)
	observeSeconds(w)
	return samples
}

func (s scaling) programs(w *window.Window, stacks *profile.Profile) (samples []profile.Sample) {
	before, after := map[string]time.Duration{}, map[string]time.Duration{}
	if stacks != nil {
		for _, sample := range stacks.Sample {
			scaled := profile.Sample{Location: sample.Location, Label: sample.Label, Value: append([]int64(nil), sample.Value...)}
			times(s.cpu, &scaled.Value[window.ValueCPU])
			times(s.time, &scaled.Value[window.ValueWait])
			program := sample.Location[len(sample.Location)-1].Line[0].Function.Name
			before[program] += time.Duration(sample.Value[window.ValueCPU])
			after[program] += time.Duration(scaled.Value[window.ValueCPU])
			samples = append(samples, scaled)
		}
	}
	for name, program := range w.Programs {
		withoutStack := max(program.CPU-before[name], 0)
		times(s.cpu, &withoutStack)
		times(s.memory, &program.PeakRSS)
		program.CPU = after[name] + withoutStack
		w.Programs[name] = program
	}
	return samples
}

func (s scaling) timeline(w *window.Window) {
	if s.idle {
		whole := w.Timeline[0]
		for _, next := range w.Timeline[1:] {
			whole = whole.Join(next)
		}
		w.Timeline = []window.Slice{whole}
	}
	wallLeft, cpuLeft := w.Wall, w.CPU()
	w.Idle = 0
	for i := range w.Timeline {
		slice := &w.Timeline[i]
		times(s.time, &slice.Wall, &slice.Idle, &slice.BusyWait)
		times(s.cpu, &slice.CPU)
		times(s.memory, &slice.RSS, &slice.PSS, &slice.Heap, &slice.Sandbox, &slice.Live, &slice.Cache, &slice.Tmpfs, &slice.HeapLow, &slice.LiveLow)
		slice.Wall, slice.CPU = min(slice.Wall, wallLeft), min(slice.CPU, cpuLeft)
		if i == len(w.Timeline)-1 {
			slice.Wall, slice.CPU = wallLeft, cpuLeft
		}
		if slice.Idle = min(slice.Idle, slice.Wall); s.idle {
			slice.Idle = slice.Wall
		}
		slice.BusyWait = min(slice.BusyWait, slice.Wall-slice.Idle)
		wallLeft, cpuLeft, w.Idle = wallLeft-slice.Wall, cpuLeft-slice.CPU, w.Idle+slice.Idle
	}
}

func (s scaling) gauges(w *window.Window) {
	m := &w.Memory
	for _, gauge := range []*window.Gauge{m.RSS, m.PSS, m.Heap, m.Live, m.Sandbox, m.WorkingSet, m.Cache, m.Tmpfs} {
		if gauge != nil {
			times(s.memory, &gauge.Peak, &gauge.Last)
			times(s.memory*s.time, &gauge.ByteSeconds)
		}
	}
	if c := m.Classes; c != nil {
		times(s.memory, &c.Heap, &c.Anonymous, &c.File, &c.Shared, &c.Stack)
	}
	for i := range m.Allocators {
		times(s.memory, &m.Allocators[i].Held, &m.Allocators[i].Live)
	}
	m.Limit *= 2 // the most that memory is multiplied by
	times(s.memory*s.time, &w.Waiting.RSSByteSeconds, &w.Waiting.SandboxByteSeconds)
}

func (s scaling) marks(m *window.Marks) {
	for i := range m.Activities {
		a := &m.Activities[i]
		times(s.time, &a.Wall)
		times(s.cpu, &a.CPU, &a.Nested, &a.Shared)
		times(s.memory, &a.PeakRSS)
	}
	for i := range m.Spans {
		span := &m.Spans[i]
		times(s.time, &span.Offset, &span.Wall)
		span.Offset = min(span.Offset, s.wall)
		span.Wall = min(span.Wall, s.wall-span.Offset)
	}
}

// observeSeconds makes the histograms of each second again, from the timeline.
func observeSeconds(w *window.Window) {
	h := &w.Histograms
	h.CPUPerSecond, h.RSSPerSecond, h.SandboxPerSecond, h.PeakPerSecond = nil, nil, nil, nil
	var end time.Duration
	var peak int64
	for _, slice := range w.Timeline {
		seconds := int64((end+slice.Wall)/time.Second - end/time.Second)
		end, peak = end+slice.Wall, max(peak, slice.Sandbox, slice.RSS)
		if seconds == 0 {
			continue
		}
		h.CPUPerSecond.Observe(int64(float64(slice.CPU)/slice.Wall.Seconds()), seconds)
		if w.Memory.RSS != nil {
			h.RSSPerSecond.Observe(slice.RSS, seconds)
		}
		if w.Memory.Sandbox != nil {
			h.SandboxPerSecond.Observe(slice.Sandbox, seconds)
		}
		if peak > 0 {
			h.PeakPerSecond.Observe(peak, seconds)
		}
	}
}
