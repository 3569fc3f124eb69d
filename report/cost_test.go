package report

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

const gib = 1 << 30

// dollarEach is a card of some model on which a vCPU-second and a GiB-second cost a dollar, for 2 vCPUs and 4 GiB.
func dollarEach(t *testing.T, model price.Model, more string) price.Terms {
	t.Helper()
	card, err := price.Parse("own", []byte("date = 2026-10\nmodel = "+string(model)+"\ncpu = $1/vCPU/s\nmemory = $1/GiB/s\n"+more))
	if err != nil {
		t.Fatal(err)
	}
	return price.Terms{Card: card, Size: price.Size{VCPUs: 2, MemoryBytes: 4 * gib, VCPUsFrom: price.Given, MemoryFrom: price.Given}}
}

// eachSecond fills the histograms from slices of whole seconds, as an agent does. It keeps a stream's peak.
func eachSecond() edit {
	var peak int64
	return func(w *window.Window) {
		for _, s := range w.Timeline {
			n := int64(s.Wall / sec)
			peak = max(peak, s.Sandbox)
			w.Histograms.CPUPerSecond.Observe(int64(s.CPU)/n, n)
			w.Histograms.SandboxPerSecond.Observe(s.Sandbox, n)
			w.Histograms.PeakPerSecond.Observe(peak, n)
			if s.Idle > 0 {
				w.Histograms.IdleGaps.Observe(int64(s.Idle), 1)
				w.Waiting.SandboxByteSeconds += s.Sandbox * n
			}
		}
	}
}

func working(wall time.Duration, cores float64, memory int64) window.Slice {
	if cores == 0 {
		return window.Slice{Wall: wall, Idle: wall, Sandbox: memory}
	}
	return window.Slice{Wall: wall, CPU: time.Duration(cores * float64(wall)), Sandbox: memory}
}

func (r *recorder) of(timeline ...window.Slice) *window.Window {
	return r.window(timeline, eachSecond())
}

func sumOf(lines []price.Line) (sum price.USD) {
	for _, line := range lines {
		sum += line.USD
	}
	return sum
}

// priceOf also checks that every breakdown sums to its total.
func priceOf(t *testing.T, terms price.Terms, windows ...*window.Window) *Report {
	t.Helper()
	r := Metered(window.Resolve(windows), 0)
	r.Price(terms)
	for _, s := range r.priced() {
		c := s.Cost
		var charged price.USD
		for _, charge := range c.Charges {
			expect(t, "the sum of "+charge.Name, sumOf(charge.Lines), charge.USD)
			charged += charge.USD
		}
		expect(t, "the sum of the charges", charged, c.Total)
		for _, lines := range [][]price.Line{c.Lines, c.ByPhase, c.ByTool, c.ByProgram, c.ByFunction} {
			if sumOf(lines) != c.Total || slices.ContainsFunc(lines, func(l price.Line) bool { return l.USD <= 0 }) {
				t.Errorf("%v are not the parts of %d", lines, c.Total)
			}
		}
	}
	if c := r.Cost; c != nil {
		expect(t, "the sum of all lines", sumOf(c.Lines), c.Total)
		expect(t, "the sum by sandbox", sumOf(c.BySandbox), c.Total)
		for key, lines := range c.ByLabel {
			expect(t, "the sum by "+key, sumOf(lines), c.Total)
		}
	}
	return r
}

func costOf(t *testing.T, terms price.Terms, windows ...*window.Window) *Cost {
	t.Helper()
	s := priceOf(t, terms, windows...).Sandboxes[0]
	if s.Cost == nil {
		t.Fatal(s.CostUnknown)
	}
	return s.Cost
}

func expectUSD(t *testing.T, what string, got price.USD, want float64) {
	t.Helper()
	if math.Abs(got.Dollars()-want) > 1e-6 {
		t.Errorf("%s = %v, want %v", what, got.Dollars(), want)
	}
}

func TestEachModelOnWindows(t *testing.T) {
	w := record(t, "a", 0).of(working(30*sec, 0, gib), working(10*sec, 3, 6*gib), working(20*sec, 1, 2*gib))
	for model, want := range map[price.Model]float64{
		price.Provisioned:  60 * (2 + 4),
		price.ActiveCPU:    (10*3 + 20*1) + 60*4,
		price.RequestOrUse: (50*2 + 10*3) + (50*4 + 10*6),
		price.PeakMemory:   (10*3 + 20*1) + (30*1 + 30*6),
	} {
		expectUSD(t, string(model), costOf(t, dollarEach(t, model, ""), w).Total, want)
	}
	standby := dollarEach(t, price.ActiveTime, "standby-after = 12s")
	expectUSD(t, "with standby", costOf(t, standby, w).Total, (12+30)*(2+4))
	w.Sandbox.Provider = "blaxel"
	expectUSD(t, "where it was seen to stay awake", costOf(t, standby, w).Total, 60*(2+4))
}

func TestWhatTimeIsBilled(t *testing.T) {
	ten := working(10*sec, 1, gib)
	seconds := func(windows ...*window.Window) price.USD {
		return costOf(t, dollarEach(t, price.Provisioned, ""), windows...).Total / 6
	}
	expectUSD(t, "two runs that overlap by 4 s", seconds(record(t, "a", 0).of(ten), record(t, "b", 6*sec).of(ten)), 16)

	apart := costOf(t, dollarEach(t, price.Provisioned, ""), record(t, "a", 0).of(ten), record(t, "b", 40*sec).of(ten))
	expectUSD(t, "two runs apart", apart.Total/6, 20)
	expect(t, "what they leave out", apart.LeftOut[len(apart.LeftOut)-1], "30.0 s between runs")

	r := record(t, "a", 0)
	first, _, third := r.of(ten), r.of(ten), r.of(ten)
	expectUSD(t, "a missing window", seconds(first, third), 30)
	expectUSD(t, "its CPU and memory", costOf(t, dollarEach(t, price.PeakMemory, ""), first, third).Total, 30+30)

	r = record(t, "a", 0)
	first = r.of(ten)
	paused := r.resume("p", time.Hour).window([]window.Slice{ten}, func(w *window.Window) { w.Paused = time.Hour })
	expectUSD(t, "a pause", seconds(first, paused), 20)
	unobserved := r.resume("u", 7*sec).window([]window.Slice{ten}, func(w *window.Window) { w.Unobserved = 7 * sec })
	expectUSD(t, "time that the agent missed", seconds(first, unobserved), 27)
	expectUSD(t, "three clones, whose clocks agree", seconds(first, r.resume("x", 0).of(ten), r.resume("y", 0).of(working(20*sec, 1, gib)), r.resume("z", 0).of(working(5*sec, 1, gib))), 10+10+20+5)
}

func TestThePeakOfAnEarlierRunIsStillBilled(t *testing.T) {
	early, late := record(t, "a", 0).of(working(10*sec, 0, 3*gib)), record(t, "b", 10*sec).of(working(10*sec, 0, gib), working(10*sec, 0, 8*gib))
	terms := dollarEach(t, price.PeakMemory, "")
	expectUSD(t, "the whole", costOf(t, terms, early, late).Total, 20*3+10*8)

	before := Meter(window.Resolve([]*window.Window{early}), 0)
	before.Usage.Add(&Meter(window.Resolve([]*window.Window{late}), before.PeakBytes).Usage)
	bill, _ := terms.Bill("", price.Size{}, &before.Usage)
	expectUSD(t, "a stretch at a time", bill.Total, 20*3+10*8)
}

func TestOverlappingRunsStateTheirError(t *testing.T) {
	burst := func(stream string) *window.Window {
		return record(t, stream, 0).of(working(10*sec, 1.5, gib), working(10*sec, 0, gib))
	}
	c, truth := costOf(t, dollarEach(t, price.RequestOrUse, ""), burst("a"), burst("b")), price.Dollars(10*3+10*2+20*4)
	if c.Total > truth || c.Total+c.BucketError < truth {
		t.Errorf("%v, and up to %v more, does not hold %v", c.Total, c.BucketError, truth)
	}
}

func fromHost(t *testing.T, start, wall, guest, overhead time.Duration) *window.Window {
	return record(t, "host", start).window(nil, func(w *window.Window) {
		w.Wall, w.Programs = wall, nil
		w.Host = &window.Host{Source: window.SourceHost, Guest: window.Part{CPU: guest}, Overhead: map[string]window.Part{"VMM": {CPU: overhead}}}
	})
}

func TestTheHostsCPUPricesTheBill(t *testing.T) {
	terms := dollarEach(t, price.ActiveCPU, "")
	terms.Size.MemoryBytes = 1 // so that memory costs nothing
	guest := record(t, "a", 0).window([]window.Slice{working(100*sec, 0.38, 0)}, func(w *window.Window) { w.Agent.CPU = 2 * sec })
	for name, c := range map[string]struct {
		host                                     *window.Window
		workload, profiler, overhead, unprofiled float64
	}{
		"a guest that counts too little":  {fromHost(t, 0, 100*sec, 70*sec, 5*sec), 38, 2, 5, 30},
		"one that counts too much":        {fromHost(t, 0, 100*sec, 20*sec, 5*sec), 19, 1, 5, 0},
		"a host that saw the second half": {fromHost(t, 50*sec, 50*sec, 21*sec, 5*sec), 38, 2, 5, 0},
	} {
		cost := costOf(t, terms, guest, c.host)
		expect(t, "the basis", cost.CPUBasis, "host")
		for line, want := range map[string]float64{price.LineWorkload: c.workload, price.LineProfiler: c.profiler, price.LineOverhead: c.overhead, price.LineUnprofiled: c.unprofiled} {
			expectUSD(t, name+": "+line, cost.Line(line), want)
		}
	}
	expectUSD(t, "without an agent", costOf(t, terms, fromHost(t, 0, 100*sec, 70*sec, 5*sec)).Total, 75)
	boot := costOf(t, dollarEach(t, price.Provisioned, ""), guest, fromHost(t, -3*sec, 103*sec, 40*sec, 0))
	expectUSD(t, "the time before the agent", boot.Line(price.LineUnprofiled), 3*6)
}

func marking(activities ...window.Activity) edit {
	return func(w *window.Window) {
		w.Marks.Activities = slices.SortedFunc(slices.Values(activities), func(a, b window.Activity) int { return a.Compare(b.Mark) })
	}
}

func calls(kind window.Kind, name string, n int64, wall, cpu time.Duration) window.Activity {
	return window.Activity{Mark: window.Mark{Kind: kind, Name: name}, Calls: n, Wall: wall, CPU: cpu}
}

func TestAPoolAndACheckpointAreLinesOfTheirOwn(t *testing.T) {
	w := record(t, "a", 0).window([]window.Slice{working(2*sec, 1, gib), working(60*sec, 0, gib), working(8*sec, 1, gib), working(10*sec, 0, gib)},
		eachSecond(), marking(calls(window.KindCheckpoint, "save", 1, 3*sec, 0)), func(w *window.Window) {
			w.Marks.Spans = []window.Span{{Mark: window.Mark{Kind: window.KindReady}, Offset: 2 * sec, Calls: 1}}
		})
	c := costOf(t, dollarEach(t, price.Provisioned, ""), w)
	for line, want := range map[string]float64{price.LineWarmPool: 60 * 6, price.LineCheckpoints: 3 * 6, price.LineWaiting: 7 * 6, price.LineWorkload: 10 * 2, price.LineHeadroom: 10 * 4} {
		expectUSD(t, line, c.Line(line), want)
	}
}

func TestASizeIsDetectedAndNeverGuessed(t *testing.T) {
	const memTotal = 8_147_000 << 10
	for name, c := range map[string]struct {
		sandbox window.Sandbox
		limit   int64
		vcpus   float64
		memory  int64
	}{
		"a microVM":               {window.Sandbox{Tier: "microvm", CPUs: 4}, 0, 4, 8 * gib},
		"a container with limits": {window.Sandbox{Tier: "container", CPUs: 64, CPULimit: 1500}, gib, 1.5, gib},
		"one without":             {window.Sandbox{Tier: "container", CPUs: 64}, 0, 0, 0},
		"gVisor":                  {window.Sandbox{Tier: "gvisor", CPUs: 64}, 0, 0, 0},
		"a laptop":                {window.Sandbox{Tier: "none", CPUs: 8}, 0, 0, 0},
	} {
		r := record(t, "a", 0)
		r.sandbox, r.sandbox.ID, r.sandbox.Provider = c.sandbox, "box", "e2b"
		s := priceOf(t, price.Terms{}, r.window(busy(sec), func(w *window.Window) { w.Memory.Limit, w.Memory.Machine = c.limit, memTotal })).Sandboxes[0]
		if got := s.Metering.Size; got.VCPUs != c.vcpus || got.MemoryBytes != c.memory || (s.Cost == nil) != (c.vcpus == 0) {
			t.Errorf("%s has the size %+v and the cost %+v", name, got, s.Cost)
		}
	}
}
