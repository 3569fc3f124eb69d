package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Build combines windows, given in any order and with any repeats. Corrupt is
// the number of records in their source that could not be read.
func Build(windows []*window.Window, corrupt int, backlogs ...window.Backlog) *Report {
	return ofStreams(window.Resolve(windows), corrupt, backlogs...)
}

func ofStreams(all []*window.Stream, corrupt int, backlogs ...window.Backlog) *Report {
	streams, sandboxOf, byID := map[string][]*window.Stream{}, map[string]string{}, map[string]*window.Stream{}
	for _, stream := range all {
		sandboxOf[stream.ID], byID[stream.ID] = stream.Sandbox.ID, stream
		streams[stream.Sandbox.ID] = append(streams[stream.Sandbox.ID], stream)
	}
	report := &Report{Sandboxes: make([]Sandbox, 0, len(streams))}
	for _, own := range streams {
		guests, hosts := window.Sides(own)
		h := newHistory(guests)
		s := h.sandbox(corrupt)
		if len(hosts) > 0 {
			h.join(&s, hosts)
		}
		report.Sandboxes = append(report.Sandboxes, s)
	}
	report.Sort()
	for _, b := range backlogs {
		// One whose windows are all gone goes with the first sandbox.
		if at := slices.IndexFunc(report.Sandboxes, func(s Sandbox) bool { return s.ID == sandboxOf[b.Stream] }); len(report.Sandboxes) > 0 {
			d := &report.Sandboxes[max(at, 0)].Delivery
			waiting := sendable(b, byID[b.Stream])
			d.Waiting, d.Dropped = counted(d.Waiting, b.Export, waiting), counted(d.Dropped, b.Export, b.Dropped+b.Waiting()-waiting)
		}
	}
	return report
}

// Sort puts the sandbox that used most CPU first.
func (r *Report) Sort() {
	slices.SortFunc(r.Sandboxes, func(a, b Sandbox) int {
		return cmp.Or(cmp.Compare(b.CPU.TotalSeconds, a.CPU.TotalSeconds), cmp.Compare(a.ID, b.ID))
	})
}

// sendable counts the waiting windows that are still there as originals. An agent that still runs has some in memory too, and is taken at its word.
func sendable(b window.Backlog, stream *window.Stream) (count uint64) {
	if b.Stream == "" || stream != nil && stream.Unfinished > 0 {
		return b.Waiting()
	} else if stream == nil {
		return 0
	}
	for _, w := range stream.Windows {
		if w.Merged == 0 && w.Seq >= b.Next && w.Seq < b.End {
			count++
		}
	}
	return min(count, b.Waiting())
}

func (h *history) sandbox(corrupt int) Sandbox {
	latest := h.latest(func(*window.Window) bool { return true })
	course := h.course()
	s := Sandbox{
		ID:       latest.Sandbox.ID,
		Tier:     latest.Sandbox.Tier,
		Runtime:  latest.Sandbox.Runtime,
		Provider: latest.Sandbox.Provider,
		Labels:   maps.Clone(latest.Sandbox.Labels),
		CPUs:     latest.Sandbox.CPUs,
		Start:    h.start().Time().UTC(),
		End:      latest.end().Time().UTC(),
		Runs:     len(h.runs),

		WallSeconds:       plus(course.wall, h.evictedWall()).Seconds(),
		IdleSeconds:       course.idle.Seconds(),
		PausedSeconds:     h.timeBefore(func(w *window.Window) time.Duration { return w.Paused }).Seconds(),
		UnobservedSeconds: h.timeBefore(func(w *window.Window) time.Duration { return w.Unobserved }).Seconds(),
		Trend:             course.trend,

		Memory:     h.memory(course),
		Disk:       h.addedFlow(func(w *window.Window) *window.Flow { return w.Transfers.Disk }),
		Calls:      h.addedFlow(func(w *window.Window) *window.Flow { return w.Transfers.Calls }),
		Network:    h.networkFlow(),
		Histograms: h.histograms(course),

		ClockOffsetSeconds: latest.Arrival.Skew.Seconds(),

		Snapshots: h.snapshots(),
		Waiting:   h.waiting(),
		Notes:     h.notes(),
		Agent:     h.agent(),
		Delivery:  h.delivery(corrupt),
	}
	s.WithoutAgent = len(h.ledgers) == 0 && !slices.ContainsFunc(h.runs, func(r run) bool { return r.Windows[0].Foreign == "" })
	s.CPU, s.Programs = h.programs()
	s.Functions, s.CPU.WithoutFunction = h.functions()
	s.Blocked = h.blocked()
	h.describeEnd(&s)
	h.describeActivities(&s)
	s.GrowingSites = h.growingSites()
	s.Findings = h.findings(&s)
	return s
}
