package host

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
	"github.com/sandprof/sandprof/platforms/host/internal/meter"
	"github.com/sandprof/sandprof/window"
)

const (
	// A sandbox is read at every poll in its youth, and then once in a period.
	youth, period = 10 * time.Second, 10 * time.Second
	// slack lets a poll that comes a little early take what is about to be due.
	slack = 250 * time.Millisecond
	// stir is how much CPU a Sentry or a VMM must use for its sandbox to count as busy.
	stir = 5 * time.Millisecond
)

// probe is all that is kept about one sandbox.
type probe struct {
	sandbox *find.Sandbox
	meter   *meter.Meter
	life    string
	started time.Time
	// grown, polled and due are on the Prober's clock.
	grown, polled, due time.Time
	// phase spreads the readings of sandboxes that were found together.
	phase time.Duration
	// mainCPU is that of the main process when the sandbox was last found busy.
	mainCPU          time.Duration
	ended, surveying bool
	inquiry          inquiry
	trace            trace
}

func newProbe(view *machine.View, sandbox *find.Sandbox, now time.Time) *probe {
	p := &probe{
		sandbox: sandbox, meter: meter.New(view, sandbox), started: view.Time(sandbox.Started),
		life: fmt.Sprintf("%s/%d/%d", view.Boot, sandbox.Main.PID, sandbox.Main.Started),
	}
	p.grown = now.Add(youth - max(time.Since(p.started), 0))
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(p.life)) // It cannot fail.
	p.phase = time.Duration(hash.Sum64() % uint64(period))
	return p
}

// isDue also holds if the clock has been set back.
func (p *probe) isDue(now time.Time) bool {
	return !now.Add(slack).Before(p.due) || now.Before(p.polled)
}

func (p *probe) schedule(now time.Time) {
	p.polled, p.due = now, now
	if !now.Before(p.grown) {
		soonest := now.Add(2 * slack)
		p.due = soonest.Add(period - (time.Duration(soonest.UnixNano())+p.phase)%period)
	}
}

func (p *probe) reading(now time.Time) Reading {
	s, m := p.sandbox, p.meter
	r := Reading{
		Sandbox: window.Sandbox{ID: s.ID, Tier: string(s.Tier), Runtime: s.Runtime, Provider: s.Provider, CPUs: m.VCPUs()},
		Source:  window.SourceHost, Life: p.life, Started: p.started, Since: p.started, At: now, Ended: p.ended,
		Guest: Usage(m.Guest), Overhead: make(map[string]Usage, len(m.Overhead)),
		Counts: maps.Clone(m.Counts), Levels: maps.Clone(m.Levels), Notes: slices.Concat(m.Notes(), p.inquiry.notes),
		Hostname: m.Hostname, Vsock: p.inquiry.vsock,
	}
	maps.Copy(r.Levels, p.inquiry.levels)
	if p.trace.note != "" {
		r.Notes = append(r.Notes, p.trace.note)
	}
	for name, part := range m.Overhead {
		r.Overhead[name] = Usage(part)
	}
	return r
}
