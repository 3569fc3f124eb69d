package window

import (
	"cmp"
	"slices"
	"time"
)

// Add adds the calls of the same mark that came later. It keeps no part of them.
func (a *Activity) Add(later *Activity) {
	a.Calls, a.Unclosed = plus(a.Calls, later.Calls), plus(a.Unclosed, later.Unclosed)
	a.Wall, a.CPU = plus(a.Wall, later.Wall), plus(a.CPU, later.CPU)
	a.Nested, a.Shared = plus(a.Nested, later.Nested), plus(a.Shared, later.Shared)
	a.PeakRSS, a.Tmpfs = max(a.PeakRSS, later.PeakRSS), plus(a.Tmpfs, later.Tmpfs)
	a.Cost = plus(a.Cost, later.Cost)
	a.Course = CoarsenCourse(append(a.Course, later.Course...), MaxStretches)
	for i, histogram := range a.Histograms.all() {
		histogram.Add(*later.Histograms.all()[i])
	}
}

// CoarsenCourse joins the neighbours that have the fewest calls, in place, until no more than most are left.
func CoarsenCourse(course []Stretch, most int) []Stretch {
	return joinNeighbours(course, most, func(s Stretch) int64 { return s.Calls }, func(s, next Stretch) Stretch {
		return Stretch{
			Calls: plus(s.Calls, next.Calls), Kept: plus(s.Kept, next.Kept), Freed: plus(s.Freed, next.Freed),
			SharedKept: plus(s.SharedKept, next.SharedKept), SharedFreed: plus(s.SharedFreed, next.SharedFreed),
		}
	})
}

// joinNeighbours joins the smallest pair of neighbours, in place, until no more than most are left.
func joinNeighbours[T any](items []T, most int, size func(T) int64, join func(T, T) T) []T {
	for len(items) > max(most, 1) {
		best := 0
		for i := range len(items) - 1 {
			if plus(size(items[i]), size(items[i+1])) < plus(size(items[best]), size(items[best+1])) {
				best = i
			}
		}
		items[best] = join(items[best], items[best+1])
		items = slices.Delete(items, best+1, best+2)
	}
	return items
}

// add takes over the marks of a window that starts so long after m's.
func (m *Marks) add(later *Marks, after time.Duration) {
	m.Activities = append(m.Activities, later.Activities...) // the cleaner joins them
	earlier := len(m.Spans)
	for _, span := range later.Spans {
		goesOn := slices.IndexFunc(m.Spans[:earlier], func(s Span) bool {
			return span.Offset == 0 && s.Mark == span.Mark && s.Calls == 0 && s.Offset+s.Wall == after
		})
		if span.Offset = plus(span.Offset, after); goesOn >= 0 {
			m.Spans[goesOn] = m.Spans[goesOn].join(span)
		} else {
			m.Spans = append(m.Spans, span)
		}
	}
	m.Calls, m.Untraced = nil, plus(m.Untraced, later.Untraced)
	m.Refused, m.Folded, m.Dropped = plus(m.Refused, later.Refused), plus(m.Folded, later.Folded), plus(m.Dropped, later.Dropped)
}

func (s Span) join(later Span) Span {
	s.Wall, s.Calls = max(s.Wall, later.Offset+later.Wall-s.Offset), plus(s.Calls, later.Calls)
	return s
}

func spanOrder(a, b Span) int {
	return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(b.Wall, a.Wall), a.Compare(b.Mark), cmp.Compare(a.Calls, b.Calls))
}

// CoarsenSpans sorts spans, and joins those of one mark that lie closest, in place,
// until no more than most are left, or one of each mark. Moments in a sandbox's
// history, such as checkpoints, are joined last.
func CoarsenSpans(spans []Span, most int) []Span {
	slices.SortFunc(spans, spanOrder)
	if len(spans) <= most {
		return spans
	}
	type link struct {
		from, to, moment int
		length           time.Duration
	}
	links, latest := make([]link, 0, len(spans)), map[Mark]int{}
	for i, span := range spans {
		if from, seen := latest[span.Mark]; seen {
			l := link{from: from, to: i, length: span.Offset + span.Wall - spans[from].Offset}
			if span.Kind == KindCheckpoint || span.Kind == KindRestore || span.Kind == KindReady {
				l.moment = 1
			}
			links = append(links, l)
		}
		latest[span.Mark] = i
	}
	slices.SortStableFunc(links, func(a, b link) int { return cmp.Or(a.moment-b.moment, cmp.Compare(a.length, b.length)) })
	links = links[:min(len(links), len(spans)-most)]
	// From the end, so that a chain of links gathers in its first span.
	slices.SortFunc(links, func(a, b link) int { return b.to - a.to })
	for _, l := range links {
		spans[l.from] = spans[l.from].join(spans[l.to])
		spans[l.to].Calls = -1
	}
	return slices.DeleteFunc(spans, func(s Span) bool { return s.Calls < 0 })
}
