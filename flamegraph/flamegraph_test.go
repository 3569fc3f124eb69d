package flamegraph_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/window"
)

// busy is a window's worth of one program.
func busy(program string, cpu time.Duration) []stack {
	return []stack{call(cpu, program, window.FrameNoStacks)}
}

func wantFolded(t *testing.T, graph *flamegraph.Graph, seconds map[string]float64) {
	t.Helper()
	got := map[string]float64{}
	for text, value := range folded(t, graph) {
		got[strings.TrimSuffix(text, ";"+window.FrameNoStacks)] = value.Seconds()
	}
	if !maps.Equal(got, seconds) {
		t.Errorf("got %v, want %v", got, seconds)
	}
}

func TestTotalsSurviveLossRepeatsAndCuts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		contents := make([][]stack, 2+random.IntN(6))
		for i := range contents {
			contents[i] = randomSession(random)
		}
		all := record(t, "box", contents...)
		last := all[len(all)-1]
		kept := slices.DeleteFunc(slices.Clone(all), func(*window.Window) bool { return random.IntN(3) == 0 })
		kept = append(kept, last, last)

		want := last.Totals.CPU
		whole := build(t, kept, flamegraph.Selection{})
		if got := sum(folded(t, whole)); got != want || whole.Total() != int64(want) {
			t.Fatalf("folded sums to %d and CPU is %d, want %d", got, whole.Total(), want)
		}
		cut := time.Duration(1 + random.Int64N(int64(last.Totals.Wall)-1)).String()
		before, after := folded(t, build(t, kept, between(t, "", cut))), folded(t, build(t, kept, between(t, cut, "")))
		if got := sum(before) + sum(after); got != want {
			t.Fatalf("the two sides of %s sum to %d, want %d", cut, got, want)
		}
	}
}

func TestTimeRange(t *testing.T) {
	windows := record(t, "box", busy("a", 2*time.Second), busy("b", 4*time.Second), busy("lost", 6*time.Second), busy("c", 8*time.Second))
	windows = slices.Delete(windows, 2, 3)
	windows[1].Timeline = []window.Slice{{Wall: 6 * time.Second}, {Wall: 4 * time.Second, CPU: 4 * time.Second}}

	for _, c := range []struct {
		name, from, to string
		want           map[string]float64
	}{
		{"all", "", "", map[string]float64{"a": 2, "b": 4, "[lost windows]": 6, "c": 8}},
		{"past both ends", "-1h", "1h", map[string]float64{"a": 2, "b": 4, "[lost windows]": 6, "c": 8}},
		{"far-off times", "0001-01-01T00:00:00Z", "9999-01-01T00:00:00Z", map[string]float64{"a": 2, "b": 4, "[lost windows]": 6, "c": 8}},
		{"one window", "10s", "20s", map[string]float64{"b": 4}},
		{"no timeline is even", "0", "5s", map[string]float64{"a": 1}},
		{"the idle slice", "10s", "16s", map[string]float64{}},
		{"part of the busy slice", "12s", "17s", map[string]float64{"b": 1}},
		{"from the end, into the gap", "-15s", "", map[string]float64{"[lost windows]": 3, "c": 8}},
		{"times with a zone", "2026-03-04T10:30:35+01:00", "2026-03-04T09:30:37.5Z", map[string]float64{"c": 2}},
	} {
		t.Run(c.name, func(t *testing.T) { wantFolded(t, build(t, windows, between(t, c.from, c.to)), c.want) })
	}
}

func TestOffsetsCountFromTheStartEvenIfItWasLost(t *testing.T) {
	windows := record(t, "box", busy("lost", 2*time.Second), busy("a", 4*time.Second))[1:]
	wantFolded(t, build(t, windows, between(t, "5s", "15s")), map[string]float64{"[lost windows]": 1, "a": 2})
}

func TestBranchesAddAndTheirSharedPastCountsOnce(t *testing.T) {
	past := busy("past", time.Second)
	windows := slices.Concat(record(t, "box", past, busy("left", 2*time.Second)), record(t, "box", past, busy("right", 3*time.Second)))
	wantFolded(t, build(t, windows, flamegraph.Selection{}), map[string]float64{"past": 1, "left": 2, "right": 3})
}

func TestSandboxesAdd(t *testing.T) {
	windows := slices.Concat(record(t, "one", busy("sh", time.Second)), record(t, "one-more", busy("sh", 2*time.Second)))
	wantFolded(t, build(t, windows, flamegraph.Selection{}), map[string]float64{"sh": 3})
}

func TestProgramTotalsOverruleStacksAndTimeline(t *testing.T) {
	windows := record(t, "box", slices.Concat(busy("over", 4*time.Second), busy("under", time.Second), busy("unlisted", time.Second)))
	windows[0].Programs = map[string]window.Program{"over": {CPU: time.Second}, "under": {CPU: 3 * time.Second}, "bare": {CPU: 5 * time.Second}}
	windows[0].Timeline = []window.Slice{{Wall: time.Second, CPU: time.Hour}}
	wantFolded(t, build(t, windows, flamegraph.Selection{}),
		map[string]float64{"over": 1, "under": 1, "under;[not sampled]": 2, "bare;[not sampled]": 5})
}

func TestWhatARingEvictedIsLostAndNotRecent(t *testing.T) {
	ledger := &window.Window{
		Sandbox: window.Sandbox{ID: "box"},
		Start:   window.InstantOf(recordingStart.Add(-time.Hour)),
		Evicted: &window.Evicted{Windows: 3, Totals: window.Totals{Wall: time.Minute, CPU: 7 * time.Second}},
	}
	windows := append(record(t, "box", busy("sh", time.Second)), ledger)
	wantFolded(t, build(t, windows, between(t, "0", "")), map[string]float64{"sh": 1, "[lost windows]": 7})
	wantFolded(t, build(t, windows, between(t, "-5m", "")), map[string]float64{"sh": 1})
}

func TestBuildNamesWhatIsWrong(t *testing.T) {
	streams := window.Resolve(record(t, "box", session()))
	const century = 100 * 365 * 24 * time.Hour
	huge := &window.Stream{Windows: streams[0].Windows, Lost: window.Totals{CPU: century}}
	for _, c := range []struct {
		streams   []*window.Stream
		selection flamegraph.Selection
		want      string
	}{
		{nil, flamegraph.Selection{}, "no windows"},
		{streams, between(t, "10s", ""), "outside the recording, which starts at 2026-03-04T09:30:00Z and lasts 10.0 s"},
		{streams, between(t, "", "-1m"), "outside the recording"},
		{streams, between(t, "8s", "-8s"), "ends before it starts"},
		{[]*window.Stream{huge, huge, huge}, flamegraph.Selection{}, "more than a century"},
	} {
		if _, err := flamegraph.Build(c.streams, c.selection); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got error %v, want %q", err, c.want)
		}
	}
}

func TestParseBoundRefusesWhatIsNoTime(t *testing.T) {
	for _, text := range []string{"30", "-", "--5m", "yesterday", "2026-03-04", "2026-03-04T09:30:00"} {
		if _, err := flamegraph.ParseBound(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// sides splits a diff's folded form into those of its two profiles.
func sides(t *testing.T, graph *flamegraph.Graph) (base, current map[string]time.Duration) {
	t.Helper()
	base, current = map[string]time.Duration{}, map[string]time.Duration{}
	for rest, value := range folded(t, graph) {
		text, baseValue := cutValue(t, rest)
		base[text], current[text] = baseValue, value
	}
	isZero := func(_ string, value time.Duration) bool { return value == 0 }
	maps.DeleteFunc(base, isZero)
	maps.DeleteFunc(current, isZero)
	return base, current
}

func TestDiffHoldsBothProfiles(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50 {
		a, b := randomSession(random), randomSession(random)
		wantBase, wantCurrent := folded(t, graphOf(t, "a", a)), folded(t, graphOf(t, "b", b))
		base, current := sides(t, diff(t, a, b, false))
		if !maps.Equal(base, wantBase) || !maps.Equal(current, wantCurrent) {
			t.Fatalf("got %v and %v, want %v and %v", base, current, wantBase, wantCurrent)
		}

		base, current = sides(t, diff(t, a, b, true))
		if sum(base) != sum(current) || !maps.Equal(current, wantCurrent) {
			t.Fatalf("normalized totals are %d and %d, want both %d", sum(base), sum(current), sum(wantCurrent))
		}
		factor := float64(sum(wantCurrent)) / float64(sum(wantBase))
		for text, value := range wantBase {
			if want := time.Duration(float64(value) * factor); (base[text] - want).Abs() > time.Duration(len(a)) {
				t.Fatalf("%s was scaled to %d, want %d", text, base[text], want)
			}
		}
	}
}

func TestDiffJoinsFilesThatMovedBetweenRuns(t *testing.T) {
	in := func(files ...string) (stacks []stack) {
		for _, file := range files {
			stacks = append(stacks, call(time.Second, "py", "f "+file+" 1"))
		}
		return stacks
	}
	base, current := sides(t, diff(t,
		in("/tmp/tmpab/v1/a.py", "/run-1/b.py", "/run-3/b.py", "/lib/json/c.py", "/v1/d.py", "/v2/d.py"),
		in("/tmp/tmpcd/v1/a.py", "/run-2/b.py", "/lib/re/c.py", "/v1/d.py"), false))
	for _, c := range []struct{ got, want map[string]time.Duration }{
		{base, folded(t, graphOf(t, "a", in("/tmp/*/v1/a.py", "/*/b.py", "/*/b.py", "/lib/json/c.py", "/v1/d.py", "/v2/d.py")))},
		{current, folded(t, graphOf(t, "b", in("/tmp/*/v1/a.py", "/*/b.py", "/lib/re/c.py", "/v1/d.py")))},
	} {
		if !maps.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestNormalizingNeedsCPUOnBothSides(t *testing.T) {
	if _, err := flamegraph.Diff(graphOf(t, "idle", nil), graphOf(t, "busy", session()), true); err == nil {
		t.Error("an idle base was normalized")
	}
}
