package host

import (
	"time"

	"github.com/sandprof/sandprof/platforms/host/internal/stats"
)

// firstPatience is how long a poll waits for the jobs of new sandboxes: a brief one may get no second reading.
var firstPatience = 100 * time.Millisecond

func await(jobs []chan struct{}) {
	if len(jobs) == 0 {
		return
	}
	limit := time.NewTimer(firstPatience)
	defer limit.Stop()
	for _, done := range jobs {
		select {
		case <-done:
		case <-limit.C:
			return
		}
	}
}

// start has a crew do some work and then, under the lock, apply it. The channel closes after both.
func (p *Prober) start(c *crew, work, apply func()) chan struct{} {
	done := make(chan struct{})
	c.jobs <- func() {
		defer close(done)
		work()
		p.mu.Lock()
		defer p.mu.Unlock()
		apply()
	}
	return done
}

// survey starts one if it is due.
func (p *Prober) survey(probe *probe, now time.Time) chan struct{} {
	if probe.surveying || !p.surveyors.hasRoom() {
		return nil
	}
	survey := probe.meter.Survey(now, probe.inquiry.levels[stats.RAM])
	if survey == nil {
		return nil
	}
	probe.surveying = true
	return p.start(p.surveyors, survey.Run, func() {
		probe.surveying = false
		probe.meter.Apply(survey)
	})
}

// An answer wakes the VMM, and Kata's the guest too, so a sandbox that does next to nothing is asked less.
const (
	busyInquiry, idleInquiry = 30 * time.Second, 3 * time.Minute
	idleShare                = 100
	// heldInquiry is for a socket that has another client, behind whom each try is queued.
	heldInquiry = 30 * time.Minute
)

// inquiry is the asking of one sandbox's VMM, shim or Sentry.
type inquiry struct {
	source *stats.Source
	// levels, notes and vsock are from the last answer.
	levels map[string]int64
	notes  []string
	vsock  string

	underWay, again, held, never bool
	tries                        int
	// asked is when, and spent the guest's CPU by then.
	asked time.Time
	spent time.Duration
}

func (q *inquiry) isDue(now time.Time, spent time.Duration) bool {
	const eagerTries = 6
	since, gap := now.Sub(q.asked).Abs(), idleInquiry
	switch {
	case q.never:
		return false
	case q.held:
		gap = heldInquiry
	case q.again && q.tries < eagerTries:
		gap = time.Second << q.tries / 2
	case spent-q.spent > since/idleShare:
		gap = busyInquiry
	}
	return since >= gap-slack
}

// ask starts an inquiry if it is due.
func (p *Prober) ask(probe *probe, now time.Time) chan struct{} {
	q := &probe.inquiry
	if q.underWay || !p.askers.hasRoom() {
		return nil
	}
	// Kata's VMM comes after its shim.
	if pid := probe.meter.VMM(); q.source == nil || q.source.PID() != pid {
		*q = inquiry{source: stats.New(p.view, probe.sandbox, pid)}
	}
	if q.source == nil || !q.isDue(now, probe.meter.Guest.CPU) {
		return nil
	}
	q.underWay, q.asked, q.spent = true, now, probe.meter.Guest.CPU
	source, vsock := q.source, ""
	var figures *stats.Figures
	return p.start(p.askers, func() {
		if figures = source.Ask(!p.config.NoSockets); figures.Vsock.Path != "" {
			vsock = p.view.Reach(figures.Vsock)
		}
	}, func() {
		q.underWay, q.again, q.held, q.never = false, figures.Again, figures.Busy, figures.Never
		q.levels, q.notes = figures.Levels, figures.Notes
		if q.tries++; vsock != "" {
			q.vsock = vsock
		}
		for name, count := range figures.Counts {
			probe.meter.Count(name, count)
		}
		if !figures.Again || figures.Busy {
			probe.meter.SetVCPUs(figures.VCPUs)
		}
	})
}
