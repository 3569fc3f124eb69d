package report

import (
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

func TestWhatSaysNothingIsLeftOutOfTheText(t *testing.T) {
	sampled := func(samples, torn int64) edit {
		return func(w *window.Window) { w.Agent = window.Agent{CPU: 10 * ms, Samples: samples, Torn: torn} }
	}
	costing := func(cpu time.Duration, tier string) edit {
		return func(w *window.Window) { w.Agent.CPU, w.Sandbox.Tier = cpu, tier }
	}
	noHeap := noting(window.Note{Topic: window.TopicHeap, Reason: "it was gone"})
	noOOM := noting(window.Note{Topic: window.TopicOOM, Reason: "there is no count"})
	for name, c := range map[string]struct {
		timeline      []window.Slice
		edits         []edit
		shown, hidden []string
	}{
		"an instant": {
			busy(2 * ms), []edit{running(stack{2 * ms, "true", nil}), sampled(0, 0), noHeap, exits(0)},
			[]string{"2.0 ms", "true"}, []string{"Trend", "core", "idle", "Not seen"},
		},
		"a trifling function": {
			busy(100 * ms), []edit{running(stack{99 * ms, "python3", in("hot", "a.py", 1)}, stack{ms, "python3", in("trifle", "a.py", 2)})},
			[]string{"a.py:1"}, []string{"trifle"},
		},
		"a sleep": {
			[]window.Slice{{Wall: 10 * ms, CPU: ms, RSS: mib}, {Wall: sec, Idle: sec, RSS: mib}},
			[]edit{running(stack{ms, "sleep", nil}), sampled(0, 0), exits(0)},
			[]string{"idle for"}, []string{"Trend", "of a core", "Not seen"},
		},
		"steady work with growing memory": {
			[]window.Slice{{Wall: 5 * sec, CPU: 5 * sec, RSS: mib, Heap: mib}, {Wall: 5 * sec, CPU: 5 * sec, RSS: 9 * mib}},
			[]edit{sampled(500, 0), noHeap},
			[]string{"RSS, up to", "of a core"}, []string{"CPU, up to", "it was gone"},
		},
		"a dear agent":            {busy(10 * sec), []edit{costing(2*sec, "container")}, nil, []string{"gVisor"}},
		"a dear agent in gVisor":  {busy(10 * sec), []edit{costing(2*sec, "gvisor")}, []string{"may be too high"}, nil},
		"a cheap agent in gVisor": {busy(10 * sec), []edit{costing(200*ms, "gvisor")}, nil, []string{"too high"}},
		"unobserved time": {
			busy(10 * sec), []edit{running(stack{20 * sec, "cc1", nil}), func(w *window.Window) { w.Unobserved = 30 * sec }},
			[]string{"0.50 cores on average"}, nil,
		},
		"long import paths": {
			busy(2 * sec), []edit{running(
				stack{sec, "go", in("github.com/example/project/internal/linux.Syscall6", "a.go", 1)}, stack{sec, "go", in("net/http.Get", "b.go", 1)},
			)},
			[]string{"\nlinux.Syscall6 ", "net/http.Get"}, nil,
		},
		"no heap at all":           {busy(sec), []edit{noHeap}, []string{"it was gone"}, nil},
		"an exit that is no kill":  {busy(sec), []edit{noOOM, exits(0)}, nil, []string{"no count"}},
		"a kill of unknown origin": {busy(sec), []edit{noOOM, exits(137)}, []string{"no count"}, nil},
		"a handful of samples": {
			busy(sec), []edit{running(stack{sec, "python3", in("hot", "a.py", 1)}), sampled(7, 1)},
			[]string{"rough, being from 7 stack samples"}, []string{"moved"},
		},
		"unreadable interpreters": {
			busy(10 * sec), []edit{running(stack{9 * sec, "big", nil}, stack{10 * ms, "small", nil}), noting(
				window.Note{Topic: window.TopicStacks, Program: "big", Reason: "too new"},
				window.Note{Topic: window.TopicStacks, Program: "small", Reason: "too old"},
			)},
			[]string{"too new"}, []string{"too old"},
		},
	} {
		text := render(t, Build([]*window.Window{record(t, "a", 0).window(c.timeline, c.edits...)}, 0).WriteText)
		for _, part := range c.shown {
			if !strings.Contains(text, part) {
				t.Errorf("%s: %q is not in:\n%s", name, part, text)
			}
		}
		for _, part := range c.hidden {
			if strings.Contains(text, part) {
				t.Errorf("%s: %q is in:\n%s", name, part, text)
			}
		}
	}
}
