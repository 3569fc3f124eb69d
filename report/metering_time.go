package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// books is a history as a provider would see it.
type books struct {
	*history
	// copies has a history for each copy of the sandbox, since clones are billed apart whatever
	// their clocks say. The first has the main line of each run, and each other one more branch of each.
	copies []*history
	// outside has the host's windows, in order.
	outside []*window.Window
}

func newBooks(h *history, hosts []*window.Stream) *books {
	b := &books{history: h, copies: []*history{{gaps: h.gaps, ledgers: h.ledgers}}}
	for _, r := range h.runs {
		for i, own := range r.byCopy() {
			if i == len(b.copies) {
				b.copies = append(b.copies, &history{})
			}
			c := b.copies[i]
			c.runs, c.windows = append(c.runs, run{r.Stream, own[0].start, own[len(own)-1].end(), own}), append(c.windows, own...)
		}
	}
	for _, stream := range hosts {
		b.outside = append(b.outside, stream.Windows...)
	}
	b.outside = slices.DeleteFunc(b.outside, func(w *window.Window) bool { return w.Host == nil })
	slices.SortStableFunc(b.outside, func(a, b *window.Window) int { return cmp.Compare(a.Start, b.Start) })
	return b
}

// byCopy divides a run's windows among its branches. The main one comes first, and has the past that it shares.
func (r run) byCopy() (copies [][]placed) {
	if r.Branches == 1 {
		return [][]placed{r.placed}
	}
	tree, copyOf := r.Segments(), map[*window.Window]int{}
	taken := make([]bool, len(tree))
	for _, tip := range append([]int{tree.Main()}, tree.Tips()...) {
		if taken[tip] {
			continue
		}
		for at := tip; at >= 0 && !taken[at]; at = tree[at].Parent {
			taken[at] = true
			for _, w := range tree[at].Windows {
				copyOf[w] = len(copies)
			}
		}
		copies = append(copies, nil)
	}
	for _, p := range r.placed {
		copies[copyOf[p.Window]] = append(copies[copyOf[p.Window]], p)
	}
	return copies
}

// running returns the stretches in which the sandbox is known to have run.
func (h *history) running() []overlay.Span {
	spans := slices.Clone(h.gaps)
	for _, p := range h.windows {
		spans = append(spans, overlay.Span{Start: p.start.Add(-p.Unobserved), Wall: plus(p.Wall, p.Unobserved)})
	}
	return spans
}

func (b *books) countTime(u *price.Usage) {
	for _, c := range b.copies {
		u.Seconds += plus(overlay.Union(c.running()), c.evictedWall()).Seconds()
		u.PausedSeconds += c.timeBefore(func(w *window.Window) time.Duration { return w.Paused }).Seconds()
		if w := c.waiting(); w != nil {
			u.WaitingSeconds += w.WaitingSeconds
		}
	}
	var host float64
	for _, w := range b.outside {
		host += w.Wall.Seconds()
	}
	u.UnprofiledSeconds = max(host-u.PausedSeconds-u.Seconds, 0)
	u.Seconds += u.UnprofiledSeconds
	u.BetweenRunsSeconds = max(b.betweenRuns().Seconds()-u.UnprofiledSeconds, 0)

	before, after := b.poolWaits()
	unseen := min(before.Seconds(), u.UnprofiledSeconds)
	waited := min(after.Seconds(), u.WaitingSeconds)
	u.WarmPoolSeconds, u.UnprofiledSeconds, u.WaitingSeconds = unseen+waited, u.UnprofiledSeconds-unseen, u.WaitingSeconds-waited

	// A checkpoint's time is taken from the executing as far as it used CPU, and then from the waiting.
	if c := b.snapshots().Checkpoints; c != nil {
		busy := min(c.WallSeconds, c.CPUSeconds, max(u.Seconds-u.WaitingSeconds-u.WarmPoolSeconds-u.UnprofiledSeconds, 0))
		idle := min(c.WallSeconds-busy, u.WaitingSeconds)
		u.CheckpointSeconds, u.WaitingSeconds = busy+idle, u.WaitingSeconds-idle
	}

	var gaps price.Histogram
	for _, p := range b.windows {
		gaps.Add(converted(p.Histograms.IdleGaps, float64(time.Second), 1))
		for i := range p.Marks.Activities {
			u.ModelCalls = u.ModelCalls.Plus(price.USD(p.Marks.Activities[i].Cost))
		}
	}
	// One run's gap may have been another's work.
	if overlap := b.copies[0].overlap(); overlap.Seconds() <= u.Seconds/100 {
		u.IdleGaps = gaps
	}
}

func (h *history) betweenRuns() time.Duration {
	if len(h.runs) == 0 {
		return 0
	}
	var spans []overlay.Span
	var end window.Instant
	for _, r := range h.runs {
		spans, end = append(spans, overlay.Span{Start: r.start, Wall: r.end.Sub(r.start)}), max(end, r.end)
	}
	return end.Sub(h.start()) - overlay.Union(spans)
}

// overlap is the time in which several runs were live.
func (h *history) overlap() (total time.Duration) {
	overlay.Sweep(h.running(), func(m overlay.Moment) {
		if m.Live > 1 {
			total += m.Wall
		}
	})
	return total
}

// poolWaits returns how long the sandbox ran in a warm pool before its agent started, and after. Paused time is in neither.
func (b *books) poolWaits() (before, after time.Duration) {
	line, ready, found := b.firstReady()
	if !found {
		return 0, 0
	}
	var unseen, seen lulls
	for _, w := range b.outside {
		unseen.add(w, 0, min(line[0].Start, ready))
	}
	running := make([]*window.Window, len(line))
	for i, w := range line {
		running[i] = &window.Window{Start: w.Start, Wall: w.Wall, Timeline: w.Slices(), Marks: w.Marks}
		seen.add(w, 0, ready)
	}
	unseen.end()
	seen.end()
	return unseen.total, seen.total + lullAfter(running, ready)
}

func (b *books) countEgress(u *price.Usage) {
	for _, c := range b.copies {
		if flow := c.networkFlow(); flow != nil {
			u.EgressBytes, u.NetworkSeconds = u.EgressBytes+float64(flow.OutBytes), u.Seconds
		}
	}
}
