package job

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

// workload makes up sandboxes that wait, and each minute work for a few seconds with more memory.
type workload struct {
	// rollouts of a task live, and work, at the same time. With inStep, all tasks do.
	rollouts int
	inStep   bool
	// giants is the share of tasks that take 40 times the memory while they work.
	giants float64
}

const turnSeconds, workSeconds = 60, 6

// lane visits the sandboxes that so many neighbouring places of a node hold, one task after another, for a length of time.
func (w workload) lane(random *rand.Rand, length int, visit func(task, place, start int, timeline []window.Slice)) {
	for task, start := 0, -random.IntN(1500); start < length; task++ {
		life, phase, extra := 500+random.IntN(1000), random.IntN(turnSeconds), 600*mib*math.Exp(random.NormFloat64()/3)
		if w.inStep {
			phase = 0
		}
		if random.Float64() < w.giants {
			extra *= 40
		}
		for place := range w.rollouts {
			base := int64(150*mib + random.IntN(100*mib))
			var timeline []window.Slice
			for at := start; at < start+life; {
				into := (at + phase + 100*turnSeconds) % turnSeconds
				slice := waiting(min(turnSeconds-into, start+life-at), base)
				if into < workSeconds {
					slice = working(min(workSeconds-into, start+life-at), base+int64(extra))
				}
				timeline, at = append(timeline, slice), at+int(slice.Wall.Seconds())
			}
			visit(task, place, start, timeline)
		}
		start += life
	}
}

func (w workload) measure(seed uint64, atOnce, length int, node Node) *Density {
	random, t := rand.New(rand.NewPCG(seed, 1)), NewTally(Question{Node: node, From: origin, To: after(length)}, 0)
	for lane := range atOnce / w.rollouts {
		w.lane(random, length, func(task, _, start int, timeline []window.Slice) {
			t.Add("", fmt.Sprint(lane, "-", task), lifeOf(run(start, timeline...)))
		})
	}
	return t.Answer().Density
}

// occupy writes what a sandbox holds in each second from at.
func occupy(held []int64, at int, timeline []window.Slice, pausing bool) {
	for _, slice := range timeline {
		for second := range int(slice.Wall / time.Second) {
			if at >= 0 && at < len(held) {
				if held[at] = slice.Sandbox; pausing && slice.Idle > 0 && second >= pauseAfter {
					held[at] = 0
				}
			}
			at++
		}
	}
}

// simulate fills a node, place by place, with sandboxes that were never measured. It returns in order, for each second, how many fitted.
func (w workload) simulate(seed uint64, memory int64, pausing bool) []int {
	const length = 60_000
	random, held, fitted := rand.New(rand.NewPCG(seed, 2)), make([]int64, length), make([]int, length)
	places := make([][length]int64, w.rollouts)
	for short := 0; short < length/4; {
		w.lane(random, length, func(_, place, at int, timeline []window.Slice) {
			occupy(places[place][:], at, timeline, pausing)
		})
		for place := range places {
			short = 0
			for at, bytes := range &places[place] {
				if held[at] += bytes; held[at] <= memory {
					fitted[at]++
				} else {
					short++
				}
			}
		}
		if slices.Max(fitted) > 3000 || short > length/20 {
			break
		}
	}
	slices.Sort(fitted)
	return fitted
}

func TestDensityAgreesWithASimulatedNode(t *testing.T) {
	const risk = 0.01
	fits := map[string]int{}
	for _, c := range []struct {
		name string
		workload
		memory int64
		atOnce int
		// least is the share of what truly fits that the answer must reach.
		least float64
	}{
		{"apart", workload{rollouts: 1}, 32 * gib, 600, 0.93},
		{"tasks in step", workload{rollouts: 8}, 32 * gib, 800, 0.85},
		{"all in step", workload{rollouts: 1, inStep: true}, 32 * gib, 600, 0.93},
		{"rare giants", workload{rollouts: 1, giants: 0.01}, 64 * gib, 2400, 0.7},
		{"a small node", workload{rollouts: 1}, 4 * gib, 300, 0.7},
		{"a small job", workload{rollouts: 1}, 32 * gib, 20, 0.7},
	} {
		d := c.measure(1, c.atOnce, 3600, Node{MemoryBytes: c.memory, Risk: risk})
		fits[c.name] = *d.Resident.Sandboxes
		for pausing, fit := range map[bool]Fit{false: d.Resident, true: d.Paused} {
			fitted := c.simulate(1, c.memory, pausing)
			short, _ := slices.BinarySearch(fitted, *fit.Sandboxes)
			got, most := float64(short)/float64(len(fitted)), fitted[int(risk*float64(len(fitted)))]
			t.Logf("%s, pausing %v: %d fit, at a true risk of %.2f%%; truly %d; by peak %d, by mean %d", c.name, pausing, *fit.Sandboxes, 100*got, most, d.ByPeak, fit.ByMean)
			if got > risk || !pausing && float64(*fit.Sandboxes) < c.least*float64(most) || *fit.Sandboxes < most/2 {
				t.Errorf("%s, pausing %v: %d are said to fit, and are short %.2f%% of the time; %d fit", c.name, pausing, *fit.Sandboxes, 100*got, most)
			}
		}
	}
	if fits["all in step"] >= fits["tasks in step"] || fits["tasks in step"] >= fits["apart"] {
		t.Errorf("those that peak together should fit fewer: %v", fits)
	}
}

// With two sizes, the true chance is a hypergeometric tail.
func TestTheChanceIsCloseToTheExactOne(t *testing.T) {
	choose := func(n, k int) float64 {
		a, _ := math.Lgamma(float64(n + 1))
		b, _ := math.Lgamma(float64(k + 1))
		c, _ := math.Lgamma(float64(n - k + 1))
		return a - b - c
	}
	const all = 5000
	for _, large := range []int{1, 5, 50, 1000, 4000} {
		var c crowd
		for i := range all {
			c.add(1, float64(1+99*min(max(large-i, 0), 1)))
		}
		p := c.population(1)
		for _, n := range []int{3, 40, 700, 4500} {
			exact := 0.0
			for k := min(n, large); k >= 1 && n-k <= all-large && exact < 0.25; k-- {
				exact += math.Exp(choose(large, k) + choose(all-large, n-k) - choose(all, n))
				// Groups are drawn independently, which overstates the chance for a small node.
				if got := p.exceeds(float64(n), float64(n+99*k-50), 1e-12); exact > 1e-6 && exact < 0.25 && !(got >= 0.9*exact && (got < 3*exact || n < 100)) {
					t.Errorf("%d or more of %d large among %d: got a chance of %g, want %g", k, large, n, got, exact)
				}
			}
		}
	}
}

func TestDensityCountsOverheadPausesAndCPU(t *testing.T) {
	outside := &window.Window{Start: origin, Wall: 100 * time.Second, Host: &window.Host{
		Guest:    window.Part{CPU: 20 * time.Second},
		Overhead: map[string]window.Part{"Sentry": {CPU: 5 * time.Second, Memory: &window.Gauge{ByteSeconds: 100 * 32 * mib}}},
	}}
	tally := NewTally(Question{Node: Node{MemoryBytes: 10 * gib, Cores: 5, Risk: 0.01}}, 0)
	for range 100 {
		tally.Add("", "", lifeOf(run(0, working(20, 480*mib), waiting(80, 96*mib)), outside))
	}
	d := tally.Answer().Density
	expect(t, "overhead", d.OverheadBytes, 32*mib)
	expect(t, "by peak, highest peak and memory", [...]int{d.ByPeak, d.ByHighestPeak, *d.Resident.ByMemory, *d.Paused.ByMemory}, [...]int{20, 20, 20, 20})
	expect(t, "by mean", d.Resident.ByMean, 10240*100/(20*512+80*128))
	expect(t, "by mean with pausing", d.Paused.ByMean, 10240*100/(20*512+5*128+75*32))
	expect(t, "by CPU", *d.ByCPU, 20)
	expect(t, "the bound", d.Resident.Bound, "memory")

	tally.question.Cores = 2
	d = tally.Answer().Density
	expect(t, "on 2 cores", fmt.Sprint(*d.Resident.Sandboxes, " ", d.Resident.Bound, " ", *d.Resident.ByMemory), "8 cpu 20")
	tally.question.MemoryBytes = 256 * mib
	expect(t, "on a node that is too small", *tally.Answer().Density.Resident.Sandboxes, 0)
}

func TestDensitySaysWhenItHasTooLittle(t *testing.T) {
	for _, c := range []struct {
		sandboxes, seconds int
		risk               float64
		refused, warned    string
	}{
		{2, 4000, 0.01, "at least 3 sandboxes", ""},
		{5, 100, 0.001, "needs 1,000 readings of memory, and there are 500", ""},
		{50, 100, 0.01, "", "they overlapped for 1m 40s, and it takes 50m 00s"},
		{50, 500_000, 0.0001, "", "Too few moments"},
		{5, 4000, 0.01, "", "Only about 5 ran at once"},
		{50, 4000, 0.01, "", ""},
	} {
		tally := tallyOf(16*gib, c.risk)
		for range c.sandboxes {
			tally.Add("", "", lifeOf(run(0, working(c.seconds, gib))))
		}
		d := tally.Answer().Density
		warned := strings.Join(d.Warnings, " ")
		if !strings.Contains(d.Refused, c.refused) || !strings.Contains(warned, c.warned) || (warned == "") != (c.warned == "") ||
			(d.Resident.Sandboxes == nil) != (c.refused != "") || d.ByPeak != 16 {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
}

// A store and a folder give sandboxes in different orders, and both thin the instants as they go.
func TestTheOrderOfSandboxesDoesNotMatter(t *testing.T) {
	var lives []*Life
	random := rand.New(rand.NewPCG(3, 3))
	for range 40 {
		workload{rollouts: 1}.lane(random, 9000, func(_, _, start int, timeline []window.Slice) { lives = append(lives, lifeOf(run(start, timeline...))) })
	}
	var fits []Fit
	for range 2 {
		tally := tallyOf(4*gib, 0.01)
		for _, life := range lives {
			tally.Add("", "", life)
		}
		if fits = append(fits, tally.Answer().Density.Resident); len(tally.overlap.instants) > mostInstants || tally.overlap.shift == 0 {
			t.Errorf("%d instants, %d apart", len(tally.overlap.instants), 1<<tally.overlap.shift)
		}
		slices.SortFunc(lives, func(a, b *Life) int { return int(b.Start - a.Start) })
	}
	if !reflect.DeepEqual(fits[0], fits[1]) {
		t.Errorf("%d fit, and in another order %d", *fits[0].Sandboxes, *fits[1].Sandboxes)
	}
}

func TestNoFewerFitThanByTheHighestPeak(t *testing.T) {
	tally := tallyOf(2*1216*mib, 0.01)
	for i := range 20 {
		tally.Add("", "", lifeOf(run(0, working(100, int64(1216-192*(i/18))*mib))))
	}
	d := tally.Answer().Density
	expect(t, "at the risk, and by the highest peak", [...]int{*d.Resident.Sandboxes, d.ByHighestPeak}, [...]int{2, 2})
}

func TestTheHostsCPUCountsWhereItSawTheWholeLife(t *testing.T) {
	for seen, want := range map[time.Duration]float64{100 * time.Second: 0.25, 30 * time.Second: 1.05} {
		cores, _ := lifeOf(run(0, working(100, mib)), &window.Window{Start: origin, Wall: seen, Host: &window.Host{
			Guest: window.Part{CPU: 20 * time.Second}, Overhead: map[string]window.Part{"Sentry": {CPU: 5 * time.Second}},
		}}).cores()
		expect(t, "cores", cores, want)
	}
}
