package flamegraph_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// waitingRecording has 4 s of work and then 6 s in a search's recv, under a shell that waits; and ten idle seconds more.
func waitingRecording(t testing.TB) []*window.Window {
	agent := windowtest.NewAgent(t, 1)
	first := agent.Idle(10*time.Second, func(w *window.Window) {
		stacks := window.NewStackBuilder()
		stacks.Add(call(0, "python3", "fetch").frames, 4, int64(4*time.Second))
		stacks.AddWait(call(0, "python3", "fetch").frames, int64(6*time.Second), search)
		stacks.AddWait(call(0, "sh", window.FrameWaiting).frames, int64(10*time.Second))
		w.Stacks, w.Programs = stacks.Profile(), map[string]window.Program{"python3": {CPU: 4 * time.Second}}
		w.Marks.Activities = []window.Activity{{Mark: search}}
	})
	first.Timeline = []window.Slice{{Wall: 4 * time.Second, CPU: 4 * time.Second}, {Wall: 6 * time.Second}}
	return []*window.Window{first.Window, agent.Idle(10*time.Second, windowtest.Blocked(call(0, "python3", "nap").frames...)).Window}
}

func TestWallTimeIsCPUAndWaits(t *testing.T) {
	windows := waitingRecording(t)
	wantFolded(t, build(t, windows, flamegraph.Selection{}), map[string]float64{"python3;fetch": 4})
	wall := flamegraph.Selection{Type: flamegraph.Wall}
	wantFolded(t, build(t, windows, wall), map[string]float64{"python3;fetch": 4, "python3;fetch;[waiting]": 6, "python3;nap;[waiting]": 10, "sh;[waiting]": 10})
	wall.Tool = search.Name
	wantFolded(t, build(t, windows, wall), map[string]float64{"python3;fetch;[waiting]": 6})

	for _, c := range []struct {
		from, to string
		want     time.Duration
	}{{"", "4s", 8 * time.Second}, {"4s", "15s", 17 * time.Second}} {
		part := between(t, c.from, c.to)
		part.Type = flamegraph.Wall
		if got := time.Duration(build(t, windows, part).Total()); (got - c.want).Abs() > time.Microsecond {
			t.Errorf("from %q to %q the threads have %v, want %v", c.from, c.to, got, c.want)
		}
	}
}

func wantWords(t *testing.T, graph *flamegraph.Graph, format flamegraph.Format, words ...string) {
	t.Helper()
	text := render(t, graph, flamegraph.Options{Format: format})
	if format == flamegraph.Pprof {
		parsed, err := profile.Parse(bytes.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		text = []byte(parsed.String())
	}
	for _, word := range words {
		if !strings.Contains(string(text), word) {
			t.Errorf("%s lacks %q", format, word)
		}
	}
}

func TestWallTimeSaysWhatItIs(t *testing.T) {
	windows, wall := waitingRecording(t), flamegraph.Selection{Type: flamegraph.Wall}
	graph := build(t, windows, wall)
	wantWords(t, graph, flamegraph.HTML, "Wall-clock flame graph", `"label":"Running","value":"4.00 s"`, `"label":"Waiting","value":"26.0 s"`, "fetch of python3")
	wantWords(t, graph, flamegraph.SVG, "Wall-clock flame graph", "Waiting")
	wantWords(t, graph, flamegraph.Speedscope, `"unit":"nanoseconds"`, `"endValue":30000000000`)
	wantWords(t, graph, flamegraph.Pprof, "Samples:\nwall/nanoseconds[dflt]\n", " 6000000000: ")
	change, err := flamegraph.Diff(build(t, windows[:1], wall), graph, false)
	if err != nil {
		t.Fatal(err)
	}
	wantWords(t, change, flamegraph.Folded, "python3;nap;[waiting] 0 10000000000\n")
	wantWords(t, change, flamegraph.HTML, "16.0 s → 26.0 s")
}

func TestCenturiesOfWaitingAreRefused(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	var windows []*window.Window
	for range 9 {
		windows = append(windows, agent.Idle(1<<59, windowtest.Blocked(call(0, "sh", "wait").frames...)).Window)
	}
	if _, err := flamegraph.Build(window.Resolve(windows), flamegraph.Selection{Type: flamegraph.Wall}); err == nil || !strings.Contains(err.Error(), "century") {
		t.Errorf("164 years give %v", err)
	}
}

func TestSampledAllocationsAreToldFromHeldOnes(t *testing.T) {
	sampled := window.Allocation{Program: "node", Stack: call(0, "parse").frames, Sampled: 9 * mebibyte}
	held := window.Allocation{Program: "python3", Stack: call(0, "keep").frames, Gained: mebibyte}
	graphOf := func(allocations ...window.Allocation) *flamegraph.Graph {
		w := windowtest.NewAgent(t, 1).Idle(time.Second, func(w *window.Window) { w.Allocations = allocations })
		return build(t, []*window.Window{w.Window}, flamegraph.Selection{Type: flamegraph.Alloc})
	}
	both := graphOf(sampled, held)
	wantWords(t, both, flamegraph.Folded, "node;[allocated, freed or not];parse 9437184\npython3;keep 1048576\n")
	wantWords(t, both, flamegraph.HTML, `"label":"Still held","value":"1.00 MiB"`, `"label":"Allocated, by sampling","value":"9.00 MiB"`)
	wantWords(t, both, flamegraph.Pprof, "inuse_space/bytes[dflt] alloc_space/bytes\n", " 0    9437184: ")
	wantWords(t, graphOf(sampled), flamegraph.Pprof, "Samples:\nalloc_space/bytes[dflt]\n")
	wantWords(t, graphOf(sampled), flamegraph.HTML, `"facts":[{"label":"Allocated, by sampling"`)
}
