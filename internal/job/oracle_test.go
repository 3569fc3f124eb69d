package job

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sandprof/sandprof/window"
)

// plain is a sandbox second by second, from which the answers are worked out again in the slowest way.
type plain struct {
	start   int
	running bool
	bytes   []float64
	waits   []bool
}

// plainJob has sizes that a track holds exactly, so that only the statistics can differ.
func plainJob(random *rand.Rand, sandboxes int, node Node) ([]plain, *Answer) {
	all, tally := make([]plain, sandboxes), NewTally(Question{Node: node}, 0)
	largest := 1 + random.IntN(6)
	for i := range all {
		p := plain{start: random.IntN(30), running: random.IntN(4) == 0}
		var timeline []window.Slice
		for range 2 + random.IntN(12) {
			seconds, bytes, waits := 1+random.IntN(12), int64(64-8*(random.IntN(8)/7))*mib<<random.IntN(largest), random.IntN(2) == 0
			timeline = append(timeline, map[bool]func(int, int64) window.Slice{false: working, true: waiting}[waits](seconds, bytes))
			for range seconds {
				p.bytes, p.waits = append(p.bytes, float64(bytes)), append(p.waits, waits)
			}
		}
		w := run(p.start, timeline...)
		w.Last, all[i] = !p.running, p
		tally.Add("", "", lifeOf(w))
	}
	return all, tally.Answer()
}

// held is its memory in a second of its life.
func (p plain) held(second int, pausing bool) float64 {
	if pausing && second >= pauseAfter && !slices.Contains(p.waits[second-pauseAfter:second+1], false) {
		return 0
	}
	return p.bytes[second]
}

func (p plain) figure(f Figure) float64 {
	switch f {
	case CPU:
		return float64(len(slices.DeleteFunc(slices.Clone(p.waits), func(waits bool) bool { return waits })))
	case SandboxPeak:
		return slices.Max(p.bytes)
	}
	return float64(len(p.bytes))
}

func countOf(all []plain, test func(plain) bool) (n float64) {
	for _, p := range all {
		if test(p) {
			n++
		}
	}
	return n
}

// plainQuantile is the least value that a share is at or under. It is a floor if it moves when those that run grow without end.
func plainQuantile(all []plain, f Figure, share float64) Quantile {
	least := func(valueOf func(plain) float64) float64 {
		found := math.Inf(1)
		for _, p := range all {
			if countOf(all, func(other plain) bool { return valueOf(other) <= valueOf(p) }) >= share*float64(len(all))-1e-9 {
				found = min(found, valueOf(p))
			}
		}
		return found
	}
	now := least(func(p plain) float64 { return p.figure(f) })
	return Quantile{now, now < least(func(p plain) float64 { return map[bool]float64{false: p.figure(f), true: math.Inf(1)}[p.running] })}
}

// plainLifetime is the life table, with a row for each second.
func plainLifetime(all []plain, share float64) Quantile {
	alive := 1.0
	for age := 1; ; age++ {
		atRisk := countOf(all, func(p plain) bool { return len(p.bytes) >= age })
		if atRisk == 0 {
			return Quantile{float64(age - 1), true}
		} else if alive *= 1 - countOf(all, func(p plain) bool { return len(p.bytes) == age && !p.running })/atRisk; 1-alive >= share-1e-9 {
			return Quantile{Value: float64(age)}
		}
	}
}

func TestPercentilesAgreeWithCounting(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 6))
	for range 60 {
		all, a := plainJob(random, 1+random.IntN(40), Node{MemoryBytes: gib, Risk: 1e-6})
		expect(t, "figures", len(a.Percentiles), 3)
		for _, p := range a.Percentiles {
			for share, got := range map[float64]Quantile{0.5: p.P50, 0.9: p.P90, 0.99: p.P99, 1: p.Max} {
				want := plainQuantile(all, p.Figure, share)
				if p.Figure == Lifetime && share < 1 {
					want = plainLifetime(all, share)
				}
				expect(t, fmt.Sprint(p.Figure, " of ", len(all), " at ", share), got, want)
			}
		}
	}
}

// plainRisk shuffles the sandboxes of each second, takes each n in a row as a node, and returns the share of those that lack memory.
func plainRisk(random *rand.Rand, all []plain, n int, memory int64, pausing bool) float64 {
	const deals = 10
	var short, nodes int
	for second := range 200 {
		var held []float64
		for _, p := range all {
			if age := second - p.start; age >= 0 && age < len(p.bytes) {
				held = append(held, p.held(age, pausing))
			}
		}
		for range deals * min(len(held), 1) {
			random.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
			var sum float64
			for i := range n {
				sum += held[i%len(held)] // a node that is larger than the job takes it again
			}
			for first := range held {
				if nodes++; sum > float64(memory) {
					short++
				}
				sum += held[(first+n)%len(held)] - held[first]
			}
		}
	}
	return float64(short) / float64(nodes)
}

func TestDensityAgreesWithDealingOutTheSameSandboxes(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 30 {
		node := Node{MemoryBytes: int64(1000+random.IntN(15000)) * mib, Risk: []float64{0.01, 0.05, 0.25}[random.IntN(3)]}
		all, a := plainJob(random, 100+random.IntN(200), node)
		d, memory := a.Density, float64(node.MemoryBytes)
		var seconds, peaks, highest float64
		for _, p := range all {
			seconds, peaks, highest = seconds+p.figure(Lifetime), peaks+p.figure(Lifetime)*p.figure(SandboxPeak), max(highest, p.figure(SandboxPeak))
		}
		expect(t, "by peak, and by the highest", [...]int{d.ByPeak, d.ByHighestPeak}, [...]int{int(memory * seconds / peaks), int(memory / highest)})
		for pausing, fit := range []Fit{d.Resident, d.Paused} {
			var held float64
			for _, p := range all {
				for second := range p.bytes {
					held += p.held(second, pausing == 1)
				}
			}
			expect(t, "by mean", fit.ByMean, int(memory*seconds/held))
			n := *fit.Sandboxes
			risk, beyond := plainRisk(random, all, n, node.MemoryBytes, pausing == 1), plainRisk(random, all, n*5/4+2, node.MemoryBytes, pausing == 1)
			if risk > node.Risk || beyond <= aim*node.Risk || n < d.ByHighestPeak || n < *d.Resident.Sandboxes {
				t.Errorf("%+v, pausing %d: %d are said to fit, at a risk of %.4f, and a quarter more at %.4f; %d fit by the highest peak, and %d resident",
					node, pausing, n, risk, beyond, d.ByHighestPeak, *d.Resident.Sandboxes)
			}
		}
	}
}
