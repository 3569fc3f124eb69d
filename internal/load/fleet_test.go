package load

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/zstd"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

const someStart = window.Instant(1.8e18)

var smallFleet = Fleet{Job: "job", Seed: 1, Sandboxes: 8, Tasks: 2, Life: 3 * time.Minute, Spread: UsualSpread, Busy: 0.2, OwnCode: UsualOwnCode}

func recording(t testing.TB, samples int) []*window.Window {
	agent := windowtest.NewAgent(t, 1)
	waits := windowtest.Blocked(window.Frame{Function: "sleep"}, window.Frame{Function: "nanosleep"})
	return []*window.Window{agent.Busy(samples).Window, agent.Busy(samples).Window, agent.Idle(time.Second, waits, windowtest.Last).Window}
}

func generatorOf(t testing.TB, recorded []*window.Window, fleet Fleet) *Generator {
	g, err := New(recorded, fleet)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func (g *Generator) records() (all [][]byte) {
	plan := g.schedule(someStart)
	for next, more := plan.next(); more; next, more = plan.next() {
		all = append(all, g.appendRecord(nil, &next))
	}
	return all
}

func decoded(t *testing.T, records [][]byte) (all []*window.Window) {
	for _, stored := range records {
		w, err := window.Decode(stored)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, w)
	}
	return all
}

func TestSandboxesAreWholeChainsWhoseBooksBalance(t *testing.T) {
	agent := windowtest.NewAgent(t, 2)
	brief := func(w *window.Window) {
		w.Wall, w.Idle = 3*time.Second, time.Second
		w.Marks.Spans = []window.Span{{Mark: window.Mark{Kind: window.KindTool, Name: "pytest"}, Offset: time.Second, Wall: 2 * time.Second}}
	}
	for name, recorded := range map[string][]*window.Window{"an agent's run": recording(t, 30), "one brief window": {agent.Busy(30, brief).Window}} {
		g := generatorOf(t, recorded, smallFleet)
		windows := decoded(t, g.records())
		if !slices.IsSortedFunc(windows, func(a, b *window.Window) int { return int(a.End() - b.End()) }) || windows[len(windows)-1].End() > someStart.Add(g.span()) {
			t.Errorf("%s: the windows do not end in order, within the fleet's span", name)
		}
		streams := window.Resolve(windows)
		if len(streams) != smallFleet.Sandboxes {
			t.Fatalf("%s: %d streams", name, len(streams))
		}
		for _, s := range streams {
			sum, last := windowtest.SumOf(s.Windows...), s.Windows[len(s.Windows)-1]
			if s.Branches != 1 || s.Missing != 0 || s.Unfinished != 0 || last.Exit == nil || s.Sandbox.Labels["job"] != "job" || s.Sandbox.Tier != "container" {
				t.Errorf("%s: got %+v", name, s)
			}
			if last.Totals.CPU != sum.CPU || last.Totals.Wall != sum.Wall || last.Totals.AgentCPU != sum.AgentCPU || last.End().Sub(s.Windows[0].Start) != sum.Wall ||
				sum.CPU == 0 || sum.StackCPU != int64(sum.CPU) || sum.SliceCPU != sum.CPU || sum.SliceWall != sum.Wall || sum.SliceIdle != sum.Idle ||
				sum.Seconds != int64(sum.Wall.Seconds()) {
				t.Errorf("%s: the totals are %+v, and the windows sum to %+v", name, last.Totals, sum)
			}
		}
	}
}

func TestASourceWithoutWorkIsRefused(t *testing.T) {
	if _, err := New(recording(t, 1)[2:], smallFleet); err == nil || !strings.Contains(err.Error(), "no busy window") {
		t.Errorf("got %v", err)
	}
}

func TestTheSeedDecidesTheBytes(t *testing.T) {
	recorded, other := recording(t, 10), smallFleet
	other.Seed++
	first := generatorOf(t, recorded, smallFleet).records()
	if !slices.EqualFunc(first, generatorOf(t, recorded, smallFleet).records(), bytes.Equal) {
		t.Error("one seed gave two fleets")
	}
	if bytes.Equal(first[0], generatorOf(t, recorded, other).records()[0]) {
		t.Error("two seeds gave one window")
	}
}

func TestLifetimesAndBusyTimeAreAsAskedFor(t *testing.T) {
	g := generatorOf(t, recording(t, 1), smallFleet)
	for _, share := range []float64{0, 0.2, 0.5, 1} {
		g.fleet.Sandboxes, g.fleet.Life, g.fleet.Busy = 2000, 17*time.Minute, share
		var lives []float64
		var busy, wall float64
		plan := g.schedule(someStart)
		for next, more := plan.next(); more; next, more = plan.next() {
			if next.last {
				lives, wall, busy = append(lives, next.totals.Wall.Minutes()), wall+next.totals.Wall.Seconds(), busy+next.sandbox.busyTime.Seconds()
			}
		}
		slices.Sort(lives)
		if low, median, high := lives[100], lives[1000], lives[1900]; math.Abs(median-17) > 1 || math.Abs(low/17-0.44) > 0.06 || math.Abs(high/17-2.3) > 0.2 {
			t.Errorf("busy for %v: lives of %.1f, %.1f and %.1f minutes", share, low, median, high)
		}
		if math.Abs(busy/wall-share) > 0.01 {
			t.Errorf("busy for %.3f of the time, want %v", busy/wall, share)
		}
	}
}

func TestSandboxesDifferInUseAndTasksInCode(t *testing.T) {
	filesOf, peaks, cpus := map[string]map[string]bool{}, []int64{}, []time.Duration{}
	var own, all float64
	for _, w := range decoded(t, generatorOf(t, recording(t, 60)[:1], smallFleet).records()) {
		if w.Idle > 0 {
			continue
		}
		task := w.Sandbox.Labels["task"]
		if peaks, cpus = append(peaks, w.Memory.RSS.Peak), append(cpus, w.CPU()); filesOf[task] == nil {
			filesOf[task] = map[string]bool{}
		}
		for _, sample := range w.Stacks.Sample {
			all++
			if file := sample.Location[0].Line[0].Function.Filename; strings.HasPrefix(file, "/workspace/") {
				if own, filesOf[task][file] = own+1, true; !strings.Contains(file, "/"+task+"/") {
					t.Fatalf("%s runs %s", task, file)
				}
			}
		}
	}
	if len(filesOf) != smallFleet.Tasks || len(filesOf["task-1"]) != ownFiles || math.Abs(own/all-UsualOwnCode) > 0.05 {
		t.Errorf("%.2f of the stacks are in the tasks' files: %v", own/all, filesOf)
	}
	if slices.Max(peaks) < 2*slices.Min(peaks) || slices.Max(cpus) < slices.Min(cpus)*3/2 {
		t.Errorf("peaks are %v, and CPU %v", peaks, cpus)
	}
}

// A store's figures would be too good if records were smaller than an agent's, or compressed against each other.
func TestRecordsAreNoEasierToStoreThanAnAgents(t *testing.T) {
	fleet := smallFleet
	fleet.Sandboxes, fleet.Busy = 2, 1
	records := generatorOf(t, recording(t, 300)[:1], fleet).records()
	all, anAgents := slices.Concat(records...), 0
	for _, w := range decoded(t, records) {
		stored, err := window.Encode(w)
		if anAgents += len(stored); err != nil {
			t.Fatal(err)
		}
	}
	compressor, _ := zstd.NewWriter(nil)
	compressed := float64(len(compressor.EncodeAll(all, nil)))
	if ratio := float64(len(all)) / float64(anAgents); ratio < 0.97 || ratio > 1.2 || compressed < 0.8*float64(anAgents) {
		t.Errorf("an agent's records take %d bytes, and these %d, or %.0f together", anAgents, len(all), compressed)
	}
	_, stacks, _ := record.Unpack(records[0])
	if _, err := profile.ParseData(stacks); err != nil {
		t.Errorf("the pprof library refuses a profile: %v", err)
	}
}
