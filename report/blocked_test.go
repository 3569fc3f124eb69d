package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/window"
)

func wantText(t *testing.T, r *Report, parts ...string) {
	t.Helper()
	text := render(t, r.WriteText)
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestWaitsAreNamedByTheWorkloadsOwnCode(t *testing.T) {
	r := Build([]*window.Window{record(t, "a", 0).window([]window.Slice{{Wall: 10 * sec}}, func(w *window.Window) {
		python, stacks := in("python3", "", 0), window.NewStackBuilder()
		stacks.AddWait(slices.Concat(python, in("ask", "/app/model.py", 7), in("read", "/usr/lib/python3.12/ssl.py", 1)), int64(6*sec))
		stacks.AddWait(slices.Concat(python, in("retry", "/app/model.py", 9)), int64(4*sec))
		stacks.AddWait(slices.Concat(in("sh", "", 0), in(window.FrameWaiting, "", 0)), int64(10*sec))
		w.Stacks = stacks.Profile()
	})}, 0)
	wantText(t, r, "sh 10.0 s 50% stack unknown", "python3: ask 6.00 s 30% app/model.py:7, in read", "python3: retry 4.00 s 20% app/model.py:9")
	if s := r.Sandboxes[0]; len(s.Functions)+len(s.CPU.WithoutFunction) > 0 || s.Blocked.TotalSeconds != 20 {
		t.Errorf("20 s of waits give the functions %v and %v, and %+v", s.Functions, s.CPU.WithoutFunction, s.Blocked)
	}
	json := strings.Join(strings.Fields(render(t, r.WriteJSON)), "")
	if want := `{"program":"sh","seconds":10},{"program":"python3","function":"ask","file":"/app/model.py","line":7,"in":"read","seconds":6}`; !strings.Contains(json, want) {
		t.Errorf("%s is not in %s", want, json)
	}
}

func TestNativeFunctionsHaveTheirFileAndTheirTimeInTheKernel(t *testing.T) {
	write, unnamed := in("write", "/lib/libc.so.6", 0), window.Unnamed{File: "/bin/gzip", BuildID: "0a1b", Offset: 0x40}.Frame()
	r := Build([]*window.Window{record(t, "a", 0).window(busy(10*sec), running(
		stack{sec, "gzip", write}, stack{3 * sec, "gzip", slices.Concat(write, in(window.FrameKernel, "", 0))},
		stack{4500 * ms, "gzip", []window.Frame{unnamed}}, stack{500 * ms, "node", in(window.FrameCollector, "", 0)},
		stack{sec, "cp", in(window.FrameKernel, "", 0)},
	), func(w *window.Window) {
		w.Agent.PeakBuffers = 3 * mib
		loading := []window.Frame{{Function: "_compile_bytecode", File: "<frozen importlib._bootstrap_external>"}}
		w.Allocations = []window.Allocation{
			{Program: "node", Stack: write, Sampled: 900 * mib, Rises: 9}, {Program: "python3", Stack: loading, Gained: 9 * mib, Rises: 9},
		}
	})}, 0)
	wantText(t, r, "Share File gzip+0x40 4.50 s 45% bin/gzip write 4.00 s 40% lib/libc.so.6, 75% in the kernel [garbage collector] 500 ms",
		"10% of CPU ran in the kernel", "up to 3.00 MiB in buffers and symbols")
	if s := r.Sandboxes[0]; len(s.GrowingSites) > 0 || s.Agent.PeakBuffersBytes != 3*mib {
		t.Errorf("the growing sites are %v, and the agent %+v", s.GrowingSites, s.Agent)
	}
}
