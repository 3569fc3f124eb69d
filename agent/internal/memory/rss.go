package memory

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
)

// sumRSS sets the RSS level and its program, and returns that program's growth.
func (m *Meter) sumRSS(now time.Duration, members []*tree.Process, sweep bool) (growth int64) {
	var total, steady, spike, largest int64
	var grower, holder string
	for _, p := range members {
		if p.RSS == 0 && m.residents[p] == nil {
			continue
		}
		r := m.follow(now, p, sweep)
		total += r.rss
		// A spike surely coincided only with what others held both before and after it.
		held := min(r.rss, r.before)
		steady += held
		if r.peak > r.rss {
			spike = max(spike, r.peak-held)
		}
		if r.peak-r.floor > growth {
			growth, grower = r.peak-r.floor, p.Program
		}
		if r.peak > largest {
			largest, holder = r.peak, p.Program
		}
	}
	peak := max(total, steady+spike)
	// A small newcomer is not to blame for a peak that another program has built up.
	if growth < peak/5 {
		grower = holder
	}
	m.reading.RSS = Level{Source: "stat", Value: total, Peak: peak, Program: grower}
	m.highest = max(m.highest, peak)
	if grower != "" {
		m.suspect = grower
	}
	return growth
}

func (m *Meter) follow(now time.Duration, p *tree.Process, sweep bool) *resident {
	r := m.residents[p]
	fresh := r == nil
	if fresh {
		r = &resident{}
		m.residents[p] = r
	}
	r.before, r.rss, r.peak = r.rss, p.RSS, p.RSS
	if m.config.GVisor {
		r.anonymous = p.RSS
	} else if distance(p.RSS, r.rssAtStatus) >= statusStep && (!fresh || p.RSS >= spikeFloor) ||
		p.Faults != r.faultsAtStatus && (m.refresh || now-r.statusAt >= statusGap) && !fresh || fresh && p.Preexisting {
		m.readStatus(now, p, r, fresh)
	}
	if fresh {
		// A fork starts with its parent's pages, which are no growth until a survey shares them out.
		r.survey.anonymous, r.statusAt = r.anonymous, now
		if p.Preexisting || p.Forked {
			r.floor = p.RSS
		}
	}
	r.highest, r.floor = max(r.highest, r.peak), min(r.floor, r.rss)
	if sweep {
		r.floor += (r.rss - r.floor) / floorFade
	}
	if r.peak > r.reported {
		r.reported = r.peak
		m.config.OnPeak(p.Program, r.peak)
	}
	return r
}

func (m *Meter) readStatus(now time.Duration, p *tree.Process, r *resident, fresh bool) {
	r.rssAtStatus, r.faultsAtStatus, r.statusAt = p.RSS, p.Faults, now
	anonymous, highest, ok := m.config.Processes.Status(p.PID)
	if !ok {
		return
	}
	r.anonymous = anonymous
	// A new process's mark may be from before the agent came, or from its last program.
	if !fresh && highest >= max(r.highest, r.rss)+spikeFloor {
		r.peak = highest
	}
	r.highest = max(r.highest, highest)
}

// blame names the program behind the other peaks, where its growth explains them.
func (m *Meter) blame(growth int64, sweep bool) {
	reading, program := &m.reading, m.reading.RSS.Program
	reading.PSS.Program, reading.Heap.Program = program, program
	if rise := reading.Sandbox.Peak - m.sandbox.floor; growth >= statusStep && 2*growth >= rise {
		reading.Sandbox.Program, reading.WorkingSet.Program = program, program
	}
	if sweep {
		m.sandbox.floor += (m.sandbox.usage - m.sandbox.floor) / floorFade
	}
}

// Finish corrects the last reading with the kernel's word on the largest process
// that was reaped, whose peak may have come and gone between two looks.
func (m *Meter) Finish(largest int64) {
	if largest <= m.highest || m.config.GVisor && largest <= gVisorLauncherRSS {
		return
	}
	// The program is known only if it was seen on its way up.
	program := ""
	if m.highest >= largest/2 {
		program = m.suspect
		m.config.OnPeak(program, largest)
	}
	m.reading.RSS.Peak, m.reading.RSS.Program = largest, program
}
