package job

import (
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

const (
	mib    = 1 << 20
	gib    = 1 << 30
	origin = window.Instant(1.8e18)
)

func after(seconds int) window.Instant { return origin.Add(time.Duration(seconds) * time.Second) }

// working and waiting are so many seconds at one level. Work takes a whole core.
func working(seconds int, bytes int64) window.Slice {
	wall := time.Duration(seconds) * time.Second
	return window.Slice{Wall: wall, CPU: wall, Sandbox: bytes}
}

func waiting(seconds int, bytes int64) window.Slice {
	wall := time.Duration(seconds) * time.Second
	return window.Slice{Wall: wall, Idle: wall, Sandbox: bytes}
}

// run is an agent's whole run as one window, from a second after origin.
func run(start int, timeline ...window.Slice) *window.Window {
	w := &window.Window{Start: after(start), Timeline: timeline, Link: window.Link{Last: true}}
	var cpu time.Duration
	var sandbox, rss int64
	for _, s := range timeline {
		w.Wall, w.Idle, cpu, sandbox, rss = w.Wall+s.Wall, w.Idle+s.Idle, cpu+s.CPU, max(sandbox, s.Sandbox), max(rss, s.RSS)
	}
	if sandbox > 0 {
		w.Memory.Sandbox = &window.Gauge{Peak: sandbox}
	}
	if rss > 0 {
		w.Memory.RSS = &window.Gauge{Peak: rss}
	}
	w.Programs, w.Totals = map[string]window.Program{"python3": {CPU: cpu}}, window.Totals{Wall: w.Wall, CPU: cpu}
	return w
}

func unended(w *window.Window) *window.Window {
	w.Last = false
	return w
}

func lifeOf(windows ...*window.Window) *Life {
	var life Life
	for _, w := range windows {
		life.AddWindow(w)
	}
	return &life
}

func tallyOf(memory int64, risk float64) *Tally {
	return NewTally(Question{Node: Node{MemoryBytes: memory, Risk: risk}, TaskLabel: "task"}, 0)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}
