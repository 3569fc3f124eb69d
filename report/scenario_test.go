package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

// session installs, waits, compiles and tests.
func session(t *testing.T) []*window.Window {
	var timeline []window.Slice
	for i, tenths := range []int64{6, 9, 10, 8, 7, 0, 0, 0, 0, 0, 18, 19, 20, 13, 10, 10, 10, 10, 8, 2} {
		s := window.Slice{Wall: sec, CPU: time.Duration(tenths) * sec / 10, RSS: (20 + tenths*9) * mib, Sandbox: int64(200+10*i) * mib}
		if s.PSS, s.Heap = s.RSS*4/5, s.RSS/2; tenths == 0 {
			s.Idle = s.Wall
		}
		timeline = append(timeline, s)
	}
	const lib = "/usr/lib/python3.12/"
	r := record(t, "a", 0)
	r.sandbox = window.Sandbox{ID: "3f2a9c1d7b44", Tier: "container", CPUs: 2, Labels: map[string]string{"team": "ml"}}
	return []*window.Window{r.window(timeline, exits(0), running(
		stack{3900 * ms, "python3", in("tokenize", "/src/app/parser/lexer.py", 88)},
		stack{1700 * ms, "python3", in("JSONDecoder.raw_decode", lib+"json/decoder.py", 353)},
		stack{1200 * ms, "pip", in("_compile_bytecode", "<frozen importlib._bootstrap_external>", 729)},
		stack{900 * ms, "pip", in("resolve", lib+"site-packages/pip/core/utils.py", 12)},
		stack{600 * ms, "python3", in("load", "/src/app/core/utils.py", 40)},
		stack{700 * ms, "python3", in(window.FrameNotSampled, "", 0)},
		stack{5400 * ms, "cc1", in(window.FrameNoStacks, "", 0)},
		stack{800 * ms, "ld", in(window.FrameNoStacks, "", 0)},
		stack{500 * ms, "[unseen children of make]", nil},
		stack{300 * ms, "[unseen children of sh]", nil},
	), func(w *window.Window) {
		for name, n := range map[string]int64{"python3": 12, "pip": 2, "cc1": 31, "ld": 1} {
			w.Programs[name] = window.Program{CPU: w.Programs[name].CPU, Processes: n, PeakRSS: (40 + 3*n) * mib}
		}
		m := &w.Memory
		m.RSS.PeakProgram, m.Limit = "cc1", 2048*mib
		m.WorkingSet, m.Cache, m.Tmpfs = &window.Gauge{Peak: 240 * mib}, &window.Gauge{Peak: 210 * mib}, &window.Gauge{Peak: 4 * mib}
		m.Classes = &window.Classes{Heap: 6 * mib, Anonymous: 13 * mib, File: 18 * mib, Stack: mib}
		w.Transfers = window.Transfers{Disk: &window.Flow{In: 12 * mib, Out: 96 * mib}, Network: &window.Flow{In: 31 * mib, Out: 200 << 10}}
		w.Agent = window.Agent{CPU: 70 * ms, PeakAnonymous: 4 * mib, Samples: 1210, Torn: 3}
	})}
}

// outOfMemory is a pool of forks that grows into its limit.
func outOfMemory(t *testing.T) []*window.Window {
	var timeline []window.Slice
	for i := range int64(10) {
		timeline = append(timeline, window.Slice{Wall: sec, CPU: sec, RSS: (i + 1) * 180 * mib, Heap: (i + 1) * 45 * mib, Sandbox: (i + 1) * 51 * mib})
	}
	frames := []window.Frame{{Function: "<module>", File: "/src/train.py", Line: 90}, {Function: "load_all", File: "/src/data/loader.py", Line: 17}}
	r := record(t, "a", 0)
	r.sandbox = window.Sandbox{ID: "trainer", Tier: "gvisor", Provider: "modal", CPUs: 1}
	return []*window.Window{r.window(timeline, exits(137), running(stack{10 * sec, "python3", frames}),
		noting(window.Note{Topic: window.TopicPSS, Reason: "gVisor does not divide shared pages among processes"}),
		func(w *window.Window) {
			w.Memory.Limit = 512 * mib
			w.OOMKills = []window.OOMKill{{At: w.End(), Count: 1, Program: "python3", RSS: 470 * mib, Age: 9800 * ms, Stack: frames, Sandbox: 510 * mib}}
			w.Agent = window.Agent{CPU: 150 * ms, PeakAnonymous: 5 * mib, Samples: 1000}
			w.Histograms.CPUPerSecond.Observe(int64(sec), 10)
		})}
}

// damaged has gaps of every kind, and names that are hard to print.
func damaged(t *testing.T) []*window.Window {
	const file = "/src/ż💡.py"
	work := running(
		stack{3 * sec, "python3", in("café", file, 1)},
		stack{2 * sec, "python3", in("функция", file, 2)},
		stack{2 * sec, "计算器", in("计算", file, 3)},
		stack{sec, "python3", in("𠮷", file, 4)},
		stack{sec, "\x1b[2Jevil", in("red\x1b[31m", "/src/bad\xff.py", 5)},
		stack{sec, "python3", in(window.FrameTorn, "", 0)},
	)
	r := record(t, "a", 0)
	first, _ := r.window(busy(10*sec), work), r.window(busy(10*sec), work)
	return []*window.Window{first, r.resume("n", time.Hour).window(busy(10*sec), work,
		noting(window.Note{Topic: window.TopicStacks, Program: "python2.7", Reason: "permission to read its memory was denied; start it with sandprof-agent run, which needs no privileges"}),
		func(w *window.Window) {
			w.Paused, w.Totals.Dropped = time.Hour, map[string]uint64{"stdout": 1}
			w.Agent = window.Agent{CPU: 200 * ms, Samples: 900, Torn: 90, Throttled: 4 * sec}
		})}
}

func fleet(t *testing.T, sandboxes int) (windows []*window.Window) {
	for i := range sandboxes {
		r := record(t, "a", 0)
		r.sandbox.ID = fmt.Sprintf("worker-%02d", i)
		n := int64(i + 1)
		windows = append(windows, r.window([]window.Slice{
			{Wall: time.Minute, Idle: time.Duration(59-i) * sec, CPU: time.Duration(n) * 700 * ms, RSS: n * 9 * mib, Sandbox: n * 20 * mib},
		}, exits(i%2), func(w *window.Window) { w.Agent.CPU = 20 * ms }))
	}
	return append(windows, outOfMemory(t)...)
}
