package jvm

import (
	"runtime"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/cgroup"
)

const (
	// Loading JFR takes the JVM about 0.9 s of CPU, or 2.4 s in gVisor, on threads of its own. With a processor to spare
	// the program hardly slows, and only the briefest are left alone. Without one, loading waits until it is 2% of the work done.
	startBeside, usualStart, gVisorStart = time.Second, 45 * time.Second, 2 * time.Minute

	// The JVM's use of processors is measured over loadSpan. It is busy above busyLoad, which an idle one that is
	// being sampled stays under even in gVisor, and has a processor to spare if spareLoad of one is unused.
	loadSpan            = 250 * time.Millisecond
	busyLoad, spareLoad = 0.1, 0.6
	// leastBurst is more than the JVM spends on compiling JFR's code after a change of recording.
	leastBurst = 200 * time.Millisecond
	// restAfter is how long a JVM is sampled once it has stopped working.
	restAfter = 5 * time.Second

	// The periods of sampling at the adaptive rate. To change one takes a new recording.
	usualPeriod, gVisorPeriod = 20 * time.Millisecond, 50 * time.Millisecond
)

// pace decides when a JVM is sampled.
type pace struct {
	processors float64
	// period is that of sampling, and start the CPU after which JFR is loaded without a processor to spare.
	period, start time.Duration
	// load is in processors, over the span that ended with the reading of at and used.
	load     float64
	at, used time.Duration
	// burst is the CPU since it was last not busy.
	burst, workedAt time.Duration
}

func newPace(processors float64, gVisor bool) pace {
	if gVisor {
		return pace{processors: processors, period: gVisorPeriod, start: gVisorStart}
	}
	return pace{processors: processors, period: usualPeriod, start: usualStart}
}

func (p *pace) observe(m *stacks.Moment) {
	switch span := m.Now - p.at; {
	case p.at == 0:
		p.at, p.used, p.workedAt = m.Now, m.Used, m.Now
	case span >= loadSpan:
		p.load, p.burst = float64(m.Used-p.used)/float64(span), p.burst+m.Used-p.used
		if p.at, p.used = m.Now, m.Used; p.load < busyLoad {
			p.burst = 0
		} else if p.burst >= leastBurst {
			p.workedAt = m.Now
		}
	}
}

// due reports whether loading JFR is now worth its cost.
func (p *pace) due(m *stacks.Moment) bool {
	spare := p.processors-p.load >= spareLoad && p.processors > 1
	return m.Fixed || p.load >= busyLoad && (m.Used >= p.start || spare && m.Used >= startBeside)
}

// wanted is the period to sample at, or 0 to rest.
func (p *pace) wanted(m *stacks.Moment) time.Duration {
	switch {
	case m.Now-p.workedAt > restAfter:
		return 0
	case m.Fixed:
		return max(m.Interval.Round(time.Millisecond), time.Millisecond)
	}
	return p.period
}

// processors is how many the sandbox may use at once.
func processors() float64 {
	count := float64(runtime.NumCPU())
	if thousandths := cgroup.CPULimit("/sys/fs/cgroup"); thousandths > 0 {
		return min(count, float64(thousandths)/1000)
	}
	return count
}
