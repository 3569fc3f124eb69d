package host

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/find"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
	"github.com/sandprof/sandprof/platforms/host/internal/meter"
	"github.com/sandprof/sandprof/window"
)

const (
	// A sandbox is read at every poll in its youth, and then once in a period.
	youth, period = 10 * time.Second, 10 * time.Second
	// idlePeriod is for one whose guest has done next to nothing for that long.
	idlePeriod = 3 * period
	// slack lets a poll that comes a little early take what is about to be due.
	slack = 250 * time.Millisecond
	// stir is how much CPU a sandbox, or its main process, must use to count as busy.
	stir = 10 * time.Millisecond
	// quiet is how long a container that was not busy is left alone.
	quiet = 3 * time.Second
)

// probe is all that is kept about one sandbox.
type probe struct {
	sandbox *find.Sandbox
	meter   *meter.Meter
	life    string
	started time.Time
	// These are on the Prober's clock.
	grown, polled, due, glance, active time.Time
	// phase spreads the readings of sandboxes that were found together.
	phase time.Duration
	// mainCPU is that of the main process when the sandbox was last found busy, and guestCPU the guest's at the last reading.
	mainCPU, guestCPU time.Duration
	ended, surveying  bool
	inquiry           inquiry
	trace             trace
}

func newProbe(view *machine.View, sandbox *find.Sandbox, now time.Time) *probe {
	p := &probe{
		sandbox: sandbox, meter: meter.New(view, sandbox), started: view.Time(sandbox.Started),
		life: fmt.Sprintf("%s/%d/%d", view.Boot, sandbox.Main.PID, sandbox.Main.Started),
	}
	p.grown = now.Add(youth - max(time.Since(p.started), 0))
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(p.life)) // It cannot fail.
	p.phase = time.Duration(hash.Sum64() % uint64(idlePeriod))
	return p
}

// isDue also holds if the clock has been set back.
func (p *probe) isDue(now time.Time) bool {
	woken := p.meter.Guest.CPU-p.guestCPU >= stir && now.Sub(p.polled) > period+time.Second
	return woken || !now.Add(slack).Before(p.due) || now.Before(p.polled)
}

func (p *probe) schedule(now time.Time) {
	if spent := p.meter.Guest.CPU; p.polled.IsZero() || spent-p.guestCPU >= stir {
		p.active = now
	}
	p.polled, p.due, p.guestCPU = now, now, p.meter.Guest.CPU
	if now.Before(p.grown) {
		return
	}
	gap := period
	if now.Sub(p.active) >= idlePeriod {
		gap = idlePeriod
	}
	soonest := now.Add(2 * slack)
	p.due = soonest.Add(gap - (time.Duration(soonest.UnixNano())+p.phase)%gap)
}

// keepUp copies a busy sandbox's CPU between readings, because the kernel's books of it end when it does.
func (p *probe) keepUp(mainCPU time.Duration, now time.Time) {
	if p.sandbox.Tier != platforms.Container {
		if mainCPU-p.mainCPU >= stir {
			p.mainCPU = mainCPU
			p.meter.ReadCPU()
		}
		return
	}
	// A container's first process does not show whether the others are at work.
	if !now.Before(p.glance) || mainCPU-p.mainCPU >= stir {
		before := p.meter.Guest.CPU
		p.meter.ReadCPU()
		if p.mainCPU, p.glance = mainCPU, now; p.meter.Guest.CPU-before < stir {
			p.glance = now.Add(quiet - slack)
		}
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
