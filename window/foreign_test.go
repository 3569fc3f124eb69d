package window_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// graftEpoch is when windowtest's agent of seed 0 starts.
const graftEpoch = window.Instant(1.8e18)

func foreignWindow(from, wall time.Duration, identity ...any) *window.Window {
	return &window.Window{
		Foreign: "otlp", Sandbox: window.Sandbox{ID: "3f9c2a71b0de"}, Start: graftEpoch.Add(from), Wall: wall,
		Link: window.Link{Stream: fmt.Sprint(from, wall, identity), Last: true, Totals: window.Totals{Wall: wall}},
	}
}

// withStacks sets a window's CPU from folded stacks, each of which may end in #TOOL.
func withStacks(stacks map[string]time.Duration) func(*window.Window) {
	return func(w *window.Window) {
		builder := window.NewStackBuilder()
		w.Programs = map[string]window.Program{}
		for _, key := range slices.Sorted(maps.Keys(stacks)) {
			var frames []window.Frame
			var marks []window.Mark
			folded, tool, marked := strings.Cut(key, "#")
			for name := range strings.SplitSeq(folded, ";") {
				frames = append(frames, window.Frame{Function: name})
			}
			if marked {
				marks = append(marks, window.Mark{Kind: window.KindTool, Name: tool})
			}
			builder.Add(frames, 1, int64(stacks[key]), marks...)
			w.Programs[frames[0].Function] = window.Program{CPU: w.Programs[frames[0].Function].CPU + stacks[key]}
		}
		w.Stacks = builder.Profile()
	}
}

func foreignProfile(from, wall time.Duration, source string, stacks map[string]time.Duration) *window.Window {
	w := foreignWindow(from, wall, stacks)
	withStacks(stacks)(w)
	w.Totals.CPU, w.Agent.StackSources = w.CPU(), map[string]string{}
	for name := range w.Programs {
		w.Agent.StackSources[name] = source
	}
	return w
}

func foreignSpan(from, wall time.Duration, name string) *window.Window {
	w := foreignWindow(from, wall, name)
	place := window.TraceContext{Trace: [16]byte{1}, Span: [8]byte{name[0]}}
	w.Marks.Calls = []window.Call{{Mark: window.Mark{Kind: window.KindTool, Name: name}, Span: place, End: wall, Wall: wall}}
	withCall(name, 0, wall, 1)(w)
	return w
}

// withCall marks a part of a tool call, which ends in the window unless calls is 0.
func withCall(name string, offset, wall time.Duration, calls int64) func(*window.Window) {
	return func(w *window.Window) {
		mark := window.Mark{Kind: window.KindTool, Name: name}
		w.Marks.Activities = append(w.Marks.Activities, window.Activity{Mark: mark, Calls: calls, Wall: wall})
		w.Marks.Spans = append(w.Marks.Spans, window.Span{Mark: mark, Offset: offset, Wall: wall, Calls: calls})
	}
}

func flameOf(t *testing.T, windows []*window.Window, selection flamegraph.Selection) (stacks map[string]time.Duration, total time.Duration) {
	t.Helper()
	var out bytes.Buffer
	graph, err := flamegraph.Build(window.Resolve(windows), selection)
	if err == nil {
		err = graph.Write(&out, flamegraph.Options{Format: flamegraph.Folded})
	}
	if err != nil {
		t.Fatal(err)
	}
	stacks = map[string]time.Duration{}
	for line := range strings.Lines(out.String()) {
		at := strings.LastIndexByte(line, ' ')
		cpu, _ := strconv.ParseInt(strings.TrimSpace(line[at:]), 10, 64)
		stacks[line[:at]], total = time.Duration(cpu), total+time.Duration(cpu)
	}
	return stacks, total
}

func reportOf(windows ...*window.Window) report.Sandbox { return report.Build(windows, 0).Sandboxes[0] }

func hasNote(s report.Sandbox, words string) bool {
	return slices.ContainsFunc(s.Notes, func(n report.Note) bool { return strings.Contains(n.Reason, words) })
}

func TestForeignStacksRefineOnlyWhatHadNone(t *testing.T) {
	type stacks = map[string]time.Duration
	const s = time.Second
	agent := windowtest.NewAgent(t, 0)
	own := []*window.Window{
		agent.Busy(1, withStacks(stacks{"server;[no stacks]": 3 * s, "server;[no stacks]#bash": s, "cc1;[no stacks]": s / 2, "python3;main": 9 * s}), withCall("bash", 0, s, 1)).Window,
		agent.Idle(10*s, windowtest.Last).Window,
	}
	for name, c := range map[string]struct {
		source, note string
		wall         time.Duration
		sent, want   stacks
	}{
		"a part":        {window.SourceExecutable, "", 20 * s, stacks{"server;a": s}, stacks{"server;a": s, "server;[no stacks]": 3 * s}},
		"too much":      {window.SourceExecutable, "", 10 * s, stacks{"server;a": 6 * s, "server;b": 2 * s}, stacks{"server;a": 3 * s, "server;b": s}},
		"a link's name": {window.SourceExecutable, "", 10 * s, stacks{"server2;a": 4 * s, "sh;b": s / 2}, stacks{"server;a": 4 * s}},
		"a service":     {window.SourceService, "nearest CPU", 10 * s, stacks{"api;a": 4 * s}, stacks{"server;api;a": 4 * s}},
		"it runs on":    {window.SourceExecutable, "outside the agent's time", 60 * s, stacks{"server;a": 9 * s}, stacks{"server;a": 4 * s}},
		"known already": {window.SourceService, "", 10 * s, stacks{"app;main": 8 * s, "python3;main": s}, stacks{"server;[no stacks]": 4 * s}},
		"its own":       {window.SourceAgent, "", 10 * s, stacks{"server;a": s}, stacks{"server;[no stacks]": 4 * s}},
	} {
		windows := append(slices.Clone(own), foreignProfile(0, c.wall, c.source, c.sent))
		c.want["cc1;[no stacks]"], c.want["python3;main"] = s/2, 9*s
		if got, _ := flameOf(t, windows, flamegraph.Selection{}); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
		if _, total := flameOf(t, windows, flamegraph.Selection{Tool: "bash"}); total != s {
			t.Errorf("%s: the tool has %v", name, total)
		}
		if got := reportOf(windows...); !hasNote(got, c.note) || c.note == "" && len(got.Notes) > 1 {
			t.Errorf("%s: notes are %v", name, got.Notes)
		}
	}
}

func TestForeignSpansBecomeCallsUnlessTheAgentMarkedThem(t *testing.T) {
	const s = time.Second
	traced := func(w *window.Window) {
		parent := foreignSpan(0, 0, "run_code").Marks.Calls[0].Span
		w.Marks.Calls = []window.Call{{Mark: window.Mark{Kind: window.KindTool, Name: "python"}, Parent: parent, End: 6 * s, Wall: s}}
	}
	agent := windowtest.NewAgent(t, 0)
	windows := []*window.Window{
		agent.Idle(10*s, withCall("bash", 8*s, 2*s, 0)).Window,
		agent.Idle(10*s, withCall("bash", 0, s, 1), withCall("python", 5*s, s, 1), withCall("grep", 8*s, s/10, 1), traced).Window,
	}
	agent.Pause(20 * s)
	windows = append(windows, agent.Idle(10*s, windowtest.Last).Window,
		foreignSpan(7*s, 4*s, "bash"), foreignSpan(9*s, 3*s, "bash"), // two at once, of which one was marked
		foreignSpan(15*s, s, "run_code"), foreignSpan(18*s+s/2, s/10, "grep"), // by its trace, and by a clock that is a little off
		foreignSpan(-s, 16*s, "edit"), foreignSpan(25*s, s, "wake"))
	got := reportOf(windows...)
	tools := map[string]string{}
	for _, tool := range got.Tools {
		tools[tool.Name] = fmt.Sprint(tool.Calls, tool.WallSeconds)
	}
	if want := map[string]string{"bash": "2 6", "python": "1 1", "grep": "1 0.1", "edit": "1 16", "wake": "1 1"}; !maps.Equal(tools, want) {
		t.Errorf("tools are %v", tools)
	}
	if got.Runs != 1 || got.WallSeconds != 30 || got.IdleSeconds != 30 || !hasNote(got, "no CPU or memory") {
		t.Errorf("got %+v", got)
	}
	var drawn []string
	for _, w := range window.Resolve(windows)[0].Windows {
		for _, span := range w.Marks.Spans {
			if span.Name == "edit" {
				drawn = append(drawn, fmt.Sprint(span.Offset, span.Wall, span.Calls))
			}
		}
	}
	if !slices.Equal(drawn, []string{"0s 10s 0", "0s 5s 1"}) {
		t.Errorf("the long call is drawn as %q", drawn)
	}
}

func TestGraftingLeavesOtherSandboxesAndHostsAlone(t *testing.T) {
	agent := windowtest.NewAgent(t, 0)
	agent.Sandbox.ID = "other"
	other, host := agent.Busy(5).Window, foreignWindow(0, time.Minute)
	host.Foreign, host.Host = "", &window.Host{Source: window.SourceHost}
	var kept []*window.Window
	for _, stream := range window.Resolve([]*window.Window{other, host, foreignSpan(0, time.Second, "bash")}) {
		kept = append(kept, stream.Windows...)
	}
	if len(kept) != 3 || !slices.Contains(kept, other) || !slices.Contains(kept, host) || len(host.Marks.Spans) > 0 {
		t.Errorf("got %v", kept)
	}
}

// randomForeign returns profiles and spans, with repeats, that start within some time, and what they hold.
func randomForeign(random *rand.Rand, from, within time.Duration) (windows []*window.Window, cpu time.Duration, calls int64, covered []overlay.Span) {
	between := func(most time.Duration) time.Duration { return 1 + time.Duration(random.Int64N(int64(most))) }
	for range 1 + random.IntN(30) {
		start, wall := from+between(within)-1, between(between(40*time.Second))
		w := foreignSpan(start, wall, fmt.Sprint("tool", random.IntN(3)))
		if random.IntN(2) == 0 {
			stacks := map[string]time.Duration{}
			for range 1 + random.IntN(9) {
				stacks[fmt.Sprint([]string{"cc1", "python3", "api"}[random.IntN(3)], ";f", random.IntN(4), ";g", random.IntN(4))] = between(wall)
			}
			w = foreignProfile(start, wall, window.SourceService, stacks)
		}
		cpu, calls, covered = cpu+w.CPU(), calls+int64(len(w.Marks.Calls)), append(covered, overlay.Span{Start: w.Start, Wall: wall})
		windows = append(windows, slices.Repeat([]*window.Window{w}, 1+random.IntN(2))...)
	}
	return windows, cpu, calls, covered
}

// randomRun has repeats, a block beside its originals, and perhaps a loss, a pause, or a fork that no agent noticed.
func randomRun(t *testing.T, random *rand.Rand) (windows []*window.Window) {
	agent := windowtest.NewAgent(t, 0)
	windows = []*window.Window{agent.Busy(20).Window, agent.Busy(20).Window}
	block, err := window.Merge(windows[0], windows[1])
	if err != nil {
		t.Fatal(err)
	}
	windows = append(windows, block)
	for range 4 {
		switch random.IntN(5) {
		case 0:
			agent.Busy(5)
		case 1:
			agent.Pause(15 * time.Second)
			windows = append(windows, agent.Idle(10*time.Second).Window)
		default:
			stored := agent.Busy(20)
			repeat, _ := window.Decode(stored.Record)
			windows = append(windows, stored.Window, repeat)
		}
	}
	last := agent.Busy(20, windowtest.Last).Window
	if random.IntN(2) == 0 {
		return append(windows, last)
	}
	for i := range 2 {
		twin, extra := *last, time.Duration(random.IntN(1e9)+i)
		twin.Wall, twin.Totals.Wall = last.Wall+extra, last.Totals.Wall+extra
		twin.Timeline = append(slices.Clone(last.Timeline), window.Slice{Wall: extra})
		if _, err := window.Encode(&twin); err != nil {
			t.Fatal(err)
		}
		windows = append(windows, &twin)
	}
	return windows
}

func snapshotOf(windows []*window.Window) string {
	var out strings.Builder
	for _, w := range windows {
		fields, _ := json.Marshal(w)
		if fmt.Fprintf(&out, "%p %s", w, fields); w.Stacks != nil {
			out.WriteString(w.Stacks.String())
		}
	}
	return out.String()
}

// checkedReport also wants the arguments unchanged, and their order to make no difference.
func checkedReport(t *testing.T, random *rand.Rand, windows []*window.Window) (s report.Sandbox, calls int64) {
	t.Helper()
	before := snapshotOf(windows)
	if s = reportOf(windows...); snapshotOf(windows) != before {
		t.Error("the windows were changed")
	}
	shuffled := slices.Clone(windows)
	random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	if !reflect.DeepEqual(s, reportOf(shuffled...)) {
		t.Error("another order gives another report")
	}
	var resolved []*window.Window
	for _, stream := range window.Resolve(windows) {
		resolved = append(resolved, stream.Windows...)
		if sum := windowtest.SumOf(stream.Windows...); sum.StackCPU != int64(sum.CPU) {
			t.Errorf("stacks have %d ns of %d", sum.StackCPU, sum.CPU)
		}
	}
	if again := reportOf(resolved...); !reflect.DeepEqual(again.Tools, s.Tools) || !reflect.DeepEqual(again.Functions, s.Functions) {
		t.Error("resolving twice gives other calls or stacks")
	}
	for _, tool := range s.Tools {
		calls += tool.Calls
	}
	return s, calls
}

func TestForeignWindowsNeverChangeAnAgentsBooks(t *testing.T) {
	refined := 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 7))
			own := randomRun(t, random)
			foreign, _, sent, _ := randomForeign(random, 0, own[len(own)-1].End().Sub(graftEpoch)-time.Second)
			all, want := slices.Concat(foreign, own), reportOf(own...)
			got, calls := checkedReport(t, random, all)
			books := func(s report.Sandbox) any {
				return []any{s.CPU.TotalSeconds, s.CPU.ByProgram, s.WallSeconds, s.IdleSeconds, s.PausedSeconds, s.Runs, s.Delivery, s.Memory, s.Trend, s.Snapshots}
			}
			if !reflect.DeepEqual(books(got), books(want)) || calls != sent {
				t.Errorf("got %d calls and %+v, want %d and %+v", calls, books(got), sent, books(want))
			}
			before, total := flameOf(t, own, flamegraph.Selection{})
			after, sameTotal := flameOf(t, all, flamegraph.Selection{})
			for stack, cpu := range before {
				if after[stack] != cpu && stack != "cc1;[no stacks]" || total != sameTotal {
					t.Fatalf("%s went from %v to %v, and the total from %v to %v", stack, cpu, after[stack], total, sameTotal)
				}
			}
			if after["cc1;[no stacks]"] < before["cc1;[no stacks]"] {
				refined++
			}
		})
	}
	if refined < 20 {
		t.Errorf("only %d runs were refined", refined)
	}
}

func TestForeignWindowsWithoutAnAgentAreOneWholeRun(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 8))
			windows, cpu, sent, covered := randomForeign(random, time.Hour, 3*time.Minute)
			wall, runs := overlay.Union(covered), 1
			if seed%2 == 1 { // an agent that ran at another time
				earlier := windowtest.NewAgent(t, 0).Busy(5, windowtest.Last).Window
				windows, cpu, wall, runs = append(windows, earlier), cpu+earlier.CPU(), wall+earlier.Wall, 2
			}
			got, calls := checkedReport(t, random, windows)
			if math.Abs(got.CPU.TotalSeconds-cpu.Seconds()) > 1e-10 || got.WallSeconds != wall.Seconds() || calls != sent || got.Runs != runs {
				t.Errorf("got %v s of CPU in %v s, %d calls and %d runs; want %v, %v, %d and %d", got.CPU.TotalSeconds, got.WallSeconds, calls, got.Runs, cpu, wall, sent, runs)
			}
			if d := got.Delivery; d.Missing > 0 || d.Branches != 1 || d.Unfinished > 0 || got.Breaks > 0 || (got.OOMKilled == nil) != (runs == 1) || !hasNote(got, "idle time is unknown") {
				t.Errorf("got %+v", got)
			}
			if cpu > 0 {
				if _, total := flameOf(t, windows, flamegraph.Selection{}); total != cpu {
					t.Errorf("the flame graph has %v of %v", total, cpu)
				}
			}
		})
	}
}

func TestALongProfileOverManyWindowsIsThinned(t *testing.T) {
	const count = 400
	agent, stacks := windowtest.NewAgent(t, 0), map[string]time.Duration{}
	var windows []*window.Window
	for range count {
		windows = append(windows, agent.Idle(time.Second, withStacks(map[string]time.Duration{"cc1;[no stacks]": time.Second})).Window)
	}
	for i := range 1000 {
		stacks[fmt.Sprint("cc1;main;f", i)] = 100 * time.Millisecond
	}
	got, total := flameOf(t, append(windows, foreignProfile(0, count*time.Second, window.SourceExecutable, stacks)), flamegraph.Selection{})
	if total != count*time.Second || got["cc1;[no stacks]"] != 300*time.Second || len(got) > 100 || got["cc1;main;[truncated]"] == 0 {
		t.Errorf("got %v in %d stacks", total, len(got))
	}
}

func TestProfilesThatEachOverlapEveryWindowAreLeftOutWithANote(t *testing.T) {
	const count = 500
	stackless, sent := withStacks(map[string]time.Duration{"cc1;[no stacks]": time.Second}), map[string]time.Duration{}
	for i := range 20 {
		sent[fmt.Sprint("other", i, ";f")] = time.Second
	}
	var windows []*window.Window
	for i := range count {
		own := foreignWindow(time.Duration(i)*time.Second, time.Second)
		own.Foreign = ""
		stackless(own)
		windows = append(windows, own, foreignProfile(time.Duration(i), count*time.Second, window.SourceExecutable, sent))
	}
	if got := reportOf(windows...); got.CPU.TotalSeconds != count || !hasNote(got, "too many windows") {
		t.Errorf("got %v s, and %v", got.CPU.TotalSeconds, got.Notes)
	}
}

func BenchmarkResolveAnHour(b *testing.B) {
	agent, stacks := windowtest.NewAgent(b, 0), map[string]time.Duration{}
	for i := range 300 {
		stacks[fmt.Sprint("cc1", strings.Repeat(";outer", 15), ";f", i)] = time.Millisecond
	}
	var own, foreign []*window.Window
	for i := range 360 {
		at := time.Duration(i) * 10 * time.Second
		stored, _ := window.Decode(agent.Busy(100).Record)
		own = append(own, stored)
		foreign = append(foreign, foreignProfile(at+time.Second, 10*time.Second, window.SourceExecutable, stacks), foreignSpan(at, time.Second, "bash"))
	}
	for name, windows := range map[string][]*window.Window{"agent": own, "foreign": foreign, "both": slices.Concat(own, foreign)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				window.Resolve(windows)
			}
		})
	}
}
