package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

func (c *Checkpoints) seen(branches int) string {
	return join(", ", when(c.Count > 0 || branches == 1 && c.Restores == 0, count(c.Count, "checkpoint")),
		when(c.Restores > 0, count(c.Restores, "restore")), when(branches > 1, count(branches, "branch")))
}

func (s *Sandbox) snapshotSection(rows int) (lines []string) {
	c := s.Checkpoints
	if c == nil {
		return nil
	}
	if c.Count+c.Restores > 0 {
		cost := when(c.CPUSeconds > 0, fmt.Sprintf("; %s of CPU (%s)", seconds(c.CPUSeconds), share(c.CPUSeconds, s.CPU.TotalSeconds))+
			when(c.Mode == window.CheckpointsFull, ", which is infrastructure and not in the flame graph"))
		lines = labelled("Saved", c.seen(1)+when(c.Mode != "", " ("+c.Mode+")")+cost, 2)
	}
	if len(s.BranchTree) == 0 {
		return lines
	}
	const deepest = 8
	var table [][]string
	shown, depths := first(s.BranchTree, 3*rows), map[string]int{}
	for _, segment := range shown {
		name, depth := segment.Name, depths[segment.Parent]
		depths[name] = depth + 1
		if depth > 0 {
			name = strings.Repeat("  ", min(depth, deepest)-1) + "└ " + name
		}
		held := segment.SandboxGiBHours
		if held == 0 {
			held = segment.RSSGiBHours
		}
		table = append(table, []string{
			name, seconds(segment.WallSeconds), seconds(segment.CPUSeconds), when(depth > 0, seconds(segment.TotalCPUSeconds)),
			when(segment.RSSPeakBytes > 0, size(segment.RSSPeakBytes)), when(held > 0, gibHours(held)), segment.ending(),
		})
	}
	lines = append(lines, screen.Table([]screen.Column{
		{Title: "Branches", Least: 12},
		{Title: "Wall", Right: true},
		{Title: "CPU", Right: true},
		{Title: "With its past", Right: true},
		{Title: "Peak RSS", Right: true},
		{Title: "Memory held", Right: true},
		{Title: "End"},
	}, table)...)
	if more := len(s.BranchTree) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which --json lists", more))
	}
	return lines
}

func (s Segment) ending() string {
	switch {
	case s.Branches > 1:
		return "shared by " + strconv.Itoa(s.Branches)
	case s.ExitCode != nil:
		return "status " + strconv.Itoa(*s.ExitCode)
	case s.Finished:
		return "ended"
	}
	return "abandoned or running"
}
