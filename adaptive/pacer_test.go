package adaptive

import (
	"math/rand/v2"
	"testing"
	"time"
)

const (
	ms       = time.Millisecond
	mebibyte = 1 << 20
	cheap    = 30 * time.Microsecond
)

// drive follows a pacer's schedule for a workload of a given load and size.
type drive struct {
	*Pacer
	now, cost time.Duration
	load      float64
	rss       int64
	spent     time.Duration
	delegated time.Duration
}

func newDrive(config Config, cost time.Duration) *drive {
	return &drive{Pacer: NewPacer(config), cost: cost, load: 1, rss: 50 * mebibyte}
}

func (d *drive) run(length time.Duration) (looks, samples int) {
	for end := d.now + length; d.Next() < end; looks++ {
		next := max(d.Next(), d.now+time.Microsecond)
		sampled := d.SampleDue(next)
		d.Observe(next, Reading{CPU: scale(next-d.now, d.load), RSS: d.rss, Sampled: sampled, Cost: d.cost, Delegated: d.delegated})
		d.now, d.spent = next, d.spent+d.cost
		if sampled {
			samples++
		}
	}
	return looks, samples
}

func wantCount(t *testing.T, what string, got, low, high int) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: %d, want %d to %d", what, got, low, high)
	}
}

func TestRateFallsInSteadyWorkAndRisesOnAnAnomaly(t *testing.T) {
	anomalies := map[string]func(*drive){
		"memory": func(d *drive) { d.rss *= 2 },
		"load":   func(d *drive) { d.load = 2 },
	}
	for name, anomaly := range anomalies {
		d := newDrive(Config{Budget: 0.02}, cheap)
		_, samples := d.run(500 * ms)
		wantCount(t, "samples in a short run", samples, 100, 150)
		d.run(time.Minute)
		_, samples = d.run(10 * time.Second)
		wantCount(t, "steady samples in 10 s", samples, 180, 220)
		anomaly(d)
		_, samples = d.run(2 * time.Second)
		wantCount(t, "samples in 2 s after a change of "+name, samples, 90, 200)
	}
}

func TestIdleIsOneLookASecond(t *testing.T) {
	for _, config := range []Config{{Budget: 0.02}, {Budget: 0.02, Rate: 100}} {
		d := newDrive(config, cheap)
		d.run(time.Second)
		d.load = 0.005
		d.run(time.Second)
		looks, samples := d.run(100 * time.Second)
		wantCount(t, "idle looks", looks, 99, 101)
		wantCount(t, "idle samples", samples, 0, 0)
		if wire := d.Tripwire(); wire > 11*ms {
			t.Errorf("a tripwire lets %v of CPU pass", wire)
		}
		d.load = 1
		_, samples = d.run(2 * time.Second)
		wantCount(t, "samples once work resumes", samples, 50, 250)
	}
}

func TestFixedRateIsKeptWhateverItCosts(t *testing.T) {
	d := newDrive(Config{Budget: 0.02, Rate: 100}, 2*ms)
	_, samples := d.run(100 * time.Second)
	wantCount(t, "samples", samples, 9800, 10200)
	d.load = 0
	d.run(2 * time.Second)
	if !d.CanSample(d.now) || !d.CanLook(d.now) || d.Next() > d.now+SweepInterval {
		t.Errorf("after a pause at %v, the next look is at %v", d.now, d.Next())
	}
}

func TestSpendingStaysInsideTheBudget(t *testing.T) {
	// Each part of the budget can be overdrawn by one look.
	const budget, length, dearest = 0.01, 5 * time.Minute, 1 << 14 * time.Microsecond
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		d := newDrive(Config{Budget: budget, Seed: seed}, cheap)
		for d.now < length {
			d.cost = time.Duration(1+random.IntN(1<<random.IntN(15))) * time.Microsecond
			d.load, d.rss = float64(random.IntN(4)), random.Int64N(1<<32)
			d.run(max(d.Next()-d.now, 0) + time.Duration(1+random.IntN(3000))*ms)
			if allowed := scale(d.now+reserveTime, budget) + 2*dearest; d.spent > allowed {
				t.Fatalf("seed %d: %v spent by %v, of %v allowed", seed, d.spent, d.now, allowed)
			}
		}
	}
}

func TestADearLookLeavesNoGapInTheSamples(t *testing.T) {
	d := newDrive(Config{Budget: 0.02}, 700*time.Microsecond)
	d.run(time.Minute)
	d.now = d.Next()
	d.Observe(d.now, Reading{CPU: 50 * ms, RSS: d.rss, Sampled: true, Cost: 35 * ms})
	_, samples := d.run(time.Second)
	wantCount(t, "samples in the next second", samples, 5, 20)
}

func TestClimbIsFollowedClosely(t *testing.T) {
	d := newDrive(Config{Budget: 0.02}, ms)
	d.run(time.Minute)
	const speed, top = 500 * mebibyte, 350 * mebibyte
	for d.rss < top {
		next := d.Next()
		gain := int64((next - d.now).Seconds() * speed)
		if d.rss+gain >= top && gain > top/20 {
			t.Fatalf("%d MiB pass between the last two looks", gain/mebibyte)
		}
		d.rss += gain
		d.Observe(next, Reading{CPU: next - d.now, RSS: d.rss, Sampled: d.SampleDue(next), Cost: d.cost})
		d.now = next
	}
}

func TestTheKernelsSamplesSpareLooksAndKeepTheRate(t *testing.T) {
	d := newDrive(Config{Budget: 0.02, MarksPeaks: true}, 400*time.Microsecond)
	d.delegated = time.Second
	d.run(100 * ms) // its memory has come all at once
	looks, _ := d.run(2 * time.Second)
	wantCount(t, "looks", looks, 7, 10)
	if interval, _ := d.Interval(); interval > 10*ms {
		t.Errorf("the kernel is asked for a sample every %v", interval)
	}
	d.load = 0.1
	looks, _ = d.run(2 * time.Second)
	wantCount(t, "looks at work that is not steady", looks, 40, 250)
}

func TestOtherLooksDoNotPutOffADelegatedSample(t *testing.T) {
	p, samples := NewPacer(Config{Budget: 0.02, MarksPeaks: true}), 0
	const gap, length = 20 * time.Millisecond, 10 * time.Second
	for now := gap; now <= length; now += gap {
		sampled := p.SampleDue(now)
		if sampled {
			samples++
		}
		p.Observe(now, Reading{CPU: gap, Sampled: sampled, Delegated: time.Second})
	}
	want := int(length / longestMarkedSkim)
	wantCount(t, "samples of its own", samples, want*3/4, want+1)
}
