package job

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

const (
	// mostFit stands for any number beyond it.
	mostFit = 1_000_000
	// leastSandboxes say anything of how sandboxes differ.
	leastSandboxes = 3
	// To be seen, what happens for a share of the time must have had room for about three bursts of ten seconds.
	burstSeconds = 30
	// aim is the part of the risk that the measured job may use. The rest is for how the next one differs by chance.
	aim = 0.5
)

// fitting is how many of something fit in room.
func fitting(room, each float64) int { return int(min(room/each*(1+1e-9), mostFit)) }

func (o *overlap) density(node Node) *Density {
	if o.seconds == 0 {
		return nil
	}
	memory := float64(node.MemoryBytes)
	d := &Density{
		Node: node, Sandboxes: o.sandboxes, OnRSS: o.onRSS, WithOverhead: o.withOverhead, ResolutionSeconds: o.resolution / o.seconds,
		ByPeak: fitting(memory, o.peaks/o.seconds), ByHighestPeak: fitting(memory, o.highestPeak), PauseAfterSeconds: pauseAfter, Warnings: []string{},
	}
	if o.withOverhead > 0 {
		d.OverheadBytes = o.overheadBytes / float64(o.withOverhead)
	}
	if o.coreSeconds > 0 {
		if d.CoresEach = new(o.cores / o.coreSeconds); node.Cores > 0 {
			d.ByCPU = new(fitting(node.Cores, *d.CoresEach))
		}
	}
	var instants []*instant
	var squares float64
	for _, second := range slices.Sorted(maps.Keys(o.instants)) {
		at := o.instants[second]
		instants, squares = append(instants, at), squares+float64(at.alive)*float64(at.alive)
	}
	// Stragglers do not make a short job a long measurement.
	d.AtOnce = max(squares/float64(max(o.readings, 1)), 1)
	d.MeasuredSeconds = o.seconds / d.AtOnce
	d.Refused = d.refusal(float64(o.readings))
	for policy, fit := range [policies]*Fit{&d.Resident, &d.Paused} {
		if fit.ByMean = fitting(memory, o.held[policy]/o.seconds); d.Refused == "" {
			o.fill(d, fit, instants, policy)
		}
	}
	if d.Refused == "" {
		d.warn(float64(o.readings) / d.AtOnce)
	}
	if o.farAboveRSS > o.sandboxes/2 {
		d.Warnings = append(d.Warnings, "Most sandboxes' memory is over 4 times their RSS. If that is page cache, or they share one container, count RSS instead (density-on rss).")
	}
	return d
}

func (o *overlap) fill(d *Density, fit *Fit, instants []*instant, policy int) {
	independent, most := d.mostOf(instants, func(at *instant) *crowd { return &at.single[policy] }, fit.ByMean)
	if fit.Independent = &independent; o.hasTasks {
		fit.Scattered = new(most)
		_, most = d.mostOf(instants, func(at *instant) *crowd { return &at.together[policy] }, most)
	}
	fit.ByMemory, fit.Sandboxes, fit.Bound = &most, &most, "memory"
	if d.ByCPU != nil && *d.ByCPU < most {
		fit.Sandboxes, fit.Bound = d.ByCPU, "cpu"
	}
}

// mostOf returns how many fit, up to limit, if groups are drawn from any moments of the job, and if they are drawn from the same moment.
// The second is no more than the first: that a few sandboxes happened to miss each other is no promise.
func (d *Density) mostOf(instants []*instant, of func(*instant) *crowd, limit int) (independent, overlapping int) {
	var pooled crowd
	moments := make([]population, len(instants))
	for i, at := range instants {
		moments[i] = of(at).population(1)
		for _, b := range of(at).bins {
			pooled.addBin(b, int(b.size/b.sandboxes), b.bytes/b.sandboxes)
		}
	}
	// A histogram blurs the highest peak, by which there is no risk at all.
	independent = max(d.most([]population{pooled.population(1000 * mostFit)}, limit), d.ByHighestPeak)
	return independent, max(d.most(moments, independent), d.ByHighestPeak)
}

// most weighs each moment by its sandboxes, since it takes that many more nodes to hold them.
func (n Node) most(moments []population, limit int) int {
	var allowed float64
	for i := range moments {
		allowed += aim * n.Risk * moments[i].sandboxes
	}
	tooMany := func(count int) bool {
		var risk float64
		for i := 0; i < len(moments) && risk <= allowed; i++ {
			risk += moments[i].sandboxes * moments[i].exceeds(float64(count), float64(n.MemoryBytes), n.Risk/100)
		}
		return risk > allowed
	}
	if limit == 0 || !tooMany(limit) {
		return limit
	}
	return sort.Search(limit-1, func(i int) bool { return tooMany(i + 1) })
}

func (d *Density) refusal(readings float64) string {
	switch {
	case d.Sandboxes < leastSandboxes:
		return fmt.Sprintf("A figure at a risk needs the memory of at least %d sandboxes.", leastSandboxes)
	case readings*d.Risk < 1:
		return fmt.Sprintf("A risk of %s needs %s readings of memory, and there are %s. Choose a higher risk, or more sandboxes.",
			d.RiskText(), units.Count(int64(math.Ceil(1/d.Risk))), units.Count(int64(readings)))
	}
	return ""
}

// warn takes the number of instants that count.
func (d *Density) warn(instants float64) {
	say := func(format string, args ...any) { d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...)) }
	length := func(seconds float64) string { return units.Duration(time.Duration(math.Round(seconds)) * time.Second) }
	if d.MeasuredSeconds*d.Risk < burstSeconds {
		say("Too short for a risk of %s: they overlapped for %s, and it takes %s to see a shared peak that rare. Fewer may fit.",
			d.RiskText(), length(d.MeasuredSeconds), length(burstSeconds/d.Risk))
	} else if instants*d.Risk < 1 {
		say("Too few moments for a risk of %s: the job is compared at %s, so a shared peak that rare may be missed. Fewer may fit.",
			d.RiskText(), units.Count(int64(instants)))
	}
	if float64(max(*d.Resident.ByMemory, *d.Paused.ByMemory)) > 2*d.AtOnce {
		say("Only about %s ran at once, so a node is taken to hold copies of them that peak in step. A larger job may show that more fit, or a sandbox larger than any of these.",
			units.Count(int64(math.Round(d.AtOnce))))
	}
}
