package flamegraph

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/internal/overlay"
	"github.com/sandprof/sandprof/window"
)

const timelineSteps, timelineMarks = 500, 1500

// axis lays end to end the stretches in which any run was live, so that a pause takes no room.
type axis struct {
	stretches []span
	// before has the length of all that precede each stretch.
	before []time.Duration
	length time.Duration
}

func (a *axis) add(s span) {
	if n := len(a.stretches) - 1; n >= 0 && a.stretches[n].to == s.from {
		a.stretches[n].to = s.to
	} else {
		a.stretches, a.before = append(a.stretches, s), append(a.before, a.length)
	}
	a.length += s.to.Sub(s.from)
}

func (a *axis) place(at window.Instant) time.Duration {
	i := sort.Search(len(a.stretches), func(i int) bool { return a.stretches[i].to >= at })
	if i == len(a.stretches) {
		return a.length
	}
	return a.before[i] + max(at.Sub(a.stretches[i].from), 0)
}

// timelineOf returns nil where there is no one sandbox's memory or marks to show.
func timelineOf(streams, hosts []*window.Stream, chosen span, selection *Selection) *render.Timeline {
	if len(sandboxIDs(streams)) != 1 {
		return nil
	}
	var spans []overlay.Span
	for _, stream := range streams {
		for _, w := range stream.Windows {
			spans = append(spans, overlay.Span{Start: w.Start, Wall: w.Wall, Slices: overlay.Observed(w)})
		}
	}
	sweep := func(visit func(span, overlay.State)) {
		overlay.Sweep(spans, func(m overlay.Moment) {
			if s := (span{max(m.Start, chosen.from), min(m.Start.Add(m.Wall), chosen.to)}); s.from < s.to {
				visit(s, m.State)
			}
		})
	}
	var along axis
	sweep(func(s span, _ overlay.State) { along.add(s) })
	if along.length <= 0 {
		return nil
	}

	t := render.NewTimeline(along.length, timelineSteps)
	step := float64(along.length) / timelineSteps
	sweep(func(s span, state overlay.State) {
		from := float64(along.place(s.to) - s.to.Sub(s.from))
		to := from + float64(s.to.Sub(s.from))
		for i := int(from / step); i < timelineSteps && float64(i)*step < to; i++ {
			t.Cores[i] += state.Cores * (min(to, float64(i+1)*step) - max(from, float64(i)*step)) / step
			t.RSS[i], t.Sandbox[i] = max(t.RSS[i], state.RSS), max(t.Sandbox[i], state.Sandbox)
			t.Heap[i], t.Live[i] = max(t.Heap[i], state.Heap), max(t.Live[i], state.LiveHeap)
		}
	})
	for i, cores := range t.Cores {
		t.Cores[i] = math.Round(cores*100) / 100
	}
	for i, stretch := range along.stretches {
		t.Stretches = append(t.Stretches, render.TimelineStretch{Start: along.before[i], At: stretch.from.Time().UnixMicro()})
	}
	plotOverhead(t, hosts, &along)
	t.Marks = append(marksAlong(streams, &along, chosen, selection), branchesAlong(streams, &along)...)
	if len(t.Marks) == 0 && slices.Max(t.RSS)+slices.Max(t.Sandbox) == 0 {
		return nil
	}
	return t
}

// plotOverhead spreads each of a host's windows evenly over its part of the timeline.
func plotOverhead(t *render.Timeline, hosts []*window.Stream, along *axis) {
	step := float64(along.length) / timelineSteps
	for _, stream := range hosts {
		for _, w := range stream.Windows {
			if w.Host == nil || len(w.Host.Overhead) == 0 || w.Wall <= 0 {
				continue
			}
			if t.Overhead == nil {
				t.OverheadCores, t.Overhead = make([]float64, timelineSteps), make([]int64, timelineSteps)
			}
			var bytes int64
			for _, part := range w.Host.Overhead {
				if part.Memory != nil {
					bytes += part.Memory.Peak
				}
			}
			cores, from, to := float64(w.Host.OverheadCPU())/float64(w.Wall), float64(along.place(w.Start)), float64(along.place(w.End()))
			for i := int(from / step); i < timelineSteps && float64(i)*step < to && from < to; i++ {
				t.OverheadCores[i] += cores * (min(to, float64(i+1)*step) - max(from, float64(i)*step)) / step
				t.Overhead[i] = max(t.Overhead[i], bytes)
			}
		}
	}
	for i, cores := range t.OverheadCores {
		t.OverheadCores[i] = math.Round(cores*1e4) / 1e4
	}
}

// branchesAlong gives a mark to each segment of a run that forked.
func branchesAlong(streams []*window.Stream, along *axis) (marks []render.TimelineMark) {
	for _, stream := range streams {
		if stream.Branches < 2 {
			continue
		}
		for _, segment := range stream.Segments() {
			from, to := along.place(segment.Windows[0].Start), along.place(segment.Windows[len(segment.Windows)-1].End())
			if from < to && len(marks) < timelineMarks {
				marks = append(marks, render.TimelineMark{Kind: "branch", Name: segment.Name, Start: from, Length: to - from, Calls: 1})
			}
		}
	}
	return marks
}

// These stand on the timeline beside the workload's own marks.
const kindBreak, kindOOM window.Kind = "break", "oom"

func marksAlong(streams []*window.Stream, along *axis, chosen span, selection *Selection) (marks []render.TimelineMark) {
	var all []window.Span
	// unfinished finds the call that goes on from where a window ended.
	type joint struct {
		mark   window.Mark
		window window.ID
	}
	unfinished := map[joint][]int{}
	add := func(w *window.Window, s window.Span) {
		from := w.Start.Add(s.Offset)
		if from > chosen.to || from.Add(s.Wall) < chosen.from {
			return
		}
		at, continues := len(all), joint{s.Mark, w.Parent}
		offset, end := along.place(from), along.place(from.Add(s.Wall))
		if open := unfinished[continues]; s.Offset == 0 && len(open) > 0 && all[open[0]].Offset+all[open[0]].Wall == offset {
			at, unfinished[continues] = open[0], open[1:]
			all[at].Wall, all[at].Calls = end-all[at].Offset, s.Calls
		} else {
			all = append(all, window.Span{Mark: s.Mark, Offset: offset, Wall: end - offset, Calls: s.Calls})
		}
		if goesOn := (joint{s.Mark, w.LastID()}); s.Calls == 0 {
			unfinished[goesOn] = append(unfinished[goesOn], at)
		}
	}
	for _, stream := range streams {
		for _, w := range stream.Windows {
			for _, s := range w.Marks.Spans {
				add(w, s)
			}
			for _, kill := range w.OOMKills {
				add(w, window.Span{Mark: window.Mark{Kind: kindOOM, Name: kill.Program}, Offset: min(max(kill.At.Sub(w.Start), 0), w.Wall), Calls: 1})
			}
		}
	}
	for _, offset := range along.before[1:] {
		all = append(all, window.Span{Mark: window.Mark{Kind: kindBreak}, Offset: offset, Calls: 1})
	}
	all = window.CoarsenSpans(all, timelineMarks)
	for _, s := range all[:min(len(all), 2*timelineMarks)] {
		marks = append(marks, render.TimelineMark{
			Kind: string(s.Kind), Name: s.Name, Start: s.Offset, Length: s.Wall, Calls: s.Calls, Chosen: selection.filters() && selection.names(s.Mark),
		})
	}
	return marks
}
