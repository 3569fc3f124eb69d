package window_test

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// mixed closes count windows, some busy and some idle.
func mixed(agent *windowtest.Agent, random *rand.Rand, count int) (windows []*window.Window) {
	for range count {
		if random.IntN(3) == 0 {
			windows = append(windows, agent.Idle(time.Duration(1+random.IntN(60))*time.Second).Window)
		} else {
			windows = append(windows, agent.Busy(1+random.IntN(5)).Window)
		}
	}
	return windows
}

// block merges windows that have no break between them, half by aligned half.
func block(t testing.TB, windows []*window.Window) *window.Window {
	t.Helper()
	if len(windows) == 1 {
		return windows[0]
	}
	middle := 1
	for i, w := range windows[1:] {
		if best := windows[middle].Seq; w.Seq&-w.Seq > best&-best {
			middle = i + 1
		}
	}
	merged, err := window.Merge(block(t, windows[:middle]), block(t, windows[middle:]))
	if err != nil {
		t.Fatal(err)
	}
	return roundTrip(t, merged)
}

func TestMergeConservesEverySum(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		windows := mixed(windowtest.NewAgent(t, seed), random, 2+random.IntN(70))
		want, last := windowtest.SumOf(windows...), windows[len(windows)-1]
		got := block(t, windows)
		if windowtest.SumOf(got) != want || windowtest.SumOf(windows...) != want {
			t.Errorf("seed %d:\ngot  %+v\nwant %+v", seed, windowtest.SumOf(got), want)
		}
		if got.Tip != last.ID || got.End() != last.End() || got.Totals.CPU != want.CPU || got.Memory.RSS.Last != last.Memory.RSS.Last {
			t.Errorf("seed %d: the block does not end as its last window does", seed)
		}
	}
}

// A field that Merge forgot would keep the earlier window's value.
func TestMergeTakesInEveryField(t *testing.T) {
	earlier, later := filled(2, "earlier"), filled(3, "later")
	earlier.Evicted, later.Evicted = nil, nil
	earlier.Link = window.Link{Stream: "s"}
	later.Link = window.Link{Stream: "s", Seq: 1, Parent: earlier.ID, Totals: later.Totals}
	later.Sandbox.ID = earlier.Sandbox.ID
	merged, err := window.Merge(earlier, later)
	if err != nil {
		t.Fatal(err)
	}
	changed := map[string]bool{".Start": true, ".Sandbox.ID": true}
	eachLeaf(reflect.ValueOf(merged), "", func(path string, leaf reflect.Value) {
		stale := leaf.CanInt() && leaf.Int() == 2 || leaf.Kind() == reflect.String && leaf.String() == "earlier"
		changed[path] = changed[path] || !stale
	})
	for path, took := range changed {
		if !took {
			t.Errorf("%s ignores the later window", path)
		}
	}
}

func TestMergeKeepsPeaksEventsAndTheTrend(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	var windows []*window.Window
	for i := range int64(255) {
		windows = append(windows, agent.Busy(2, windowtest.Spike(1<<30+i, "python3"), func(w *window.Window) {
			if i == 100 {
				windowtest.Spike(5<<30, "ld")(w)
			}
			if i%20 == 0 {
				w.OOMKills = []window.OOMKill{{At: w.End(), Count: 1, Program: "ld"}}
			}
		}).Window)
	}
	got := block(t, append(windows, agent.Busy(2, windowtest.Last, windowtest.Spike(1<<30+255, "sh")).Window))

	if rss := got.Memory.RSS; rss.Peak != 5<<30 || rss.PeakProgram != "ld" {
		t.Errorf("the peak is %+v", rss)
	}
	if !got.Last || got.Exit.Code != 3 || len(got.Notes) != 1 || len(got.OOMKills) != window.MaxOOMKills || windowtest.SumOf(got).OOMKills != 13 {
		t.Errorf("events are %+v, %+v and %+v", got.Exit, got.Notes, got.OOMKills)
	}
	if kill := got.OOMKills[len(got.OOMKills)-1]; kill.At != windows[240].End() {
		t.Errorf("the last OOM kill is %+v, which is not the latest", kill)
	}
	for i, slice := range got.Timeline {
		want := int64(1<<30 + 8*i + 7)
		if i == 100/8 {
			want = 5 << 30
		}
		if slice.Wall != 80*time.Second || slice.RSS != want {
			t.Errorf("slice %d is %+v, want 80s and %d", i, slice, want)
		}
	}
}

func TestMergeRefuses(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	random := rand.New(rand.NewPCG(1, 0))
	other := mixed(agent.Clone(2), random, 2)
	w := mixed(agent, random, 3)
	agent.Pause(time.Hour)
	w = append(w, mixed(agent, random, 2)...)
	for want, pair := range map[string][2]*window.Window{
		"different streams":  {w[0], windowtest.NewAgent(t, 2).Busy(1).Window},
		"not consecutive":    {w[0], w[2]},
		"different branches": {w[0], other[1]},
		"not an aligned":     {w[1], w[2]},
		"a break":            {w[2], w[3]},
	} {
		if _, err := window.Merge(pair[0], pair[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if got, err := window.Merge(w[3], w[4]); err != nil || got.Level != 3 || got.Paused != time.Hour {
		t.Errorf("a block from a break is %+v, %v", got, err)
	}
}

func TestFoldIsOneWholeStream(t *testing.T) {
	agent := windowtest.NewAgent(t, 1)
	var total *window.Window
	var want windowtest.Sum
	var all []windowtest.Stored
	for i := range 50 {
		if i%7 == 3 {
			agent.Pause(time.Minute)
		}
		all = append(all, agent.Busy(40), agent.Idle(time.Minute))
	}
	all = append(all, agent.Busy(40, windowtest.Last))
	for _, next := range all {
		total = window.Fold(total, next.Window, 20)
		want.Add(next.Window)
	}
	for _, next := range all {
		if again, _ := window.Encode(next.Window); !bytes.Equal(again, next.Record) {
			t.Fatalf("Fold changed window %d", next.Seq)
		}
	}
	if got := windowtest.SumOf(total); got != want || len(total.Stacks.Sample) > 20 {
		t.Errorf("got  %+v in %d stacks\nwant %+v", got, len(total.Stacks.Sample), want)
	}
	checkStream(t, []*window.Window{total}, shape{branches: 1}, want)
}

func TestThinFoldsTheLightestCallsIntoTheirCallers(t *testing.T) {
	stacks := window.NewStackBuilder()
	for path, cpu := range map[string]int64{"py main hot": 90, "py main a x": 2, "py main b": 3, "py main": 4, "sh tiny": 1} {
		var stack []window.Frame
		for name := range strings.FieldsSeq(path) {
			stack = append(stack, window.Frame{Function: name})
		}
		stacks.Add(stack, 1, cpu)
	}
	for limit, want := range map[int]map[string]int64{
		4: {"py;main;hot": 90, "py;main": 4, "py;main;[truncated]": 5, "sh;[truncated]": 1},
		0: {"py;[truncated]": 99, "sh;[truncated]": 1},
	} {
		got := folded(window.Thin(&window.Window{Stacks: stacks.Profile()}, limit))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("within %d: got %v, want %v", limit, got, want)
		}
	}
}

func TestCoarsenStaysEvenAsItGrows(t *testing.T) {
	var timeline []window.Slice
	for i := 1; i <= 5000; i++ {
		timeline = window.Coarsen(append(timeline, window.Slice{Wall: time.Second, CPU: 1}))
		var cpu time.Duration
		for _, slice := range timeline {
			if cpu += slice.CPU; slice.Wall > time.Second*time.Duration(1+2*i/(window.MaxSlices-1)) {
				t.Fatalf("after %d s one slice lasts %v", i, slice.Wall)
			}
		}
		if len(timeline) > window.MaxSlices || cpu != time.Duration(i) {
			t.Fatalf("after %d s there are %d slices, with CPU %d", i, len(timeline), cpu)
		}
	}
}

func BenchmarkFold(b *testing.B) {
	next := windowtest.NewAgent(b, 1).Busy(1000).Window
	var total *window.Window
	for b.Loop() {
		total = window.Fold(total, next, 200)
	}
}
