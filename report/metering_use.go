package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// hostLag is the most by which the two sides' windows may differ at their ends, and still be taken to cover the same time.
const hostLag = 15 * time.Second

func (b *books) countCPU(u *price.Usage) {
	c := &u.CPU
	guest, _ := b.programs()
	c.CheckpointSeconds, c.ProfilerSeconds = guest.ByProgram[window.CheckpointProgram], guest.AgentSeconds
	c.WorkloadSeconds = max(guest.TotalSeconds-c.CheckpointSeconds, 0)
	for _, own := range b.copies {
		own.oneAtATime(func(*window.Window) bool { return true }, func(p placed, share float64) {
			c.PerSecond.Add(converted(p.Histograms.CPUPerSecond, float64(time.Second), 1))
			c.LooseSeconds += (1 - share) * p.CPU().Seconds()
		})
	}
	b.believeHost(c)
	counted := 0.0
	for _, bucket := range c.PerSecond {
		counted += bucket.Sum
	}
	c.LooseSeconds += max(c.Total()-counted, 0)
	if c.Total() == 0 && !slices.ContainsFunc(b.windows, func(p placed) bool { return p.Foreign == "" }) && c.HostSeconds == 0 {
		c.UnknownSeconds = u.Seconds // another sender's spans
	}
}

// believeHost makes the parts sum to the CPU that the host measured, and the guest's for any time that it did not.
func (b *books) believeHost(c *price.CPU) {
	var inside, unmeasured float64
	var spans []overlay.Span
	for _, w := range b.outside {
		inside, c.OverheadSeconds = inside+w.Host.Guest.CPU.Seconds(), c.OverheadSeconds+w.Host.OverheadCPU().Seconds()
		missed := time.Duration(w.Host.Counts[window.CountUnmeasured])
		if unmeasured += missed.Seconds(); missed < w.Wall {
			spans = append(spans, overlay.Span{Start: w.Start.Add(missed), Wall: w.Wall - missed})
		}
	}
	if slices.ContainsFunc(b.runs, func(r run) bool { return r.StandsIn }) {
		c.HostSeconds, c.UnknownSeconds = inside+c.OverheadSeconds, unmeasured
		return
	} else if len(spans) == 0 {
		return
	}
	c.HostSeconds = inside + c.OverheadSeconds
	hostSpans := len(spans)
	for _, p := range b.windows {
		spans = append(spans, overlay.Span{Start: p.start, Wall: p.Wall, Slices: p.Slices()})
	}
	var missed time.Duration
	var missedCPU float64
	overlay.Sweep(spans, func(m overlay.Moment) {
		if m.First >= hostSpans {
			missed, missedCPU = missed+m.Wall, missedCPU+m.Cores*m.Wall.Seconds()
		}
	})
	counted := c.WorkloadSeconds + c.CheckpointSeconds + c.ProfilerSeconds
	if missed > hostLag {
		// A probe that came late may have the earlier CPU in its first reading.
		inside = max(inside, min(inside+missedCPU, counted))
	}
	if c.UnprofiledSeconds = max(inside-counted, 0); inside < counted {
		scale := inside / counted
		c.WorkloadSeconds, c.CheckpointSeconds, c.ProfilerSeconds = c.WorkloadSeconds*scale, c.CheckpointSeconds*scale, c.ProfilerSeconds*scale
	}
}

// basis is the memory figure that is billed.
type basis struct {
	name      string
	gauge     func(*window.Window) *window.Gauge
	perSecond func(*window.Window) window.Histogram
	level     func(window.Slice) int64
	waiting   func(*Waiting) *float64
}

func (h *history) basis() (basis, bool) {
	for _, b := range []basis{{
		"sandbox", func(w *window.Window) *window.Gauge { return w.Memory.Sandbox }, func(w *window.Window) window.Histogram { return w.Histograms.SandboxPerSecond },
		func(s window.Slice) int64 { return s.Sandbox }, func(w *Waiting) *float64 { return w.SandboxGiBHours },
	}, {
		"rss", func(w *window.Window) *window.Gauge { return w.Memory.RSS }, func(w *window.Window) window.Histogram { return w.Histograms.RSSPerSecond },
		func(s window.Slice) int64 { return s.RSS }, func(w *Waiting) *float64 { return w.RSSGiBHours },
	}} {
		if slices.ContainsFunc(h.windows, func(p placed) bool { return b.gauge(p.Window) != nil }) {
			return b, true
		}
	}
	return basis{}, false
}

// countMemory returns the highest peak.
func (b *books) countMemory(u *price.Usage, earlierPeak int64) (peak int64) {
	by, known := b.basis()
	if !known {
		return earlierPeak
	}
	m := &u.Memory
	m.Basis = by.name
	floors, peak := b.peaksBefore(by, earlierPeak)
	var covered float64
	for _, c := range b.copies {
		shares := map[*window.Window]float64{}
		covered += c.oneAtATime(func(w *window.Window) bool { return by.gauge(w) != nil }, func(p placed, share float64) { shares[p.Window] = share }).Seconds()
		for _, r := range c.runs {
			r.countMemory(m, by, shares, floors[r.Stream])
		}
		if w := c.waiting(); w != nil && by.waiting(w) != nil {
			m.WaitingByteSeconds += *by.waiting(w) * byteSecondsPerGiBHour
		}
	}
	// Time without a reading counts as the rest does on average.
	m.PerSecond, m.PeakSoFar = counting(m.PerSecond, u.Seconds), counting(m.PeakSoFar, u.Seconds)
	if covered == 0 && u.Seconds > 0 {
		*m = price.Memory{}
	}
	return peak
}

// peaksBefore returns, for each run, the highest memory of those that started earlier, and the highest of all.
func (h *history) peaksBefore(by basis, peak int64) (map[*window.Stream]int64, int64) {
	for _, ledger := range h.ledgers {
		if g := by.gauge(ledger.Windows[0]); g != nil {
			peak = max(peak, g.Peak)
		}
	}
	floors := map[*window.Stream]int64{}
	for _, r := range slices.SortedStableFunc(slices.Values(h.runs), func(a, b run) int { return cmp.Compare(a.start, b.start) }) {
		floors[r.Stream] = peak
		for _, w := range r.Windows {
			if g := by.gauge(w); g != nil {
				peak = max(peak, g.Peak)
			}
		}
	}
	return floors, peak
}

// countMemory sums a run's histograms before it does anything else to them, so that it does not matter how its windows were merged.
func (r run) countMemory(m *price.Memory, by basis, shares map[*window.Window]float64, floor int64) {
	var perSecond, peaks, slicePerSecond, slicePeaks price.Histogram
	var seconds, shared float64
	var profiler, sofar, peak int64
	for _, p := range r.placed {
		share, has := shares[p.Window]
		if !has {
			continue
		}
		seconds, profiler = seconds+share*p.Wall.Seconds(), max(profiler, p.Agent.PeakAnonymous)
		shared, peak = shared+(1-share)*p.Wall.Seconds(), max(peak, by.gauge(p.Window).Peak)
		perSecond.Add(converted(by.perSecond(p.Window), 1, 1))
		peaks.Add(converted(p.Histograms.PeakPerSecond, 1, 1))
		if by.name == "rss" {
			m.ByteSeconds += float64(by.gauge(p.Window).ByteSeconds) // each run has its own
		} else {
			m.ByteSeconds += share * float64(by.gauge(p.Window).ByteSeconds)
		}
		if len(perSecond) == 0 || len(peaks) == 0 {
			for _, slice := range p.Slices() {
				sofar = max(sofar, by.level(slice))
				slicePerSecond.Add(oneValue(by.level(slice), slice.Wall.Seconds()))
				slicePeaks.Add(oneValue(sofar, slice.Wall.Seconds()))
			}
		}
	}
	// A host, and a run that was cut off within a second, have no histograms.
	if len(perSecond) == 0 {
		perSecond = slicePerSecond
	}
	if len(peaks) == 0 {
		peaks = slicePeaks
	}
	m.PerSecond.Add(counting(perSecond, seconds))
	_, doubt := counting(peaks, seconds).Above(float64(floor))
	// Where another run speaks for a part of its time, its histograms do not say which seconds are left.
	m.LooseByteSeconds += doubt + min(seconds, shared)*float64(peak)
	for _, bucket := range peaks {
		if bucket.Sum < bucket.Count*float64(floor) {
			m.PeakSoFar.Add(oneValue(floor, bucket.Count))
		} else {
			m.PeakSoFar.Add(price.Histogram{bucket})
		}
	}
	if by.name == "sandbox" {
		m.ProfilerByteSeconds += float64(profiler) * seconds
	}
}

// converted divides a histogram's values by unit, and multiplies its counts by share.
func converted(h window.Histogram, unit, share float64) price.Histogram {
	buckets := make(price.Histogram, len(h))
	for i, b := range h {
		buckets[i] = price.Bucket{High: b.UpTo() / unit, Count: float64(b.Count) * share, Sum: float64(b.Sum) / unit * share}
		if b.Index > 0 {
			buckets[i].Low = window.Bucket{Index: b.Index - 1}.UpTo() / unit
		}
	}
	return buckets
}

func oneValue(value int64, count float64) price.Histogram {
	var h window.Histogram
	h.Observe(value, 1)
	return converted(h, 1, count)
}

// counting scales a histogram, in place, to count so many seconds. A run's last second is only a part of one.
func counting(h price.Histogram, seconds float64) price.Histogram {
	if scale := seconds / countOf(h); len(h) > 0 && !math.IsInf(scale, 0) && !math.IsNaN(scale) {
		for i := range h {
			h[i].Count, h[i].Sum = h[i].Count*scale, h[i].Sum*scale
		}
	}
	return h
}

func countOf(h price.Histogram) (count float64) {
	for _, b := range h {
		count += b.Count
	}
	return count
}

// Needs sums up the memory that each run needed at its peak: the working set, or else the sandbox's memory, or else RSS.
type Needs struct {
	Runs           int     `json:"runs"`
	HighestBytes   int64   `json:"highest_bytes"`
	MeanBytes      float64 `json:"mean_bytes"`
	DeviationBytes float64 `json:"deviation_bytes,omitempty"`
}

func (h *history) needs() (all Needs) {
	for _, r := range h.runs {
		var peak int64
		for _, w := range r.Windows {
			if g := cmp.Or(w.Memory.WorkingSet, w.Memory.Sandbox, w.Memory.RSS); g != nil {
				peak = max(peak, g.Peak)
			}
		}
		if peak > 0 {
			all = all.with(Needs{Runs: 1, HighestBytes: peak, MeanBytes: float64(peak)})
		}
	}
	return all
}

func (n Needs) with(other Needs) Needs {
	if n.Runs == 0 || other.Runs == 0 {
		return cmp.Or(n, other)
	}
	a, b, apart := float64(n.Runs), float64(other.Runs), other.MeanBytes-n.MeanBytes
	squares := a*n.DeviationBytes*n.DeviationBytes + b*other.DeviationBytes*other.DeviationBytes + apart*apart*a*b/(a+b)
	return Needs{n.Runs + other.Runs, max(n.HighestBytes, other.HighestBytes), n.MeanBytes + apart*b/(a+b), math.Sqrt(squares / (a + b))}
}
