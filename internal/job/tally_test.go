package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

func TestPercentilesAreOfThoseThatHaveTheFigure(t *testing.T) {
	tally := tallyOf(gib, 0.01)
	for i := 1; i <= 200; i++ {
		tally.Add("", "", lifeOf(run(0, working(i, int64(i%2*i)*mib))))
	}
	span := run(0, waiting(900, 0))
	span.Foreign = "otlp"
	tally.Add("", "", lifeOf(span))
	exact := func(f Figure, sandboxes int, p50, p90, p99, most float64) Percentiles {
		return Percentiles{f, sandboxes, Quantile{Value: p50}, Quantile{Value: p90}, Quantile{Value: p99}, Quantile{Value: most}}
	}
	want := []Percentiles{exact(CPU, 200, 100, 180, 198, 200), exact(SandboxPeak, 100, 99*mib, 179*mib, 197*mib, 199*mib), exact(Lifetime, 200, 100, 180, 198, 200)}
	if got := tally.Answer(); !reflect.DeepEqual(got.Percentiles, want) || got.Sandboxes != 201 || got.Density.Sandboxes != 100 {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestRunningSandboxesDoNotShortenLifetimes(t *testing.T) {
	// Lives with a median of 17 minutes have begun all through the last half hour.
	const median, now = 1020.0, 1800
	random, tally := rand.New(rand.NewPCG(1, 1)), NewTally(Question{}, after(now))
	for range 6000 {
		start, life := random.IntN(now), int(median*math.Exp(random.NormFloat64()/2))
		w := run(start, working(min(life, now-start), 0))
		w.Last = start+life <= now
		tally.Add("", "", lifeOf(w))
	}
	tally.Add("", "", lifeOf(unended(run(0, working(600, 0)))))
	a := tally.Answer()
	cpu, life := a.Percentiles[0], a.Percentiles[1]
	if math.Abs(life.P50.Value/median-1) > 0.03 || life.P50.AtLeast || life.P99 != (Quantile{life.Max.Value, true}) {
		t.Errorf("lifetimes are %+v, want a median of %v and no more than a floor for p99", life, median)
	}
	// CPU so far equals the time so far, so this is what a plain median would have said.
	if cpu.P50.Value > 0.7*median || !cpu.P50.AtLeast || a.Running < 3000 || a.Silent != 1 || a.Density != nil {
		t.Errorf("got %+v", a)
	}
}

func TestALifeThatLacksStoredWindowsHasNotEnded(t *testing.T) {
	tally := NewTally(Question{Node: Node{MemoryBytes: gib, Risk: 0.01}}, after(3600))
	for range leastRollouts {
		tally.Add("whole", "task", lifeOf(run(0, working(3600, mib))))
	}
	tally.AddBehind("behind", "task", lifeOf(unended(run(0, working(60, mib)))))
	a := tally.Answer()
	expect(t, "running, silent, judged and outliers", [...]int{a.Running, a.Silent, a.Tasks.Judged, a.Tasks.OutlierCount}, [...]int{1, 0, 1, 0})
}

func TestOutliers(t *testing.T) {
	tally := tallyOf(gib, 0.01)
	add := func(task string, lives ...*window.Window) {
		for i, w := range lives {
			tally.Add(fmt.Sprint(task, i), task, lifeOf(w))
		}
	}
	usual := func(count int) (all []*window.Window) {
		for i := range count {
			all = append(all, run(0, working(10+i%3, 100*mib), waiting(90, 100*mib)))
		}
		return all
	}
	add("fat", append(usual(5), run(0, working(11, 900*mib), waiting(90, mib)))...)
	add("stuck", append(usual(6), unended(run(0, working(11, 100*mib), waiting(489, mib))), unended(run(0, working(1, mib))))...)
	add("crashed", append(usual(5), run(0, working(11, 100*mib)))...)
	add("few", append(usual(3), run(0, working(900, 900*mib)))...)
	add("early", append(usual(5), unended(run(0, working(900, mib))), unended(run(0, working(900, mib))))...)
	add("trifle", run(0, working(1, mib)), run(0, working(1, mib)), run(0, working(1, mib)), run(0, working(1, mib)), run(0, working(1, 9*mib)))
	add("", append(usual(5), run(0, working(900, 900*mib)))...)
	tasks := tally.Answer().Tasks
	var got []string
	for _, o := range tasks.Outliers {
		got = append(got, fmt.Sprint(o.Sandbox, " ", o.Task, " ", o.Figure, " ", int(o.Value), " ", int(o.Median), " ", o.Rollouts, " ", o.Running))
	}
	expect(t, "outliers", strings.Join(got, "\n"), `fat5 fat sandbox_peak_bytes 943718400 104857600 6 false
stuck6 stuck lifetime_seconds 500 101 7 true
crashed5 crashed lifetime_seconds 11 100 6 false`)
	expect(t, "tasks, judged and outliers", [...]int{tasks.Count, tasks.Judged, tasks.OutlierCount}, [...]int{6, 4, 3})
}

func TestWideButOrdinaryRolloutsAreSeldomOutliers(t *testing.T) {
	for _, size := range []int{5, 8, 32} {
		random, tasks, rollouts := rand.New(rand.NewPCG(2, 2)), Tasks{}, make([]rollout, size)
		for range 40_000 / size {
			for i := range rollouts {
				rollouts[i].values[0], rollouts[i].known[0] = 100*math.Exp(random.NormFloat64()/2), true
			}
			tasks.judge("", rollouts)
		}
		t.Logf("of %d rollouts: %.2f%%", size, float64(tasks.OutlierCount)/400)
		if tasks.OutlierCount > 400 || len(tasks.Outliers) != 2*mostOfAKind {
			t.Errorf("in tasks of %d, %d of 40,000 are outliers, and %d are listed", size, tasks.OutlierCount, len(tasks.Outliers))
		}
	}
}

func TestATrackHasTheHighestLevelOfEachMoment(t *testing.T) {
	for _, count := range []int{100, 2000} {
		random, first := rand.New(rand.NewPCG(4, 4)), secondOf(origin)
		var life Life
		truth := make([]int64, 40*count+50)
		for range count {
			start, length, bytes := random.IntN(40*count), 1+random.IntN(50), (1+random.Int64N(4))*mib
			life.AddWindow(run(start, working(length, bytes)))
			for at := start; at < start+length; at++ {
				truth[at] = max(truth[at], bytes)
			}
		}
		var got track
		got.unpack(life.Track)
		want, kept := map[int64]int64{}, map[int64]int64{}
		for at, bytes := range truth {
			if cell := (first + int64(at)) >> got.shift; bytes > 0 {
				want[cell] = max(want[cell], bytes)
			}
		}
		for _, s := range got.steps {
			for cell := s.start >> got.shift; cell < s.end>>got.shift; cell++ {
				kept[cell] += int64(s.bytes(false))
			}
		}
		if !maps.Equal(kept, want) || len(got.steps) > mostSteps || (got.shift == 0) != (count == 100) {
			t.Errorf("%d steps at a shift of %d:\ngot  %v\nwant %v", len(got.steps), got.shift, kept, want)
		}
		var back Life
		stored, err := json.Marshal(&life)
		if err != nil || json.Unmarshal(stored, &back) != nil || !reflect.DeepEqual(life, back) || len(stored) > 3<<10 {
			t.Errorf("%d bytes, %v: %+v", len(stored), err, back)
		}
	}
}

func TestRunsThatOverlapAddTheirRSS(t *testing.T) {
	var streams []*window.Stream
	for _, start := range []int{0, 5} {
		streams = append(streams, &window.Stream{Branches: 1, Windows: []*window.Window{run(start, window.Slice{Wall: 10 * time.Second, RSS: 64 * mib})}})
	}
	a := OfStreams(streams, Question{Node: Node{MemoryBytes: gib, Risk: 0.1}})
	expect(t, "peak RSS", a.Percentiles[1].Max.Value, 128*mib)
	expect(t, "lifetime", a.Percentiles[2].Max.Value, 15)
	expect(t, "by peak, and on RSS", [...]int{a.Density.ByPeak, a.Density.OnRSS}, [...]int{8, 1})
}

func TestDensityOnRSS(t *testing.T) {
	for _, c := range []struct {
		tier             string
		asked            bool
		fit, onRSS, rows int
	}{{"container", false, 2, 0, 4}, {"container", true, 64, 5, 4}, {"none", false, 64, 5, 3}} {
		tally := NewTally(Question{Node: Node{MemoryBytes: 4 * gib, Risk: 0.1}, OnRSS: c.asked}, 0)
		for range 5 {
			w := run(0, window.Slice{Wall: time.Hour, RSS: 64 * mib, Sandbox: 2 * gib})
			w.Sandbox.Tier = c.tier
			tally.Add("", "", lifeOf(w))
		}
		a := tally.Answer()
		warned := strings.Contains(strings.Join(a.Density.Warnings, ""), "count RSS instead")
		if *a.Density.Resident.Sandboxes != c.fit || a.Density.OnRSS != c.onRSS || len(a.Percentiles) != c.rows || warned != (c.onRSS == 0) {
			t.Errorf("%+v: got %+v and %+v", c, a.Percentiles, a.Density)
		}
	}
}

func TestANewerLifeReplacesAnOlder(t *testing.T) {
	life, ended := lifeOf(unended(run(0, working(5, mib)))), lifeOf(run(0, working(9, mib)))
	if stored, err := json.Marshal(ended); err != nil || json.Unmarshal(stored, life) != nil || !reflect.DeepEqual(life, ended) {
		t.Errorf("%v: got %+v", err, life)
	}
}

func TestMadeUpFiguresStillGiveAnAnswer(t *testing.T) {
	tally := tallyOf(gib, 0.1)
	for _, w := range []*window.Window{run(0, working(1<<31, 1<<62)), run(-1.8e9, working(5, 1<<62)), run(0), run(0, working(50, 2)), run(0, waiting(50, 1<<62))} {
		tally.Add("", "task", lifeOf(w, run(9, waiting(1, 0))))
		tally.Add("", "task", lifeOf(w))
	}
	if text, err := json.Marshal(tally.Answer()); err != nil || !strings.Contains(string(text), `"by_memory":0`) {
		t.Errorf("%v: %s", err, text)
	}
}

func BenchmarkAJobOf100000(b *testing.B) {
	random := rand.New(rand.NewPCG(5, 5))
	lives := make([]*Life, 1000)
	for i := range lives {
		var timeline []window.Slice
		for range 17 * math.Ilogb(float64(2+i%7)) {
			timeline = append(timeline, working(6, 400*mib+random.Int64N(gib)), waiting(20+random.IntN(40), 100*mib+random.Int64N(200*mib)))
		}
		lives[i] = lifeOf(run(random.IntN(3600), timeline...))
	}
	for b.Loop() {
		tally := tallyOf(1024*gib, 0.01)
		for i := range 100_000 {
			tally.Add("", fmt.Sprint(i/8), lives[random.IntN(len(lives))])
		}
		tally.Answer()
	}
}
