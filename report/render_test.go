package report

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func render(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func checkScreen(t *testing.T, text string, mostLines int) {
	t.Helper()
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if len(lines) > mostLines {
		t.Errorf("%d lines, want at most %d:\n%s", len(lines), mostLines, text)
	}
	for _, line := range lines {
		if screen.Width(line) > 100 {
			t.Errorf("wider than 100 columns: %q", line)
		}
	}
	checkInert(t, text)
}

func checkInert(t *testing.T, text string) {
	t.Helper()
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("a terminal would act on %q", text)
	}
}

func TestGolden(t *testing.T) {
	for name, r := range map[string]*Report{
		"session": Build(session(t), 0),
		"oom":     Build(outOfMemory(t), 0),
		"damaged": Build(damaged(t), 2),
		"many":    Build(fleet(t, 33), 1),
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{".txt": render(t, r.WriteText)}
			checkScreen(t, files[".txt"], screenLines)
			if len(r.Sandboxes) == 1 {
				files[".short.txt"] = render(t, r.WriteShort)
				checkScreen(t, files[".short.txt"], 8)
			}
			if name == "oom" {
				r.Sandboxes[0].Trend = last(r.Sandboxes[0].Trend, 2)
				files[".json"] = render(t, r.WriteJSON)
			}
			for suffix, got := range files {
				path := filepath.Join("testdata", name+suffix)
				if *update {
					if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
						t.Fatal(err)
					}
				}
				if want, err := os.ReadFile(path); err != nil || got != string(want) {
					t.Errorf("%s differs (%v); go test -update rewrites it. Got:\n%s", path, err, got)
				}
			}
		})
	}
}

func TestUnknownValuesAreLeftOut(t *testing.T) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(render(t, Build([]*window.Window{record(t, "a", 0).window(nil)}, 0).WriteJSON))); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"exit_code", "oom_killed", "_bytes", "host_seconds", "overhead", "cost", "disk", "null"} {
		if strings.Contains(compact.String(), key) {
			t.Errorf("%s is in %s", key, &compact)
		}
	}
	for _, part := range []string{`"tools":[]`, `"findings":[]`, `"idle_seconds":0`, `"branches":1`} {
		if !strings.Contains(compact.String(), part) {
			t.Errorf("%s is not in %s", part, &compact)
		}
	}
	expect(t, "an empty report", strings.Join(strings.Fields(render(t, Build(nil, 0).WriteJSON)), ""), `{"sandboxes":[]}`)
}

// A collector sends its report as JSON, and the command prints the text.
func TestATreeOfBranchesIsDrawnFromItsJSON(t *testing.T) {
	origin := record(t, "a", 0)
	past := origin.window(busy(10 * sec))
	built := Build([]*window.Window{past, origin.resume("one", 0).window(busy(5 * sec)), origin.resume("two", sec).window(busy(5 * sec))}, 0)
	var sent Report
	if err := json.Unmarshal([]byte(render(t, built.WriteJSON)), &sent); err != nil {
		t.Fatal(err)
	}
	text := render(t, sent.WriteText)
	expect(t, "the text", text, render(t, built.WriteText))
	expect(t, "branches under their past", strings.Count(text, "\n└ "), 2)
	expect(t, "CPU with the past", strings.Contains(text, "With its past"), true)
}

func TestForkedMemoryIsExplainedWithOrWithoutPSS(t *testing.T) {
	for _, c := range []struct {
		slice window.Slice
		want  bool
	}{
		{window.Slice{Wall: sec, RSS: 1800 * mib, PSS: 210 * mib}, true},
		{window.Slice{Wall: sec, RSS: 1800 * mib, Sandbox: 230 * mib}, true},
		{window.Slice{Wall: sec, RSS: 1800 * mib}, false},
		{window.Slice{Wall: sec, RSS: 220 * mib, PSS: 210 * mib, Sandbox: 900 * mib}, false},
	} {
		text := render(t, Build([]*window.Window{record(t, "a", 0).window([]window.Slice{c.slice})}, 0).WriteText)
		expect(t, fmt.Sprintf("the remark for %+v", c.slice), strings.Contains(text, "count in each process"), c.want)
	}
}

// worst returns a window with text in every string, every list long, and figure in every number.
func worst(t *testing.T, text string, figure int64) *window.Window {
	r := record(t, "a", 0)
	r.sandbox = window.Sandbox{ID: text, Tier: text, Provider: text, Labels: map[string]string{}, CPUs: math.MaxInt}
	d := time.Duration(figure)
	return r.draft([]window.Slice{{Wall: d, Idle: d / 3, RSS: figure, Sandbox: figure}}, func(w *window.Window) {
		var stacks []stack
		kill := window.OOMKill{Count: figure, Program: text, RSS: figure, Age: d, Sandbox: figure}
		w.Totals.Dropped = map[string]uint64{}
		for i := range 30 {
			name := fmt.Sprint(i, text)
			stacks = append(stacks, stack{d / 70, name, in(name, name, math.MaxInt32)}, stack{d / 70, "[" + name + "]", nil})
			w.Notes = append(w.Notes, window.Note{Topic: window.Topic(name), Program: name, Reason: name})
			w.Sandbox.Labels[name], w.Totals.Dropped[name] = name, uint64(figure)
			kill.Stack = append(kill.Stack, in(name, name, i)...)
		}
		running(stacks...)(w)
		gauge, flow := &window.Gauge{Source: text, Peak: figure, PeakProgram: text, Last: figure, ByteSeconds: figure}, &window.Flow{In: figure, Out: figure}
		w.Memory = window.Memory{RSS: gauge, PSS: gauge, Heap: gauge, Sandbox: gauge, WorkingSet: gauge, Cache: gauge, Tmpfs: gauge, Limit: figure}
		w.Transfers = window.Transfers{Disk: flow, Calls: flow, Network: flow}
		w.Agent = window.Agent{CPU: d, PeakAnonymous: figure, Samples: figure, Torn: figure, Throttled: d}
		w.Paused, w.Unobserved, w.OOMKills, w.Exit = d, d, []window.OOMKill{kill}, &window.Exit{Program: text, Code: math.MinInt, Signal: math.MinInt}
	})
}

func FuzzHostileGuest(f *testing.F) {
	for _, text := range []string{"", "\x1b]0;title\a\x1b[2J\r\n\u009b1m\u202e\xff", "计算𠮷💡 ", "<\"\\", "e\u0301\u0301\u0301\u0301\u0301\u0301", "a/"} {
		f.Add(strings.Repeat(text, 400/(1+len(text))), int64(1<<62-1))
		f.Add(text, int64(1234567890123))
	}
	f.Add("x", int64(0))
	f.Fuzz(func(t *testing.T, text string, figure int64) {
		w, other := worst(t, text, figure&(1<<62-1)), worst(t, text, figure&(1<<62-1))
		other.Sandbox.ID += "2"
		r := Build([]*window.Window{w}, math.MaxInt)
		checkScreen(t, render(t, r.WriteText), 60)
		checkScreen(t, render(t, r.WriteShort), 8)
		checkScreen(t, render(t, Build([]*window.Window{w, other}, 0).WriteText), screenLines)
		whole := render(t, r.WriteJSON)
		checkInert(t, whole)
		expect(t, "valid JSON", json.Valid([]byte(whole)), true)

		brief := r.Sandboxes[0].Brief()
		checkBooks(t, brief)
		if encoded, err := json.Marshal(brief); err != nil || len(encoded) >= 3500 {
			t.Errorf("the brief has %d bytes (%v)", len(encoded), err)
		}
		expect(t, "the report after Brief", render(t, r.WriteJSON), whole)
	})
}

func TestBriefKeepsWhatScriptsRead(t *testing.T) {
	s := only(t, session(t)...)
	brief := s.Brief()
	expect(t, "id", brief.ID, s.ID)
	expect(t, "exit code", shown(brief.ExitCode), "0")
	expect(t, "programs", fmt.Sprint(brief.CPU.ByProgram), fmt.Sprint(s.CPU.ByProgram))
	expect(t, "RSS", brief.Memory.RSSPeakBytes, s.Memory.RSS.PeakBytes)
	expect(t, "hottest function", brief.Functions[0], s.Functions[0])
	encoded, _ := json.Marshal(brief)
	for _, key := range []string{"last_bytes", "tools", "findings", "io_calls", "torn_samples", "null"} {
		expect(t, key+" is in the brief", strings.Contains(string(encoded), key), false)
	}
}

func TestHugeWindowsDoNotSumBelowZero(t *testing.T) {
	const huge = 1<<62 - 1
	for count := range 20 {
		r := record(t, "a", 0)
		var windows []*window.Window
		for range count + 1 {
			r.now = epoch
			windows = append(windows, r.window([]window.Slice{{Wall: 1 << 59}}, running(stack{huge, "sh", in("f", "f.py", 1)}), func(w *window.Window) {
				flow := &window.Flow{In: huge, Out: huge}
				w.Transfers, w.Agent = window.Transfers{Disk: flow, Network: flow}, window.Agent{CPU: huge, Samples: huge, Torn: huge, Throttled: huge}
			}))
		}
		report := &Report{Sandboxes: []Sandbox{only(t, windows...)}}
		if text := render(t, report.WriteJSON) + render(t, report.WriteText); strings.Contains(text, ": -") || strings.Contains(text, "  -") {
			t.Fatalf("a negative figure from %d windows:\n%s", len(windows), text)
		}
	}
}

func TestNamesInAnyScriptAreExact(t *testing.T) {
	r := Build(damaged(t), 0)
	for _, text := range []string{render(t, r.WriteText), render(t, r.WriteJSON)} {
		for _, name := range []string{"café", "функция", "计算", "𠮷", "ż💡.py"} {
			expect(t, name+" is shown", strings.Contains(text, name), true)
		}
	}
}

func TestIDsThatDifferLateStayApart(t *testing.T) {
	var windows []*window.Window
	for _, ending := range []string{"x2k9p", "m4q7z"} {
		r := record(t, "a", 0)
		r.sandbox.ID = "sandbox-pool-python-runtime-7d9f8b6c5-" + ending
		windows = append(windows, r.window([]window.Slice{{Wall: time.Hour, CPU: time.Hour, RSS: 99 * mib, Sandbox: 99 * mib}}, exits(1)))
	}
	text := render(t, Build(windows, 0).WriteText)
	if !strings.Contains(text, "x2k9p") || !strings.Contains(text, "m4q7z") || strings.Contains(text, "…") {
		t.Errorf("something is cut off:\n%s", text)
	}
}

func TestTheManualShowsTheRealLayout(t *testing.T) {
	manual, err := os.ReadFile("../docs/report.md")
	if text := render(t, Build(session(t), 0).WriteText); err != nil || !strings.Contains(string(manual), text) {
		t.Errorf("docs/report.md (%v) should hold:\n%s", err, text)
	}
}
