package report

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// billedStream has 16 windows, whose 64 slices get coarser as they are merged.
func billedStream(t *testing.T, random *rand.Rand, sandbox string, start time.Duration) (windows []*window.Window) {
	r, histograms := record(t, fmt.Sprint(sandbox, start), start), eachSecond()
	r.sandbox = window.Sandbox{ID: sandbox, Labels: map[string]string{fmt.Sprint("key", random.IntN(2)): fmt.Sprint(random.IntN(2))}}
	for seq := range 16 {
		var timeline []window.Slice
		for range 4 {
			timeline = append(timeline, working(time.Duration(1+random.IntN(20))*sec, float64(random.IntN(2))*3*random.Float64(), 1+random.Int64N(int64(seq+1)*gib/3)))
		}
		windows = append(windows, r.window(timeline, histograms, func(w *window.Window) {
			name, cpu := fmt.Sprint(random.IntN(4)), w.CPU()
			running(stack{cpu / 3, "p" + name, in("f"+name, "app.py", 1)}, stack{cpu - cpu/3 - cpu/9, "cc1", in(window.FrameNoStacks, "", 0)}, stack{cpu / 9, window.CheckpointProgram, nil})(w)
			marking(calls(window.KindTool, name, 1, w.Wall/2, cpu/3), calls(window.KindPhase, name, 1, w.Wall, cpu/2))(w)
			w.Agent.CPU, w.Transfers.Network = time.Duration(random.IntN(1e8)), &window.Flow{Out: mib * int64(w.Wall/sec)}
		}))
	}
	return windows
}

func everyTerms(random *rand.Rand) (all []price.Terms) {
	for _, card := range price.Builtins() {
		all = append(all, price.Terms{Card: card, Size: price.Size{VCPUs: 0.25 + 2*random.Float64(), MemoryBytes: 1 + random.Int64N(4*gib), DiskBytes: 9 * gib}})
	}
	return all
}

func TestThePartsSumToTheBill(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 7))
		windows := []*window.Window{fromHost(t, 0, time.Duration(1+random.IntN(2000))*sec, time.Duration(random.IntN(900))*sec, 3*sec)}
		for _, sandbox := range []string{"box", "box", "other"} {
			windows = append(windows, billedStream(t, random, sandbox, time.Duration(random.IntN(1e6))*ms)...)
		}
		windows = slices.DeleteFunc(windows, func(*window.Window) bool { return random.IntN(8) == 0 })
		for _, terms := range everyTerms(random) {
			r := priceOf(t, terms, windows...)
			graph, err := flamegraph.Build(window.Resolve(windows), flamegraph.Selection{Type: flamegraph.Cost, Pricer: Pricer(terms)})
			if err != nil {
				t.Fatal(err)
			}
			expect(t, fmt.Sprint("seed ", seed, ": the flame graph on ", terms.Card.Name), price.USD(graph.Total()), r.Cost.Total)
			expect(t, "the CSV's sum", sumOfCSV(t, r), r.Cost.Total)
		}
	}
}

func TestMergingChangesNoBill(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 8))
		// In odd rounds the runs overlap.
		second := [...]time.Duration{time.Hour, 200 * sec}[seed%2]
		streams := [][]*window.Window{billedStream(t, random, "box", 0), billedStream(t, random, "box", second)}
		all := everyTerms(random)
		var want []*Cost
		for level := 0; ; level++ {
			for i, terms := range all {
				got := costOf(t, terms, slices.Concat(streams...)...)
				if level == 0 {
					want = append(want, got)
				}
				if got.Total > want[i].Total+1 || got.Total < want[i].Total-1 {
					t.Errorf("seed %d, level %d: %s bills %d, and %d before", seed, level, terms.Card.Name, got.Total, want[i].Total)
				}
			}
			if len(streams[0]) == 1 {
				break
			}
			streams = [][]*window.Window{mergePairs(t, streams[0]), mergePairs(t, streams[1])}
		}
	}
}

func TestWhatAGuestClaimsOverflowsNothing(t *testing.T) {
	var windows []*window.Window
	for i := range 6 {
		r := record(t, fmt.Sprint(i), 0)
		r.sandbox.ID = fmt.Sprint(i / 2)
		windows = append(windows, r.window([]window.Slice{{Wall: 1 << 60, CPU: 1 << 61, Sandbox: 1 << 30}}, func(w *window.Window) {
			w.Histograms.PeakPerSecond.Observe(1<<61, 1)
			w.Histograms.SandboxPerSecond.Observe(1<<61, 1)
			w.Marks.Activities = []window.Activity{{Mark: window.Mark{Kind: window.KindWait, Name: "model"}, Cost: 1<<62 - 1}}
		}))
	}
	for _, terms := range everyTerms(rand.New(rand.NewPCG(1, 9))) {
		r := Metered(window.Resolve(windows), 0)
		r.Price(terms)
		r.Project(terms, 1e6)
		for _, write := range []func(io.Writer) error{r.WriteJSON, r.WriteText, r.WriteBill, r.WriteWhatIf, r.WriteCSV} {
			if err := write(io.Discard); err != nil || r.Cost.Total <= 0 || r.Cost.Models.Whole < r.Cost.Total {
				t.Errorf("%s: %v, with %+v", terms.Card.Name, err, r.Cost)
			}
		}
	}
}
