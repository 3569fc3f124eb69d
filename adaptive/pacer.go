package adaptive

import (
	"math/rand/v2"
	"time"
)

const (
	// A run starts at 250 Hz, so that a short one gets a useful flame graph, and
	// an anomaly brings back 100 Hz. Each then slows in proportion to its age, down to 20 Hz.
	startInterval, startSlowing     = 4 * time.Millisecond, 250
	anomalyInterval, anomalySlowing = 10 * time.Millisecond, 50
	steadyInterval                  = 50 * time.Millisecond

	// The workload is quiet once it has used under a fiftieth of a core for quietTime.
	quietTime, quietShare = 40 * time.Millisecond, 50
	// SweepInterval is how often even a quiet workload is looked at, for new processes.
	SweepInterval = time.Second

	// longestSkim is how long samples may go on without a look at processes and memory.
	longestSkim = 100 * time.Millisecond

	// reserveTime's worth of the budget may be saved up, and a burst spends it over about burstTime.
	reserveTime, burstTime = 10 * time.Second, 2 * time.Second
	// steadySpending is the part of the budget that steady work may take.
	steadySpending = 0.6
)

// Config sets up a Pacer.
type Config struct {
	// Rate fixes the stack rate, in hertz, whatever it costs. With 0 the rate adapts.
	Rate float64
	// Budget is the share of one core that the agent may use.
	Budget float64
	// Seed starts the jitter that keeps samples out of step with periodic work.
	Seed uint64
}

// Reading is what one look at the workload found.
type Reading struct {
	// CPU is what the workload used since the last look, and RSS what it holds.
	CPU time.Duration
	RSS int64
	// Spawned means that a process started or replaced its program.
	Spawned bool
	// Sampled means that stacks were read.
	Sampled bool
	// Cost is the agent's own CPU since the last look.
	Cost time.Duration
}

// Pacer decides when the agent next looks at the workload.
type Pacer struct {
	fixed  time.Duration
	budget Budget
	random *rand.Rand
	load   loadWatch
	memory memoryWatch

	now, nextSample time.Duration
	lastAnomaly     time.Duration
	// interval is the mean time between samples, and skims counts those since the last look.
	interval time.Duration
	skims    int
	// quietSince starts the stretch in which the workload has used only quietCPU.
	quietSince, quietCPU time.Duration
	dozing               bool
	// sampleCost is a running mean of what one look costs.
	sampleCost time.Duration
	throttled  bool
}

// NewPacer returns the pacer of a run that starts at time 0.
func NewPacer(config Config) *Pacer {
	p := &Pacer{
		budget: NewBudget(config.Budget, scale(reserveTime, config.Budget)),
		random: rand.New(rand.NewPCG(config.Seed, 0)), //nolint:gosec // jitter needs no secrecy
	}
	if config.Rate > 0 {
		p.fixed = scale(time.Second, 1/config.Rate)
	}
	return p
}

// Observe takes the result of a look.
func (p *Pacer) Observe(now time.Duration, reading Reading) {
	p.now = now
	p.budget.Spend(now, reading.Cost)
	// One dear look, such as a flush, is a debt to repay and no guide to the next.
	each := reading.Cost / time.Duration(p.skims+1)
	p.sampleCost += (min(each, 3*p.sampleCost+200*time.Microsecond) - p.sampleCost) / 8
	p.skims = 0

	loadChanged, memoryChanged := p.load.changed(now, reading.CPU), p.memory.changed(now, reading.RSS)
	wasDozing, quietFor := p.dozing, now-p.quietSince
	p.trackQuiet(reading)
	woke := wasDozing && !p.dozing
	if loadChanged || memoryChanged || reading.Spawned || woke && quietFor >= SweepInterval {
		p.lastAnomaly = now
	}

	if p.interval = p.chooseInterval(); reading.Sampled || woke || p.nextSample > now+2*p.interval {
		p.scheduleSample(now)
	}
}

// Skimmed takes note of a sample that was taken without a look. The next look reports its cost.
func (p *Pacer) Skimmed(now time.Duration) {
	p.skims++
	p.scheduleSample(now)
}

// MaySkim reports whether the sample due at now can do without a look.
func (p *Pacer) MaySkim(now time.Duration) bool {
	return p.SampleDue(now) && now-p.now < longestSkim && p.now >= p.memory.climbEnds
}

func (p *Pacer) scheduleSample(now time.Duration) {
	// Counted from when the last was due, or each delay would lower the rate.
	if now < p.nextSample || now-p.nextSample >= p.interval {
		p.nextSample = now
	}
	p.nextSample += scale(p.interval, 0.5+p.random.Float64())
}

func (p *Pacer) trackQuiet(reading Reading) {
	p.quietCPU += reading.CPU
	quietFor := p.now - p.quietSince
	// While dozing, only a look that the workload's CPU caused finds work under way.
	working := p.quietCPU > min(quietFor, SweepInterval)/quietShare || p.dozing && reading.Sampled
	if working || reading.Spawned {
		p.quietSince, p.quietCPU, p.dozing = p.now, 0, false
		return
	}
	if p.dozing = quietFor >= quietTime; p.dozing {
		p.quietCPU = 0
	}
}

func (p *Pacer) chooseInterval() time.Duration {
	if p.fixed > 0 {
		return p.fixed
	}
	// What is saved beyond half of the reserve may raise the rate for a while. The
	// other half is kept for naming processes and following climbs.
	steadyShare := steadySpending * p.budget.share
	surplus := max(p.budget.Balance(p.now)-p.budget.reserve/2, 0)
	affordable := scale(p.sampleCost, 1/(steadyShare+float64(surplus)/float64(burstTime)))
	wanted := min(
		max(steadyInterval, scale(p.sampleCost, 1/steadyShare)),
		max(startInterval, p.now/startSlowing),
		max(anomalyInterval, (p.now-p.lastAnomaly)/anomalySlowing),
	)
	p.throttled = affordable > max(wanted, steadyInterval)
	return max(wanted, affordable)
}

// Next is when to look again, unless something happens first.
func (p *Pacer) Next() time.Duration {
	next := p.now + SweepInterval
	if p.dozing {
		return max(next, p.solventAt())
	}
	if p.now < p.memory.climbEnds {
		next = p.now + p.memory.lookEvery
	}
	if p.fixed > 0 {
		return min(max(next, p.solventAt()), p.nextSample)
	}
	return max(min(next, p.nextSample), p.solventAt())
}

func (p *Pacer) solventAt() time.Duration {
	return p.now + p.budget.timeToEarn(max(-p.budget.Balance(p.now), 0))
}

// SampleDue reports whether a look at now should read stacks.
func (p *Pacer) SampleDue(now time.Duration) bool { return !p.dozing && now >= p.nextSample }

// Dozing reports whether the workload is quiet, and since when. No samples are
// scheduled then: the agent should ask the kernel to wake it after Tripwire.
func (p *Pacer) Dozing() (since time.Duration, dozing bool) { return p.quietSince, p.dozing }

// Tripwire draws the CPU time that a quiet process may use before it is sampled.
// It is spread as the wait for a running sampler's next tick would be, so that
// the starts of short bursts are not favoured.
func (p *Pacer) Tripwire() time.Duration {
	interval := p.interval
	if p.now-p.quietSince >= SweepInterval && p.fixed == 0 && p.budget.Balance(p.now) > 0 {
		interval = min(interval, anomalyInterval)
	}
	return time.Millisecond + scale(interval, p.random.Float64())
}

// CanAfford reports whether the budget allows a look that was not scheduled.
func (p *Pacer) CanAfford() bool { return p.budget.Balance(p.now) > p.sampleCost }

// Throttled reports whether the budget is holding the rate below even that of steady work.
func (p *Pacer) Throttled() bool { return !p.dozing && (p.throttled || p.fixed == 0 && !p.CanAfford()) }
