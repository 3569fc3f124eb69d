package report

import (
	"fmt"
	"strconv"

	"github.com/sandprof/sandprof/internal/guestclock"
	"github.com/sandprof/sandprof/internal/screen"
)

const (
	overviewRows = 30
	// Ids that differ only late, as the names of pods do, take the room of the last column.
	idColumns, longIDColumns = 32, 46
)

// overview gives each of several sandboxes a line.
func (r *Report) overview() []string {
	if len(r.Sandboxes) == 0 {
		return []string{"Nothing was recorded."}
	}
	var cpu, wall, idle, agent, overhead float64
	var killed, incomplete int
	var doubts guestclock.Doubts
	for i := range r.Sandboxes {
		s := &r.Sandboxes[i]
		cpu, wall, idle, agent = cpu+s.CPU.TotalSeconds, wall+s.WallSeconds, idle+s.IdleSeconds, agent+s.CPU.AgentSeconds
		doubts = doubts.Plus(s.clockDoubts())
		if s.Overhead != nil {
			overhead += s.Overhead.CPUSeconds
		}
		if s.OOMKillCount > 0 {
			killed++
		}
		if s.Delivery.Missing > 0 || s.Delivery.Unfinished > 0 {
			incomplete++
		}
	}

	lines := []string{
		fmt.Sprintf("%s used %s of CPU in %s of wall time", count(len(r.Sandboxes), "sandbox"), seconds(cpu), seconds(wall)) +
			when(wall > 0, ", "+share(idle, wall)+" of it idle"),
	}
	caveats := capital(join("; ", when(killed > 0, fmt.Sprintf("%d ran out of memory", killed)),
		when(incomplete > 0, fmt.Sprintf("%d unfinished or with windows missing", incomplete)),
		"the agents used "+seconds(agent)+" of CPU"+when(overhead > 0, ", and the sandboxes' machinery "+seconds(overhead))))
	lines = append(append(lines, screen.Wrap(caveats, screenColumns, 2)...), "")
	lines = append(lines, overviewTable(first(r.Sandboxes, overviewRows))...)
	if more := len(r.Sandboxes) - overviewRows; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more that used less CPU, which --json lists", more))
	}
	if warning := doubts.Warning(); warning != "" {
		lines = append(lines, "* "+warning+", as it does on a busy host.")
	}
	lines = append(lines, "")
	if cost := r.costOverview(); len(cost) > 0 {
		lines = append(append(lines, cost...), "")
	}
	if r.Fleet != nil {
		lines = append(append(lines, fleetSections(r.Fleet, fewOutliers)...), "")
	}
	if corrupt := r.Sandboxes[0].Delivery.Corrupt; corrupt > 0 {
		lines = append(lines, corruption(corrupt)+".")
	}
	return append(lines, "For one sandbox's report, add --sandbox and the start of its id.")
}

func overviewTable(sandboxes []Sandbox) []string {
	columns := []screen.Column{
		{Title: "Id", Most: idColumns},
		{Title: "CPU", Right: true},
		{Title: "Wall", Right: true},
		{Title: "Idle", Right: true},
		{Title: "Peak RSS", Right: true},
		{Title: "Peak sandbox", Right: true},
		{Title: "Exit"},
		{Title: "Mostly"},
	}
	var rows [][]string
	distinct := map[string]bool{}
	for i := range sandboxes {
		rows = append(rows, sandboxes[i].overviewRow())
		distinct[screen.Clip(sandboxes[i].ID, idColumns)] = true
	}
	if len(distinct) < len(rows) {
		columns[0].Most, columns = longIDColumns, columns[:len(columns)-1]
	}
	return screen.Table(columns, rows)
}

func (s *Sandbox) overviewRow() []string {
	var exit, mostly string
	switch {
	case s.OOMKillCount > 0:
		exit = "OOM"
	case s.ExitCode != nil:
		exit = strconv.Itoa(*s.ExitCode)
	case s.Delivery.Unfinished > 0:
		exit = "none"
	}
	if s.CPU.TotalSeconds > 0 {
		mostly = s.Programs[0].Name
	}
	m := s.Memory
	return []string{
		s.ID, when(s.clockDoubt() != "", "*") + seconds(s.CPU.TotalSeconds), seconds(s.WallSeconds), share(s.IdleSeconds, s.WallSeconds),
		when(m.RSS != nil, size(m.RSSPeakBytes)), when(m.Sandbox != nil, size(m.SandboxPeakBytes)), exit, mostly,
	}
}
