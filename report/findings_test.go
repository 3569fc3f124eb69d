package report

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

// level is the heap after a share of the run, in MiB.
type level func(call int, share float64, random *rand.Rand) float64

// calling records a tool that is called once a second, and moves the heap as it does.
func calling(t *testing.T, seed uint64, calls int, heap level, edits ...edit) Sandbox {
	random, r := rand.New(rand.NewPCG(seed, 11)), record(t, "s", 0)
	var windows []*window.Window
	before := int64(heap(0, 0, random) * mib)
	for first := 0; first < calls; first += 10 {
		var timeline []window.Slice
		tool := window.Activity{Mark: window.Mark{Kind: window.KindTool, Name: "tool"}}
		for call := first; call < min(first+10, calls); call++ {
			after := int64(heap(call+1, float64(call+1)/float64(calls), random) * mib)
			peak := max(before, after) + random.Int64N(10*mib)
			timeline = append(timeline, window.Slice{Wall: sec, CPU: sec, RSS: peak, Heap: peak, HeapLow: min(before, after), Sandbox: peak})
			one := window.Activity{Calls: 1, Course: []window.Stretch{{Calls: 1, Kept: max(after-before, 0), Freed: max(before-after, 0)}}}
			one.Histograms.Kept.Observe(after-before, 1)
			tool.Add(&one)
			before = after
		}
		windows = append(windows, r.window(timeline, append(edits, func(w *window.Window) { w.Marks.Activities = []window.Activity{tool} })...))
	}
	return only(t, windows...)
}

func kinds(s Sandbox) string {
	var all []string
	for _, f := range s.Findings {
		all = append(all, f.Kind)
	}
	return strings.Join(all, " ")
}

func climbing(call int, _ float64, random *rand.Rand) float64 {
	return 100 + 5*float64(call) + 2*random.Float64()
}

func TestSeededShapesThatDoNotGrowRaiseNoLeak(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 12))
		calls := 12 + random.IntN([]int{30, 300}[seed%2])
		knee, period, tooth := 0.15+0.5*random.Float64(), 2+random.IntN(calls/2-2), 1+20*random.Float64()
		for name, shape := range map[string]level{
			"flat": func(_ int, _ float64, r *rand.Rand) float64 { return 100 + 3*r.Float64() },
			"a step": func(_ int, share float64, r *rand.Rand) float64 {
				return 100 + 200*float64(int(share/knee/1.5)&1|int(min(share/knee/1.5, 1))) + r.Float64()
			},
			"plateau":  func(_ int, share float64, r *rand.Rand) float64 { return 100 + 300*min(share/knee, 1) + 2*r.Float64() },
			"sawtooth": func(call int, _ float64, r *rand.Rand) float64 { return 100 + tooth*float64(call%period) + r.Float64() },
		} {
			if got := kinds(calling(t, seed, calls, shape)); strings.Contains(got, FindingLeak) || strings.Contains(got, FindingGrowth) {
				t.Errorf("seed %d: %s over %d calls (knee %.2f, period %d) gives %q", seed, name, calls, knee, period, got)
			}
		}
	}
}

func TestSeededLeaksAreFoundWithTheirRate(t *testing.T) {
	for seed := range uint64(50) {
		calls := 10 + 7*int(seed)
		warmingUp := func(call int, share float64, random *rand.Rand) float64 {
			return climbing(call, share, random) + float64(min(call, 1)*200*int(seed%2))
		}
		got := calling(t, seed, calls, warmingUp, func(w *window.Window) { w.Memory.Limit = 4096 * mib })
		if kinds(got) != "leak growth" {
			t.Fatalf("seed %d: the findings are %+v", seed, got.Findings)
		}
		leak, growth := got.Findings[0].Evidence, got.Findings[1].Evidence
		left := (4096 - 100 - 200*float64(seed%2) - 5*float64(calls)) / 5
		if got.Findings[0].Tool != "tool" || max(leak.BytesPerCall-5*mib, 5*mib-leak.BytesPerCall) > mib/2 || *growth.SecondsToLimit < 0.8*left || *growth.SecondsToLimit > 1.2*left {
			t.Errorf("seed %d: %d bytes a call and %.0f s to the limit, want 5 MiB and %.0f s", seed, leak.BytesPerCall, *growth.SecondsToLimit, left)
		}
	}
}

func TestTooLittleDataGivesNoVerdict(t *testing.T) {
	for calls := 1; calls < fewestLeakingCalls; calls++ {
		if got := calling(t, 1, calls, climbing); len(got.Findings) > 0 || got.Findings == nil {
			t.Errorf("%d calls give %+v", calls, got.Findings)
		}
	}
}

func TestAPlateauIsNamed(t *testing.T) {
	got := calling(t, 1, 100, func(_ int, share float64, _ *rand.Rand) float64 { return 100 + 300*min(share*3, 1) })
	if kinds(got) != FindingPlateau || got.Findings[0].Evidence.ToBytes != 400*mib {
		t.Errorf("the findings are %+v", got.Findings)
	}
}

func TestGrowthThatIsNotInUseIsFragmentationAndNoLeak(t *testing.T) {
	got := calling(t, 1, 40, climbing, func(w *window.Window) {
		w.Memory.Live = &window.Gauge{Peak: 30 * mib, Last: 20 * mib}
		w.Memory.Allocators = []window.Allocator{{Program: "python3", Name: "pymalloc", Held: w.Memory.Heap.Last, Live: 20 * mib}}
		for i := range w.Timeline {
			w.Timeline[i].Live, w.Timeline[i].LiveLow = 30*mib, 20*mib
		}
	})
	if kinds(got) != "growth fragmentation" || !strings.Contains(got.Findings[0].Message, "does not follow") || !strings.Contains(got.Findings[1].Message, "pymalloc in python3") {
		t.Errorf("the findings are %+v", got.Findings)
	}
}

func marked(activities ...window.Activity) edit {
	return func(w *window.Window) { w.Marks.Activities = activities }
}

func TestOtherFindingsNeedTheirEvidence(t *testing.T) {
	ready := func(at time.Duration) edit {
		return func(w *window.Window) {
			w.Marks.Spans = []window.Span{{Mark: window.Mark{Kind: window.KindReady, Name: "ready"}, Offset: at, Calls: 1}}
		}
	}
	installs := func(calls int64) edit {
		return marked(window.Activity{Mark: window.Mark{Kind: window.KindInstall, Name: "npm ci"}, Calls: calls})
	}
	borrows := func(calls, bytes int64) edit {
		a := window.Activity{Mark: window.Mark{Kind: window.KindTool, Name: "sort"}, Calls: calls}
		a.Histograms.Rise.Observe(bytes, calls)
		return marked(a)
	}
	cached := func(read int64) edit {
		return func(w *window.Window) {
			w.Memory.Cache, w.Transfers.Disk = &window.Gauge{Peak: 300 * mib, Last: 300 * mib}, &window.Flow{In: read}
		}
	}
	for i, c := range []struct {
		want  string
		edits []edit
	}{
		{FindingColdStart, []edit{ready(8 * sec), exits(0)}},
		{"", []edit{ready(2 * sec), exits(0)}},
		{"", []edit{ready(8 * sec)}}, // the task may have only begun
		{FindingInstallLoop, []edit{installs(3)}},
		{"", []edit{installs(2)}},
		{FindingSpike, []edit{borrows(5, 150*mib)}},
		{"", []edit{borrows(1, 150*mib)}},
		{"", []edit{borrows(5, 20*mib)}},
		{FindingCacheGrowth, []edit{cached(300 * mib)}},
		{"", []edit{cached(0)}}, // it is somebody else's
	} {
		got := only(t, record(t, "s", 0).window([]window.Slice{{Wall: 10 * sec, CPU: sec, RSS: 200 * mib, Sandbox: 500 * mib}}, c.edits...))
		if kinds(got) != c.want || slices.ContainsFunc(got.Findings, func(f Finding) bool { return f.Summary == "" || !strings.HasSuffix(f.Message, ".") }) {
			t.Errorf("case %d gives %+v, want %q", i, got.Findings, c.want)
		}
	}
}
