package marks

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

// maxShares bounds the programs under marks in one window. The stacks of further ones are unmarked.
const maxShares = 256

// Share is a program under a set of marks.
type Share struct {
	Program string
	Scope   Scope
}

type activity struct {
	window.Activity
	visit uint64
}

// sums is the open window's part of the book.
type sums struct {
	start      time.Duration
	looks      uint64
	marks      window.Marks
	activities map[window.Mark]*activity
	// names are those that have a place in the window.
	names     map[window.Mark]window.Mark
	shares    map[Share]time.Duration
	toolCalls window.Histogram
	// linked counts the calls that began in the window and have stacks of their own.
	linked int
}

// newSums keeps a place for the marks that were called repeatedly in the last window, so
// that a flood of names that never recur does not crowd them out.
func newSums(start time.Duration, last *sums) sums {
	s := sums{start: start, activities: map[window.Mark]*activity{}, names: map[window.Mark]window.Mark{}, shares: map[Share]time.Duration{}}
	if last != nil {
		s.looks = last.looks
		for mark, a := range last.activities {
			if a.Calls > 1 && mark.Name != window.OtherMarks {
				s.names[mark] = mark
			}
		}
	}
	return s
}

// admit returns the mark that a call is counted under.
func (s *sums) admit(mark window.Mark) window.Mark {
	if mark.Name == "" {
		mark.Name = string(mark.Kind)
	}
	if known, ok := s.names[mark]; ok {
		return known
	}
	// The last few places are for moments in the sandbox's history, which tools must not crowd out.
	most := window.MaxActivities
	if mark.Kind != window.KindCheckpoint && mark.Kind != window.KindRestore && mark.Kind != window.KindReady {
		most -= 8
	}
	if len(s.names) >= most || !fitName(mark.Name) || mark.Name == window.OtherMarks {
		s.marks.Folded++
		return window.Mark{Kind: mark.Kind, Name: window.OtherMarks}
	}
	mark.Name = strings.Clone(mark.Name) // without the rest of its line
	s.names[mark] = mark
	return mark
}

func (s *sums) activity(mark window.Mark) *activity {
	a := s.activities[mark]
	if a == nil {
		a = &activity{Activity: window.Activity{Mark: mark}}
		s.activities[mark] = a
	}
	return a
}

func (s *sums) share(program string, scope Scope, cpu time.Duration) {
	share := Share{program, scope}
	if _, known := s.shares[share]; program != "" && (known || len(s.shares) < maxShares) {
		s.shares[share] = max(s.shares[share]+cpu, 0) // what is taken back may have been another program's
	}
}

func (s *sums) addSpan(span window.Span) {
	if s.marks.Spans = append(s.marks.Spans, span); len(s.marks.Spans) >= maxOpen+4*window.MaxSpans {
		s.marks.Spans = window.CoarsenSpans(s.marks.Spans, window.MaxSpans)
	}
}

// span moves a call's time until now into the window.
func (s *sums) span(c *call, now time.Duration, calls int64) {
	wall := now - c.since
	s.addSpan(window.Span{Mark: c.mark, Offset: c.since - s.start, Wall: wall, Calls: calls})
	a := s.activity(c.mark)
	a.Wall, c.wall, c.since = a.Wall+wall, c.wall+wall, now
	a.PeakRSS = max(a.PeakRSS, c.peak)
}

func (s *sums) event(mark window.Mark, now time.Duration) {
	s.addSpan(window.Span{Mark: mark, Offset: now - s.start, Calls: 1})
	s.activity(mark).Calls++
}

func (s *sums) spend(mark window.Mark, cost int64) {
	if cost > 0 {
		a := s.activity(mark)
		a.Cost = min(a.Cost+cost, mostFigure)
	}
}

func (s *sums) ended(c *call) {
	a := s.activity(c.mark)
	if a.Calls++; c.unclosed {
		a.Unclosed++
	}
	a.PeakRSS, a.Tmpfs = max(a.PeakRSS, c.peak), a.Tmpfs+c.tmpfs
	stretch := window.Stretch{Calls: 1, Kept: c.kept}
	if c.mixed {
		stretch.SharedKept = c.kept
	}
	if a.Course = append(a.Course, stretch); len(a.Course) >= 2*window.MaxStretches {
		a.Course = window.CoarsenCourse(a.Course, window.MaxStretches)
	}
	a.Histograms.Wall.Observe(int64(c.wall), 1)
	a.Histograms.CPU.Observe(int64(c.cpu), 1)
	a.Histograms.Kept.Observe(c.kept, 1)
	if c.peak > 0 {
		a.Histograms.Rise.Observe(c.peak-c.base, 1)
	}
	if s.trace(c); c.kind == kindTool {
		s.toolCalls.Observe(int64(c.wall), 1)
	}
}

// amend changes what a call retains after it was summed. Only a mixed one can gain.
func (s *sums) amend(c *call, change int64) {
	if change == 0 {
		return
	}
	mark := c.mark
	if _, known := s.activities[mark]; !known && len(s.activities) >= maxOpen {
		mark.Name = window.OtherMarks
	}
	a := s.activity(mark)
	if len(a.Course) == 0 {
		a.Course = append(a.Course, window.Stretch{})
	}
	last, kept, freed := &a.Course[len(a.Course)-1], max(change, 0), max(-change, 0)
	if last.Kept, last.Freed = last.Kept+kept, last.Freed+freed; c.mixed {
		last.SharedKept, last.SharedFreed = last.SharedKept+kept, last.SharedFreed+freed
	}
}

// Shares returns the open window's CPU under marks. It lasts until Drain.
func (b *Book) Shares() map[Share]time.Duration { return b.sums.shares }

// Drain moves the sums into w, and starts the next window. It reads nothing from the system.
func (b *Book) Drain(w *window.Window) {
	s := &b.sums
	for _, c := range b.open {
		s.span(c, b.now, 0)
	}
	if w.Marks = s.marks; b.tracing != nil {
		w.Caller = b.tracing.Caller
	}
	w.Marks.Spans = window.CoarsenSpans(s.marks.Spans, window.MaxSpans)
	for _, mark := range slices.SortedFunc(maps.Keys(s.activities), window.Mark.Compare) {
		a := s.activities[mark].Activity
		a.Course, a.Tmpfs = window.CoarsenCourse(a.Course, window.MaxStretches), max(a.Tmpfs, 0)
		w.Marks.Activities = append(w.Marks.Activities, a)
	}
	w.Histograms.ToolCalls.Add(s.toolCalls)
	b.sums = newSums(b.now, s)
	b.generation++
}
