package report

import (
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

// MarkedTime is the time that calls took, with those that overlap counted once.
type MarkedTime struct {
	// WaitsSeconds is the part of the waiting that lies in any marked wait.
	WaitsSeconds float64 `json:"waits_seconds,omitempty"`
	// Waits and Tools have the time in which a call of each name was open, and IdleWaits the part of it in which the sandbox was idle.
	Waits     map[string]float64 `json:"waits,omitempty"`
	IdleWaits map[string]float64 `json:"idle_waits,omitempty"`
	Tools     map[string]float64 `json:"tools,omitempty"`
}

// markedTime measures those of a sandbox's calls that advice can name.
func markedTime(s *Sandbox, streams []*window.Stream) MarkedTime {
	if len(s.Waits)+len(s.Tools) == 0 {
		return MarkedTime{}
	}
	m := MarkedTime{Waits: map[string]float64{}, IdleWaits: map[string]float64{}, Tools: map[string]float64{}}
	guests, _ := window.Sides(streams)
	for _, c := range newBooks(newHistory(guests), nil).copies {
		open := c.openCalls()
		for _, a := range first(s.Tools, maxNamed) {
			m.Tools[a.Name] += open[a.mark()].covered()
		}
		if len(s.Waits) > 0 {
			m.addWaits(c, first(s.Waits, fewestRows), open)
		}
	}
	return m
}

func (m *MarkedTime) addWaits(h *history, named []Activity, open map[window.Mark]callTimes) {
	var all callTimes
	for mark, calls := range open {
		if mark.Kind == window.KindWait {
			all = callTimes{append(all.spans, calls.spans...), plus(all.wall, calls.wall)}
		}
	}
	idle, waiting := h.moments((*window.Window).Slices), h.moments(waitsOf)
	inWaits := all.idleIn(waiting)
	m.WaitsSeconds += inWaits
	// Work during waits is known in sum even where spans were joined. Each wait is taken to have its share.
	var busy float64
	for _, moment := range waiting {
		busy += idleOf(moment)
	}
	for _, moment := range idle {
		busy -= idleOf(moment)
	}
	idleShare := 1 - min(max(busy, 0)/max(inWaits, 1e-9), 1)
	for _, a := range named {
		calls := open[a.mark()]
		covered, quiet := calls.covered(), calls.idleIn(idle)
		if !calls.exact() {
			quiet = min(quiet, covered*idleShare)
		}
		m.Waits[a.Name] += covered
		m.IdleWaits[a.Name] += min(quiet, inWaits*idleShare)
	}
}

func (a *Activity) mark() window.Mark { return window.Mark{Kind: window.Kind(a.Kind), Name: a.Name} }

// callTimes says when some calls were open. A span may also hold the time between calls, so wall, the sum of their lengths, bounds every figure.
type callTimes struct {
	spans []overlay.Span
	wall  time.Duration
}

func (h *history) openCalls() map[window.Mark]callTimes {
	open := map[window.Mark]callTimes{}
	for _, p := range h.windows {
		spans := map[window.Mark][]overlay.Span{}
		for _, s := range p.Marks.Spans {
			spans[s.Mark] = append(spans[s.Mark], overlay.Span{Start: p.start.Add(s.Offset), Wall: s.Wall})
		}
		for i := range p.Marks.Activities {
			a := &p.Marks.Activities[i]
			own, mark := spans[a.Mark], a.Mark
			if own == nil && a.Wall > 0 {
				own = []overlay.Span{p.span()}
			}
			if mark.Name == "" {
				mark.Name = string(mark.Kind) // as in an Activity
			}
			open[mark] = callTimes{append(open[mark].spans, own...), plus(open[mark].wall, a.Wall)}
		}
	}
	return open
}

func (c callTimes) covered() float64 { return min(overlay.Union(c.spans), c.wall).Seconds() }

// exact reports whether the spans hold next to nothing but the calls.
func (c callTimes) exact() bool {
	var sum time.Duration
	for _, s := range c.spans {
		sum = plus(sum, s.Wall)
	}
	return sum-c.wall <= c.wall/100
}

// idleIn returns the idle seconds of some moments that the calls can have covered.
func (c callTimes) idleIn(moments []overlay.Moment) (idle float64) {
	inside := map[int]time.Duration{}
	overlay.Sweep(c.spans, func(open overlay.Moment) {
		end := open.Start.Add(open.Wall)
		at := sort.Search(len(moments), func(i int) bool { return moments[i].Start.Add(moments[i].Wall) > open.Start })
		for ; at < len(moments) && moments[at].Start < end; at++ {
			inside[at] += min(end, moments[at].Start.Add(moments[at].Wall)).Sub(max(open.Start, moments[at].Start))
		}
	})
	for _, at := range slices.Sorted(maps.Keys(inside)) {
		idle += min(inside[at].Seconds(), idleOf(moments[at]))
	}
	return min(idle, c.wall.Seconds())
}

func idleOf(m overlay.Moment) float64 { return m.IdleShare * m.Wall.Seconds() }

// moments lays the windows' timelines over each other, and keeps what was idle at all.
func (h *history) moments(timeline func(*window.Window) []window.Slice) (moments []overlay.Moment) {
	spans := slices.Clone(h.gaps)
	for _, p := range h.windows {
		spans = append(spans, overlay.Span{Start: p.start, Wall: p.Wall, Slices: timeline(p.Window)})
	}
	overlay.Sweep(spans, func(m overlay.Moment) {
		if m.IdleShare > 0 {
			moments = append(moments, m)
		}
	})
	return moments
}
