package adaptive

import (
	"cmp"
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
	// It is longer where the kernel's high-water marks catch a spike meanwhile.
	longestSkim, longestMarkedSkim = 100 * time.Millisecond, 250 * time.Millisecond

	// reserveTime's worth of the budget may be saved up, and a burst spends it over about burstTime.
	reserveTime, burstTime = 10 * time.Second, 2 * time.Second
	// samplingPart of the budget is for samples. The rest is for the looks that name
	// new processes, follow climbs and watch over a quiet workload.
	samplingPart = 0.6
	cushionPart  = 3
)

// Config sets up a Pacer.
type Config struct {
	// Rate fixes the stack rate, in hertz, whatever it costs. With 0 the rate adapts.
	Rate float64
	// Budget is the share of one core that the agent may use.
	Budget float64
	// MarksPeaks means that the kernel keeps each process's highest RSS.
	MarksPeaks bool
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
	// Delegated is how long the samples may be left to the kernel, which takes them at Interval.
	Delegated time.Duration
}

// Pacer decides when the agent next looks at the workload.
type Pacer struct {
	fixed, skimFor    time.Duration
	sampling, looking Budget
	random            *rand.Rand
	load              loadWatch
	memory            memoryWatch

	now, nextSample         time.Duration
	lastSample, lastAnomaly time.Duration
	// interval is the mean time between samples, and skims counts those since the last look.
	interval time.Duration
	skims    int
	// delegated means that the kernel has taken the samples since the last look.
	delegated bool
	// quietSince starts the stretch in which the workload has used only quietCPU.
	quietSince, quietCPU time.Duration
	dozing               bool
	// sampleCost is a running mean of what one look costs.
	sampleCost time.Duration
	throttled  bool
}

// NewPacer returns the pacer of a run that starts at time 0.
func NewPacer(config Config) *Pacer {
	budget := func(part float64) Budget {
		return NewBudget(part*config.Budget, scale(reserveTime, part*config.Budget))
	}
	p := &Pacer{
		sampling: budget(samplingPart), looking: budget(1 - samplingPart),
		random: rand.New(rand.NewPCG(config.Seed, 0)), //nolint:gosec // jitter needs no secrecy
	}
	if p.skimFor = longestSkim; config.MarksPeaks {
		p.skimFor = longestMarkedSkim
	}
	if config.Rate > 0 {
		p.fixed = scale(time.Second, 1/config.Rate)
	}
	return p
}

// Observe takes the result of a look.
func (p *Pacer) Observe(now time.Duration, reading Reading) {
	if p.delegated {
		p.skims = max(int((now-p.now)/p.interval)-1, 0)
	}
	elapsed := now - p.now
	p.now = now
	p.pay(reading)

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
	if reading.Sampled {
		p.lastSample = now
	}
	// Only steady work, or the ends of bursts would be found late. Other looks do not put off
	// the agent's own sample, since that is when it finds a runtime that was loaded late.
	if p.delegated = reading.Delegated > p.interval && reading.CPU >= elapsed/4 && !p.dozing; p.delegated {
		p.nextSample = max(p.nextSample, p.lastSample+min(reading.Delegated, p.skimFor))
	}
}

// Interval is the mean time between samples, and whether it is fixed.
func (p *Pacer) Interval() (interval time.Duration, fixed bool) {
	return cmp.Or(p.fixed, p.interval, startInterval), p.fixed > 0
}

func (p *Pacer) pay(reading Reading) {
	each := reading.Cost / time.Duration(p.skims+1)
	// One dear look, such as a flush, is a debt to repay and no guide to the next.
	p.sampleCost += (min(each, 3*p.sampleCost+200*time.Microsecond) - p.sampleCost) / 8
	p.skims = 0
	if !reading.Sampled {
		p.looking.Spend(p.now, each)
		reading.Cost -= each
	}
	if p.fixed == 0 {
		p.sampling.Spend(p.now, reading.Cost)
	}
}

// Skimmed takes note of a sample that was taken without a look. The next look reports its cost.
func (p *Pacer) Skimmed(now time.Duration) {
	p.skims++
	p.scheduleSample(now)
}

// MaySkim reports whether the sample due at now can do without a look.
func (p *Pacer) MaySkim(now time.Duration) bool {
	return p.SampleDue(now) && now-p.now < p.skimFor && p.now >= p.memory.climbEnds
}

func (p *Pacer) scheduleSample(now time.Duration) {
	// Counted from when the last was due, or each delay would lower the rate.
	if now < p.nextSample || now-p.nextSample >= p.interval {
		p.nextSample = now
	}
	p.nextSample = max(p.nextSample+scale(p.interval, 0.5+p.random.Float64()), p.sampling.SolventAt(now))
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
	// Bursts leave a part of the reserve, and it is earned back at half the rate, so that a dear look blinds no seconds after it.
	savings := p.sampling.Balance(p.now) - p.sampling.reserve/cushionPart
	affordable := scale(p.sampleCost, 1/max(p.sampling.share+float64(savings)/float64(burstTime), p.sampling.share/2))
	wanted := min(
		max(steadyInterval, p.sampling.timeToEarn(p.sampleCost)),
		max(startInterval, p.now/startSlowing),
		max(anomalyInterval, (p.now-p.lastAnomaly)/anomalySlowing),
	)
	p.throttled = affordable > steadyInterval
	return max(wanted, affordable)
}

// Next is when to look again, unless something happens first.
func (p *Pacer) Next() time.Duration {
	gap := SweepInterval
	if !p.dozing && p.now < p.memory.climbEnds {
		gap = p.memory.lookEvery
	}
	next := max(p.now+gap, p.looking.SolventAt(p.now))
	if p.dozing {
		return next
	}
	return min(next, p.nextSample)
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
	if p.now-p.quietSince >= SweepInterval && p.fixed == 0 {
		interval = min(interval, anomalyInterval)
	}
	return time.Millisecond + scale(interval, p.random.Float64())
}

// CanLook reports whether the budget allows a look that was not scheduled.
func (p *Pacer) CanLook(now time.Duration) bool { return p.looking.Balance(now) > p.sampleCost }

// CanSample reports whether the budget allows a sample that was not scheduled.
func (p *Pacer) CanSample(now time.Duration) bool { return p.sampling.Balance(now) > 0 }

// Throttled reports whether the budget is holding the rate below even that of steady work.
func (p *Pacer) Throttled() bool { return !p.dozing && p.throttled }
