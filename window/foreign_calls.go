package window

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

const (
	// sameCallWithin is how far apart a sender's span and an agent's mark of one call may lie, their clocks being different.
	sameCallWithin = time.Second
	// maxPieces bounds the windows that one call is drawn in, and piecesPerCall their mean once sparePieces are used up.
	maxPieces, piecesPerCall, sparePieces = 1024, 8, 1 << 16
)

// foreignCall is a tool call that another sender timed.
type foreignCall struct {
	Mark
	place TraceContext
	start Instant
	wall  time.Duration
}

func (c foreignCall) interval() interval { return intervalOf(c.start, c.wall) }

// placeOf leaves out the flag, on which senders need not agree.
func placeOf(c TraceContext) TraceContext { return TraceContext{Trace: c.Trace, Span: c.Span} }

// callsOf returns the calls in the order of their ends.
func callsOf(foreign []*Window) (calls []foreignCall) {
	for _, w := range foreign {
		var place TraceContext // a window loses it by being thinned
		if len(w.Marks.Calls) == 1 {
			place = placeOf(w.Marks.Calls[0].Span)
		}
		for _, span := range w.Marks.Spans {
			calls = append(calls, foreignCall{span.Mark, place, w.Start.Add(span.Offset), span.Wall})
		}
	}
	slices.SortStableFunc(calls, func(a, b foreignCall) int { return cmp.Compare(a.start.Add(a.wall), b.start.Add(b.wall)) })
	return calls
}

// marked is calls that an agent marked in one stretch of time. Each can stand for one foreign call.
type marked struct {
	interval
	calls int64
}

// markedCalls joins the spans of calls that went on across windows. Each mark's are in the order of their ends.
func (s *stock) markedCalls() map[Mark][]*marked {
	type joint struct {
		Mark
		after ID
	}
	all, open := map[Mark][]*marked{}, map[joint][]*marked{}
	for _, b := range s.branches {
		for _, span := range b.Marks.Spans {
			m := &marked{intervalOf(b.Start.Add(span.Offset), span.Wall), max(span.Calls, 1)}
			if before := (joint{span.Mark, b.Parent}); span.Offset == 0 && len(open[before]) > 0 {
				first := open[before][0]
				first.to, first.calls = max(first.to, m.to), m.calls
				m, open[before] = first, open[before][1:]
			} else {
				all[span.Mark] = append(all[span.Mark], m)
			}
			if goesOn := (joint{span.Mark, b.LastID()}); span.Calls == 0 {
				open[goesOn] = append(open[goesOn], m)
			}
		}
	}
	for _, list := range all {
		slices.SortStableFunc(list, func(a, b *marked) int { return cmp.Compare(a.to, b.to) })
	}
	return all
}

// claim uses up the marked call that lies within slack of an interval and ends nearest to it, if there is one.
func claim(list []*marked, i interval, slack time.Duration) bool {
	const neighbours = 64
	var best *marked
	at := sort.Search(len(list), func(k int) bool { return list[k].to >= i.to })
	for _, m := range list[max(at-neighbours, 0):min(at+neighbours, len(list))] {
		if m.calls > 0 && m.overlap(i) > -slack && (best == nil || m.to.Sub(i.to).Abs() < best.to.Sub(i.to).Abs()) {
			best = m
		}
	}
	if best != nil {
		best.calls--
	}
	return best != nil
}

// unmarked leaves out the calls that an agent marked too, by the surest sign first.
func (s *stock) unmarked(calls []foreignCall) []foreignCall {
	if len(calls) == 0 {
		return nil
	}
	marks, traced := s.markedCalls(), map[TraceContext][]foreignCall{}
	for _, b := range s.branches {
		for _, call := range b.Marks.Calls {
			if call.Kind != KindTool {
				continue
			}
			own := foreignCall{Mark: call.Mark, start: b.Start.Add(call.End - call.Wall), wall: call.Wall}
			for _, place := range [...]TraceContext{placeOf(call.Span), placeOf(call.Parent)} {
				traced[place] = append(traced[place], own)
			}
		}
	}
	delete(traced, TraceContext{})
	calls = slices.DeleteFunc(calls, func(c foreignCall) bool {
		// One call under a span is that span's, whatever its name. Several are its parts.
		same := len(traced[c.place]) == 1
		if same {
			own := traced[c.place][0]
			claim(marks[own.Mark], own.interval(), 0)
		}
		return same
	})
	for _, slack := range [...]time.Duration{0, sameCallWithin} {
		calls = slices.DeleteFunc(calls, func(c foreignCall) bool { return claim(marks[c.Mark], c.interval(), slack) })
	}
	return calls
}

// addCalls counts each call in the last window that it touches, and draws it in the earlier ones of that chain too.
func (s *stock) addCalls(calls []foreignCall) {
	sums, spare := map[*branch]map[Mark]*Activity{}, sparePieces
	for _, c := range calls {
		touched := s.during(c.interval(), min(piecesPerCall+spare, maxPieces))
		spare += piecesPerCall - len(touched)
		if len(touched) == 0 {
			touched = append(touched, s.next(c.start)) // it fell in a pause, or among lost windows
		}
		home := touched[len(touched)-1]
		for _, b := range touched {
			// Of the time that twins share, Resolve keeps the marks of the shortest.
			if b.twin && home.twin && b.Stream == home.Stream && b.Seq == home.Seq && twinOrder(b.Window, home.Window) < 0 {
				home = b
			}
		}
		home.draw(c, 1)
		for parent, i := home.Parent, len(touched)-2; i >= 0; i-- {
			if b := touched[i]; b.Stream == home.Stream && b.LastID() == parent {
				b.draw(c, 0)
				parent = b.Parent
			}
		}
		if sums[home] == nil {
			sums[home] = map[Mark]*Activity{}
		}
		if sums[home][c.Mark] == nil {
			sums[home][c.Mark] = &Activity{Mark: c.Mark}
		}
		a := sums[home][c.Mark]
		a.Calls, a.Wall = a.Calls+1, plus(a.Wall, c.wall)
		a.Histograms.Wall.Observe(int64(c.wall), 1)
	}
	for _, b := range s.branches {
		if b.copied {
			slices.SortFunc(b.Marks.Spans, spanOrder)
		}
		if sums[b] != nil {
			b.addActivities(sums[b])
		}
	}
}

func twinOrder(a, b *Window) int {
	return cmp.Or(cmp.Compare(a.Wall, b.Wall), byID(a, b))
}

// draw adds the part of a call that lies in the window.
func (b *branch) draw(c foreignCall, calls int64) {
	w := b.edit()
	offset := min(max(c.start.Sub(w.Start), 0), w.Wall)
	end := min(max(c.start.Add(c.wall).Sub(w.Start), offset), w.Wall)
	w.Marks.Spans = append(w.Marks.Spans, Span{c.Mark, offset, end - offset, calls})
}

func (b *branch) addActivities(sums map[Mark]*Activity) {
	w := b.edit()
	for _, a := range sums {
		if w.Marks.Activities = append(w.Marks.Activities, *a); a.Kind == KindTool {
			w.Histograms.ToolCalls.Add(a.Histograms.Wall)
		}
	}
	w.Marks.Activities = new(cleaner).oneEach(w.Marks.Activities)
	b.note(noteCalls)
}
