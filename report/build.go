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
	streams, sandboxOf := map[string][]*window.Stream{}, map[string]string{}
	for _, stream := range window.Resolve(windows) {
		sandboxOf[stream.ID] = stream.Sandbox.ID
		streams[stream.Sandbox.ID] = append(streams[stream.Sandbox.ID], stream)
	}
	report := &Report{Sandboxes: make([]Sandbox, 0, len(streams))}
	for _, own := range streams {
		report.Sandboxes = append(report.Sandboxes, newHistory(own).sandbox(corrupt))
	}
	slices.SortFunc(report.Sandboxes, func(a, b Sandbox) int {
		return cmp.Or(cmp.Compare(b.CPU.TotalSeconds, a.CPU.TotalSeconds), cmp.Compare(a.ID, b.ID))
	})
	for _, b := range backlogs {
		// One whose windows are all gone goes with the first sandbox.
		if at := slices.IndexFunc(report.Sandboxes, func(s Sandbox) bool { return s.ID == sandboxOf[b.Stream] }); len(report.Sandboxes) > 0 {
			d := &report.Sandboxes[max(at, 0)].Delivery
			d.Waiting, d.Dropped = counted(d.Waiting, b.Export, b.Waiting()), counted(d.Dropped, b.Export, b.Dropped)
		}
	}
	return report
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

		Snapshots: h.snapshots(),
		Waiting:   h.waiting(),
		Notes:     h.notes(),
		Agent:     h.agent(),
		Delivery:  h.delivery(corrupt),
	}
	s.CPU, s.Programs = h.programs()
	s.Functions, s.CPU.WithoutFunction = h.functions()
	h.describeEnd(&s)
	h.describeActivities(&s)
	s.GrowingSites = h.growingSites()
	s.Findings = h.findings(&s)
	return s
}
