package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/screen"
)

func (s *Sandbox) memorySection() []string {
	m := s.Memory
	var table [][]string
	for _, figure := range []struct {
		name  string
		gauge *Gauge
	}{{"RSS, summed over processes", m.RSS}, {"PSS, shared pages divided", m.PSS}, {"Heap held", m.Heap}, {"Heap in use", m.Live}, {"Whole sandbox", m.Sandbox}} {
		if g := figure.gauge; g != nil {
			table = append(table, []string{figure.name, size(g.PeakBytes), when(g.MeanBytes > 0, size(g.MeanBytes)), g.PeakProgram, sourcePath(g.Source)})
		}
	}
	if len(table) == 0 {
		return nil
	}
	lines := screen.Table([]screen.Column{
		{Title: "Memory", Least: nameColumns - 1},
		{Title: "Peak", Least: 8, Right: true},
		{Title: "Mean", Right: true},
		{Title: "Peak from", Most: 20},
		{Title: "Source"},
	}, table)
	for _, remark := range []string{m.sandboxParts(), m.sharing(), m.heapAtEnd()} {
		if remark != "" {
			lines = append(lines, "  "+remark)
		}
	}
	return lines
}

// sourcePath spells out a source that is a file in /proc.
func sourcePath(source string) string {
	switch source {
	case "stat", "statm", "status", "smaps", "smaps_rollup":
		return "/proc/PID/" + source
	case "meminfo":
		return "/proc/" + source
	}
	return source
}

func (m Memory) sandboxParts() string {
	part := func(name string, g *Gauge) string {
		if g == nil || g.PeakBytes == 0 {
			return ""
		}
		return name + " " + size(g.PeakBytes)
	}
	parts := join(", ", part("working set", m.WorkingSet), part("page cache", m.Cache), part("tmpfs", m.Tmpfs))
	limit := when(m.LimitBytes > 0, "limit "+size(m.LimitBytes))
	if parts == "" {
		return when(limit != "", "Sandbox "+limit)
	}
	return join("; ", "Sandbox peaks: "+parts, limit)
}

// heapAtEnd is empty when all that was left was something like a shell.
func (m Memory) heapAtEnd() string {
	if m.HeapHeldBytes < 1<<20 {
		return ""
	}
	text := "Last reading: heap " + size(m.HeapHeldBytes)
	text += when(m.HeapLiveBytes > 0, " ("+size(m.HeapLiveBytes)+" in use)")
	if c := m.Classes; c != nil {
		text = join(", ", text,
			when(c.FileBytes > 0, "mapped files "+size(c.FileBytes)),
			when(c.SharedBytes >= mebibyte, "shared "+size(c.SharedBytes)),
			when(c.StackBytes >= mebibyte, "stacks "+size(c.StackBytes)))
	}
	return text
}

// sharing explains an RSS that is far above the memory really in use.
func (m Memory) sharing() string {
	const noticeable = 32 << 20
	name, actual := "PSS", m.PSSPeakBytes
	if actual == 0 || m.SandboxPeakBytes > 0 && m.SandboxPeakBytes < actual {
		name, actual = "sandbox memory", m.SandboxPeakBytes
	}
	if excess := m.RSSPeakBytes - actual; actual == 0 || excess < max(actual/2, noticeable) {
		return ""
	}
	return fmt.Sprintf("RSS is %.1f times %s: shared pages count in each process that maps them.", float64(m.RSSPeakBytes)/float64(actual), name)
}

func (s *Sandbox) oomSection(rows int) []string {
	if len(s.OOMKills) == 0 {
		return nil
	}
	kill := s.OOMKills[len(s.OOMKills)-1]
	lines := []string{"OUT OF MEMORY: " + s.oomSummary() + " at " + kill.At.Format(time.TimeOnly) + " UTC"}
	victim := when(kill.RSSBytes > 0, "its RSS "+size(kill.RSSBytes)+when(kill.AgeSeconds > 0, " after "+seconds(kill.AgeSeconds)))
	sandbox := when(kill.SandboxBytes > 0, "sandbox "+size(kill.SandboxBytes)+when(s.Memory.LimitBytes > 0, " of "+size(s.Memory.LimitBytes)))
	if readings := join(", ", victim, sandbox); readings != "" {
		lines = append(lines, "  Last readings: "+readings)
	}

	short := s.shortPaths()
	stack := slices.DeleteFunc(slices.Clone(kill.Stack), func(f Frame) bool { return f == Frame{Function: kill.Program} })
	verb := "in"
	for _, frame := range slices.Backward(last(stack, rows)) {
		where := screen.ClipStart(position(short[frame.File], frame.Line), placeColumns)
		lines = append(lines, fmt.Sprintf("  %-4s %s%s", verb, screen.Clip(frame.Function, nameColumns), when(where != "", " ("+where+")")))
		verb = "from"
	}
	if len(stack) > rows {
		lines[len(lines)-1] += ", and " + count(len(stack)-rows, "caller")
	}
	return lines
}

func (s *Sandbox) oomSummary() string {
	victim := programName(s.OOMKills[len(s.OOMKills)-1].Program, "")
	if s.OOMKillCount > 1 {
		return "the kernel killed " + count(s.OOMKillCount, "process") + ", the last" + when(victim != "", " "+victim)
	}
	return "the kernel killed " + cmp.Or(victim, "a process")
}
