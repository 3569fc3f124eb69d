package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// silence is how long a host must have outlived an unfinished run for that to count as killed.
const silence = 2 * time.Minute

// settle makes a digest afresh from all of a sandbox's streams. The windows say when things were used, and the report how much.
func (t *tally) settle(streams []*window.Stream) {
	t.Whole, t.Summary = true, store.Summary{}
	t.carry = carry{Tips: map[string]uint64{}, Counted: t.Counted, CountedOn: t.CountedOn}
	if len(streams) == 0 {
		return
	}
	t.lay(streams)
	s := &report.Metered(streams, 0).Sandboxes[0]
	m := s.Metering
	t.Summary, t.Peak = store.Summary{Provider: m.Provider, Size: m.Size, MemoryBasis: m.Usage.Memory.Basis}, m.PeakBytes
	t.Summary.Life.Add(streams...)
	for _, found := range s.Findings {
		if !slices.ContainsFunc(t.Summary.Findings, func(f store.Finding) bool { return f.Kind == found.Kind }) {
			t.Summary.Findings = append(t.Summary.Findings, store.Finding{Kind: found.Kind, Tool: found.Tool, Summary: found.Summary})
		}
	}
	var have, want figures
	for _, stretch := range t.Stretches {
		have.addSums(stretch.Sums, 1)
	}
	want.addUsage(&m.Usage, 1)
	want.add(keyIdleSeconds, s.IdleSeconds)
	want.add(keyMissing, float64(s.Delivery.Missing))
	want.add(keyMissingSeconds, s.Delivery.MissingSeconds)
	want.add(keyOverheadByteSeconds, have.values[keyOverheadByteSeconds])
	want.add(keyOverheadSeconds, have.values[keyOverheadSeconds])
	t.balance(&have, &want)
}

// lay adds the windows that a report counts, in the order of their ends, and the gaps before them.
func (t *tally) lay(streams []*window.Stream) {
	guests, hosts := window.Sides(streams)
	guests = slices.DeleteFunc(guests, func(s *window.Stream) bool {
		return s.StandsIn || len(hosts) > 0 && !slices.ContainsFunc(s.Windows, func(w *window.Window) bool { return w.Foreign == "" || w.CPU() > 0 })
	})
	t.Profiled, t.Hosted = len(guests) > 0, len(hosts) > 0
	var hostEnd window.Instant
	for _, s := range hosts {
		t.Probed, hostEnd = s.Windows[0].Host.Source == window.SourceHost, max(hostEnd, s.Windows[len(s.Windows)-1].End())
	}
	var all []*window.Window
	tips, closes := map[string]uint64{}, map[*window.Window]bool{}
	for _, s := range slices.Concat(guests, hosts) {
		all = append(all, s.Windows...)
		last := s.Windows[len(s.Windows)-1]
		if closes[last] = last.Last || last.Foreign != "" || hostEnd.Sub(last.End()) > silence; !closes[last] && len(tips) < mostTips {
			tips[s.ID] = last.NextSeq()
		}
		if s.Missing > 0 && !s.FromHost() {
			t.layGaps(s)
		}
	}
	slices.SortStableFunc(all, func(a, b *window.Window) int { return cmp.Compare(a.End(), b.End()) })
	for _, w := range all {
		t.add(w, closes[w])
	}
	t.Tips = tips
}

func (t *tally) layGaps(s *window.Stream) {
	var before window.Totals
	var next uint64
	for _, w := range s.Windows {
		if f := t.scratch; w.Seq > next {
			wall := max(w.Totals.Wall-w.Wall-before.Wall, 0)
			f.reset()
			f.add(keyMissing, float64(w.Seq-next))
			f.add(keyMissingSeconds, wall.Seconds())
			f.add(keySeconds, wall.Seconds())
			f.add(keyWorkloadCPU, (w.Totals.CPU - w.CPU() - before.CPU).Seconds())
			t.Stretches = append(t.Stretches, store.Stretch{Start: w.Start.Add(-wall), End: w.Start, Sums: f.appendTo(nil)})
		}
		before, next = w.Totals, max(next, w.NextSeq())
	}
}

// balance makes the stretches, which sum to have, sum to want. Each figure is scaled, unless the
// stretches show too little of it to say when it was used: what is lacking is then spread over time.
func (t *tally) balance(have, want *figures) {
	const mostScale = 1.5
	var scales [keyCount]float64
	var spread, strays []store.Sum
	for _, sum := range want.appendTo(nil) {
		switch had := have.values[sum.Key]; {
		case sum.Value <= mostScale*had || had > 0 && sum.Key >= firstBucket:
			scales[sum.Key] = sum.Value / had
		case sum.Key < firstBucket && have.values[keySeconds] > 0:
			scales[sum.Key], spread = 1, append(spread, store.Sum{Key: sum.Key, Value: sum.Value - had})
		default:
			// To spread a histogram's buckets would make every stretch as large as their sum.
			strays = append(strays, sum)
		}
	}
	f := t.scratch
	for i := range t.Stretches {
		s := &t.Stretches[i]
		f.reset()
		for _, sum := range s.Sums {
			f.add(sum.Key, sum.Value*scales[sum.Key])
		}
		if f.addSums(spread, valueOf(s.Sums, keySeconds)/have.values[keySeconds]); i == len(t.Stretches)-1 {
			f.addSums(strays, 1)
		}
		s.Sums = f.appendTo(s.Sums[:0])
	}
}
