package report

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	mib = 1 << 20
	ms  = time.Millisecond
	sec = time.Second
)

var epoch = window.InstantOf(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))

// recorder writes a chain of windows as an agent would. A copy of it is a restored snapshot.
type recorder struct {
	tb      testing.TB
	sandbox window.Sandbox
	link    window.Link
	now     window.Instant
}

func record(tb testing.TB, stream string, start time.Duration) *recorder {
	return &recorder{tb, window.Sandbox{ID: "box"}, window.Link{Stream: stream}, epoch.Add(start)}
}

type edit func(*window.Window)

// draft returns the next window, made of slices of one program, without an id.
func (r *recorder) draft(timeline []window.Slice, edits ...edit) *window.Window {
	w := &window.Window{Sandbox: r.sandbox, Link: r.link, Start: r.now, Timeline: timeline}
	observe := func(gauge **window.Gauge, source string, bytes int64, wall time.Duration) {
		if bytes == 0 {
			return
		}
		if *gauge == nil {
			*gauge = &window.Gauge{Source: source, PeakProgram: "python3"}
		}
		g := *gauge
		g.Peak, g.Last, g.ByteSeconds = max(g.Peak, bytes), bytes, g.ByteSeconds+int64(float64(bytes)*wall.Seconds())
	}
	var cpu time.Duration
	for _, s := range timeline {
		w.Wall, w.Idle, cpu = w.Wall+s.Wall, w.Idle+s.Idle, cpu+s.CPU
		observe(&w.Memory.RSS, "stat", s.RSS, s.Wall)
		observe(&w.Memory.PSS, "smaps", s.PSS, s.Wall)
		observe(&w.Memory.Heap, "smaps", s.Heap, s.Wall)
		observe(&w.Memory.Sandbox, "cgroup v2", s.Sandbox, s.Wall)
	}
	w.Programs = map[string]window.Program{"python3": {CPU: cpu}}
	for _, edit := range edits {
		edit(w)
	}
	w.Totals.Wall, w.Totals.CPU, w.Totals.AgentCPU = w.Totals.Wall+w.Wall, w.Totals.CPU+w.CPU(), w.Totals.AgentCPU+w.Agent.CPU
	r.now, r.link.Seq, r.link.Totals, r.link.AfterBreak = w.End(), w.Seq+1, w.Totals, false
	return w
}

// window returns the next window as a reader would get it.
func (r *recorder) window(timeline []window.Slice, edits ...edit) *window.Window {
	stored, err := window.Encode(r.draft(timeline, edits...))
	if err != nil {
		r.tb.Fatal(err)
	}
	w, err := window.Decode(stored)
	if err != nil {
		r.tb.Fatal(err)
	}
	r.link.Parent = w.ID
	return w
}

// resume starts the next window after a break, with the clock moved by step.
func (r *recorder) resume(nonce string, step time.Duration) *recorder {
	resumed := *r
	resumed.link.Nonce, resumed.link.AfterBreak, resumed.now = nonce, true, r.now.Add(step)
	return &resumed
}

func busy(wall time.Duration) []window.Slice { return []window.Slice{{Wall: wall, CPU: wall}} }

func exits(code int) edit {
	return func(w *window.Window) {
		w.Last, w.Exit = true, &window.Exit{Program: "sh", Code: code, Signal: max(code-128, 0)}
	}
}

func noting(notes ...window.Note) edit { return func(w *window.Window) { w.Notes = notes } }

// stack is CPU under a program and frames, root first.
type stack struct {
	cpu     time.Duration
	program string
	frames  []window.Frame
}

func in(function, file string, line int) []window.Frame {
	return []window.Frame{{Function: function, File: file, Line: line}}
}

// running replaces a window's programs with those of the stacks.
func running(stacks ...stack) edit {
	return func(w *window.Window) {
		builder := window.NewStackBuilder()
		w.Programs = map[string]window.Program{}
		for _, s := range stacks {
			builder.Add(append(in(s.program, "", 0), s.frames...), int64(s.cpu/(10*ms)), int64(s.cpu))
			w.Programs[s.program] = window.Program{CPU: w.Programs[s.program].CPU + s.cpu}
		}
		w.Stacks = builder.Profile()
	}
}

func only(t *testing.T, windows ...*window.Window) Sandbox {
	t.Helper()
	r := Build(windows, 0)
	if len(r.Sandboxes) != 1 {
		t.Fatalf("got %d sandboxes, want 1", len(r.Sandboxes))
	}
	s := r.Sandboxes[0]
	checkBooks(t, s)
	return s
}

func checkBooks(t *testing.T, s Sandbox) {
	t.Helper()
	var sum float64
	for _, cpu := range s.CPU.ByProgram {
		sum += cpu
	}
	if math.Abs(sum-s.CPU.TotalSeconds) > 1e-9*max(sum, 1) {
		t.Errorf("by_program sums to %v, and total_seconds is %v", sum, s.CPU.TotalSeconds)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func shown[T any](p *T) string {
	if p == nil {
		return "unknown"
	}
	return fmt.Sprint(*p)
}
