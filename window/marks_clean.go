package window

import (
	"cmp"
	"slices"
)

func (c *cleaner) mark(m *Mark) {
	c.text("a mark's kind", (*string)(&m.Kind), maxWordBytes)
	c.text("a mark's name", &m.Name, MaxMarkBytes)
}

func (c *cleaner) marks(w *Window) {
	m := &w.Marks
	c.figures("a count of marks", &m.Refused, &m.Folded, &m.Dropped)
	for i := range m.Activities {
		c.activity(&m.Activities[i])
	}
	m.Activities = c.oneEach(m.Activities)
	folded := c.foldSmallest(m)
	for i := range m.Activities {
		c.callHistograms(&m.Activities[i].Histograms)
	}

	for i := range m.Spans {
		span := &m.Spans[i]
		if c.mark(&span.Mark); folded[span.Mark] {
			span.Name = OtherMarks
		}
		within(c, "a span's offset", &span.Offset, w.Wall)
		within(c, "a span's length", &span.Wall, w.Wall-span.Offset)
		c.figures("a span's calls", &span.Calls)
	}
	c.tooMany("spans", len(m.Spans), MaxSpans)
	m.Spans = CoarsenSpans(m.Spans, MaxSpans)
	m.Spans = m.Spans[:min(len(m.Spans), MaxSpans)]
}

func (c *cleaner) activity(a *Activity) {
	c.mark(&a.Mark)
	c.figures("a mark's count or memory", &a.Calls, &a.Unclosed, &a.PeakRSS, &a.Tmpfs)
	c.figures("a mark's cost", &a.Cost)
	within(c, "a mark's wall time", &a.Wall, maxValue)
	within(c, "a mark's CPU", &a.CPU, maxValue)
	within(c, "a mark's nested CPU", &a.Nested, a.CPU)
	within(c, "a mark's shared CPU", &a.Shared, a.CPU)
	if c.tooMany("stretches of calls", len(a.Course), MaxStretches) && len(a.Course) > MaxStretches*MaxStretches {
		a.Course = a.Course[:MaxStretches*MaxStretches] // joining takes quadratic time
	}
	for i := range a.Course {
		s := &a.Course[i]
		c.figures("a stretch of calls", &s.Calls, &s.Kept, &s.Freed)
		within(c, "the shared part of what calls kept", &s.SharedKept, s.Kept)
		within(c, "the shared part of what was freed", &s.SharedFreed, s.Freed)
	}
	a.Course = CoarsenCourse(a.Course, MaxStretches)
	for _, histogram := range a.Histograms.all() {
		c.histogram(histogram)
	}
}

// oneEach sorts activities, and adds up those of one mark.
func (c *cleaner) oneEach(activities []Activity) []Activity {
	slices.SortStableFunc(activities, func(a, b Activity) int { return a.Compare(b.Mark) })
	joined, kinds := activities[:0], 0
	for _, a := range activities {
		last := len(joined) - 1
		if last >= 0 && joined[last].Mark == a.Mark {
			c.failf("the %s %q is listed twice", a.Kind, a.Name)
			joined[last].Add(&a)
			continue
		}
		if last < 0 || joined[last].Kind != a.Kind {
			if kinds++; c.tooMany("kinds of marks", kinds, maxKinds) {
				break
			}
		}
		joined = append(joined, a)
	}
	return joined
}

// foldSmallest keeps the names with the largest shares of time, CPU and memory, and returns the others.
func (c *cleaner) foldSmallest(m *Marks) (folded map[Mark]bool) {
	var named []*Activity
	var wall, cpu, retained float64
	for i := range m.Activities {
		if a := &m.Activities[i]; a.Name != OtherMarks {
			named = append(named, a)
			wall, cpu, retained = wall+float64(a.Wall), cpu+float64(a.CPU), retained+float64(max(a.Retained(), 0))
		}
	}
	if !c.tooMany("names of marks", len(named), MaxActivities) {
		return nil
	}
	share := func(a *Activity) float64 {
		return float64(a.Wall)/(wall+1) + float64(a.CPU)/(cpu+1) + float64(max(a.Retained(), 0))/(retained+1)
	}
	slices.SortStableFunc(named, func(a, b *Activity) int { return cmp.Compare(share(b), share(a)) })
	folded = map[Mark]bool{}
	for _, a := range named[MaxActivities:] {
		folded[a.Mark], m.Folded = true, plus(m.Folded, a.Calls)
		a.Name = OtherMarks
	}
	m.Activities = c.oneEach(m.Activities)
	return folded
}

func (c *cleaner) callHistograms(h *CallHistograms) {
	for _, histogram := range h.all() {
		c.histogram(histogram) // sums that were added may be out of bounds again
		c.tooMany("buckets in a histogram of calls", len(*histogram), maxCallBuckets)
		*histogram = joinNeighbours(*histogram, maxCallBuckets, func(b Bucket) int64 { return b.Count }, func(b, next Bucket) Bucket {
			return Bucket{Index: next.Index, Count: b.Count + next.Count, Sum: b.Sum + next.Sum}
		})
	}
}
