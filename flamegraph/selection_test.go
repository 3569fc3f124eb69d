package flamegraph_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

const mebibyte = 1 << 20

var (
	search = window.Mark{Kind: window.KindTool, Name: "search"}
	edit   = window.Mark{Kind: window.KindTool, Name: "edit"}
	act    = window.Mark{Kind: window.KindPhase, Name: "<b>act</b>"}
	save   = window.Mark{Kind: window.KindCheckpoint, Name: "save"}
)

// markedRecording has two windows in one phase, a pause of an hour, and a third.
func markedRecording(t testing.TB) (windows []*window.Window) {
	const second = time.Second
	agent := windowtest.NewAgent(t, 1)
	remember := []window.Frame{{Function: "remember", File: "/app/cache.py", Line: 4}}
	scratch := []window.Frame{{Function: "scratch", File: "/app/cache.py", Line: 9}}
	for i, part := range []struct {
		spans       []window.Span
		allocations []window.Allocation
	}{
		{
			[]window.Span{{Mark: act, Wall: 10 * second}, {Mark: edit, Wall: second, Calls: 1}, {Mark: search, Offset: 6 * second, Wall: 4 * second}},
			[]window.Allocation{{Program: "python3", Stack: remember, Gained: 3 * mebibyte}, {Program: "python3", Stack: scratch, Gained: mebibyte}},
		},
		{
			[]window.Span{{Mark: act, Wall: 10 * second, Calls: 1}, {Mark: search, Wall: 4 * second, Calls: 1}},
			[]window.Allocation{{Program: "python3", Stack: remember, Gained: 4 * mebibyte}, {Program: "python3", Stack: scratch, Lost: mebibyte}},
		},
		{spans: []window.Span{{Mark: save, Wall: second, Calls: 1}}},
	} {
		if i == 2 {
			agent.Pause(time.Hour)
		}
		w := agent.Idle(10*second, func(w *window.Window) {
			stacks := window.NewStackBuilder()
			stacks.Add(call(0, "python3", "grep").frames, 1, int64(second), act, search)
			stacks.Add(call(0, "python3", "grep").frames, 1, int64(second), search)
			stacks.Add(call(0, "python3", "patch").frames, 1, int64(2*second), act, edit)
			stacks.Add(call(0, "python3", "think").frames, 1, int64(second))
			stacks.Add(call(0, window.CheckpointProgram, "dump").frames, 1, int64(second), save)
			w.Stacks, w.Programs = stacks.Profile(), map[string]window.Program{"python3": {CPU: 5 * second}, window.CheckpointProgram: {CPU: second}}
			w.Marks = window.Marks{Activities: []window.Activity{{Mark: act}, {Mark: edit}, {Mark: search}}, Spans: part.spans}
			w.Allocations = part.allocations
		}).Window
		w.Timeline = []window.Slice{{Wall: w.Wall, CPU: w.CPU(), Sandbox: 400 * mebibyte, RSS: 200 * mebibyte, Heap: 100 * mebibyte, Live: 50 * mebibyte}}
		windows = append(windows, w)
	}
	return windows
}

func TestMarksNarrowTheGraph(t *testing.T) {
	const second = time.Second
	for _, c := range []struct {
		selection flamegraph.Selection
		want      map[string]time.Duration
	}{
		{flamegraph.Selection{}, map[string]time.Duration{"python3;grep": 6 * second, "python3;patch": 6 * second, "python3;think": 3 * second}},
		{flamegraph.Selection{Tool: "search"}, map[string]time.Duration{"python3;grep": 6 * second}},
		{flamegraph.Selection{Phase: act.Name}, map[string]time.Duration{"python3;grep": 3 * second, "python3;patch": 6 * second}},
		{flamegraph.Selection{Tool: "search", Phase: act.Name}, map[string]time.Duration{"python3;grep": 3 * second}},
		{flamegraph.Selection{Type: flamegraph.Alloc}, map[string]time.Duration{"python3;remember (/app/cache.py)": 7 * mebibyte}},
	} {
		if got := folded(t, build(t, markedRecording(t), c.selection)); !maps.Equal(got, c.want) {
			t.Errorf("%+v gives %v, want %v", c.selection, got, c.want)
		}
	}
}

func TestAnUnknownNameIsRefusedWithThoseThatExist(t *testing.T) {
	for selection, want := range map[*flamegraph.Selection]string{
		{Tool: "serch"}:                          `no tool is named "serch"; the source has "edit", "search"`,
		{Phase: "search"}:                        `no phase is named "search"`,
		{Branch: "abc123"}:                       `no branch is named "abc123"; the source has none`,
		{Type: flamegraph.Alloc, Tool: "search"}: "not recorded by tool",
	} {
		if _, err := flamegraph.Build(window.Resolve(markedRecording(t)), *selection); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gives the error %v, want %q", selection, err, want)
		}
	}
}

func TestAllocationsAreBytesInEveryFormat(t *testing.T) {
	graph := build(t, markedRecording(t), flamegraph.Selection{Type: flamegraph.Alloc})
	for format, want := range map[flamegraph.Format]string{flamegraph.SVG: "total 7.00 MiB", flamegraph.Speedscope: `"unit":"bytes"`} {
		if !bytes.Contains(render(t, graph, flamegraph.Options{Format: format}), []byte(want)) {
			t.Errorf("%s lacks %q", format, want)
		}
	}
	parsed, err := profile.ParseData(render(t, graph, flamegraph.Options{Format: flamegraph.Pprof}))
	if err != nil || len(parsed.Sample) != 1 || parsed.SampleType[0].Unit != "bytes" || parsed.Sample[0].Value[0] != 7*mebibyte {
		t.Errorf("pprof has %v, %v", parsed, err)
	}
	if _, err := flamegraph.Diff(graph, build(t, markedRecording(t), flamegraph.Selection{}), false); err == nil {
		t.Error("bytes were compared with nanoseconds")
	}
}
