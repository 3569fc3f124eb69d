package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/screen"
)

// The screen that the text is made to fit, and how long its lists may get.
const (
	screenColumns = 100
	screenLines   = 42
	mostRows      = 10
	fewestRows    = 3
	// labelColumns is the margin that names what follows it.
	labelColumns = 9
)

// tooShortForRates is the wall time, in seconds, below which a run is all start-up.
const tooShortForRates = 0.5

// agentSettled is the wall time, in seconds, from which the agent's start is a small part of its cost.
const agentSettled = 5

// WriteText writes one screen: the report of a lone sandbox, or a table of several.
// No text from a guest reaches the terminal unescaped.
func (r *Report) WriteText(out io.Writer) error {
	if len(r.Sandboxes) != 1 {
		return writeLines(out, r.overview())
	}
	for rows := mostRows; ; rows-- {
		if lines := r.Sandboxes[0].page(rows); len(lines) <= screenLines || rows == fewestRows {
			return writeLines(out, lines)
		}
	}
}

// writeLines is the only way out for text, so it is where safety and width are enforced.
func writeLines(out io.Writer, lines []string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(screen.Clip(line, screenColumns) + "\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// page renders the sandbox with at most rows entries in each list.
func (s *Sandbox) page(rows int) []string {
	if s.Host != nil && s.CPU.HostSeconds == nil && s.Runs == 0 && s.Memory.Sandbox == nil {
		// Nothing is known of it but its life.
		return slices.Concat(s.heading(), []string{""}, labelled("Wall", seconds(s.WallSeconds), 1), s.hostSection(), []string{""}, s.unseenSection(rows))
	}
	return spaced([][]string{
		s.heading(),
		s.oomSection(rows),
		s.findingSection(rows),
		slices.Concat(s.timeSection(), s.costSection(rows)),
		s.hostSection(),
		s.callSection(rows),
		s.programSection(rows),
		s.functionSection(rows),
		s.blockedSection(rows),
		s.memorySection(),
		s.snapshotSection(rows),
		s.unseenSection(rows + 1),
		labelled("Agent", s.agentCost(), 2),
	})
}

func (s *Sandbox) heading() []string {
	title := "Sandbox " + screen.Clip(s.ID, 64)
	if place := join(", ", s.place(), when(s.CPUs > 0, count(s.CPUs, "CPU"))); place != "" {
		title += " (" + place + ")"
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, key+"="+s.Labels[key])
	}
	started := "Started " + s.Start.Format(time.DateTime) + " UTC" + when(s.ClockOffsetSeconds != 0, " (the guest's clock is off by "+seconds(math.Abs(s.ClockOffsetSeconds))+")")
	runs := when(s.Runs > 1, count(s.Runs, "run"))
	return []string{join("  ", title, strings.Join(labels, " ")), join("; ", started, runs, s.outcome())}
}

func (s *Sandbox) place() string {
	if s.Tier == "none" {
		return join(" on ", "not isolated", s.Provider)
	}
	return join(" on ", join(" ", when(s.Tier != "gvisor", s.Runtime), s.Tier), s.Provider)
}

// outcome says how the last run ended, if that is known.
func (s *Sandbox) outcome() string {
	if s.ExitCode == nil {
		return when(s.Delivery.Unfinished > 0, "no end was recorded")
	}
	command := programName(s.Program, "the command")
	if s.Runs > 1 {
		command = "the last, " + programName(s.Program, "unnamed") + ","
	}
	if s.ExitSignal != 0 {
		return fmt.Sprintf("%s was killed by %s (status %d)", command, signalName(s.ExitSignal), *s.ExitCode)
	}
	return fmt.Sprintf("%s exited with status %d", command, *s.ExitCode)
}

func (s *Sandbox) timeSection() []string {
	if s.WithoutAgent && s.CPU.TotalSeconds == 0 {
		// A profile of a heap is of a moment.
		return labelled("Wall", when(s.WallSeconds >= leastSeconds, seconds(s.WallSeconds)), 1)
	}
	wall := join(", ", seconds(s.WallSeconds), s.idleTime())
	if outside := join(" and ",
		when(s.PausedSeconds > 0, seconds(s.PausedSeconds)+" paused"),
		when(s.UnobservedSeconds > 0, seconds(s.UnobservedSeconds)+" unobserved"),
	); outside != "" {
		wall += "; besides " + outside
	}
	cpu := seconds(s.CPU.TotalSeconds)
	if s.WallSeconds >= tooShortForRates {
		// The total includes what was used while the agent could not look.
		cpu += ", or " + cores(s.CPU.TotalSeconds/(s.WallSeconds+s.UnobservedSeconds)) + " on average"
	}
	if s.Delivery.Branches > 1 {
		cpu += ", over " + count(s.Delivery.Branches, "branch") + " of restored snapshots"
	}
	return slices.Concat(labelled("Wall", wall, 1), labelled("Waiting", s.Waiting.text(s.WallSeconds), 1),
		labelled("CPU", join("; ", cpu, s.clockDoubt()), 2), labelled("I/O", s.transfers(), 1), s.trendLines())
}

func (s *Sandbox) idleTime() string {
	if s.IdleSeconds == 0 {
		// Missing windows do not say whether they were idle.
		return when(s.WallSeconds >= tooShortForRates && s.Delivery.Missing == 0 && !s.WithoutAgent, "never idle")
	}
	return fmt.Sprintf("idle for %s (%s)", seconds(s.IdleSeconds), share(s.IdleSeconds, s.WallSeconds))
}

func (s *Sandbox) transfers() string {
	flow := func(name, format string, f *Flow) string {
		switch {
		case f == nil:
			return ""
		case *f == Flow{}:
			return name + " unused"
		}
		return name + " " + fmt.Sprintf(format, size(f.InBytes), size(f.OutBytes))
	}
	storage := flow("disk", "%s read, %s written", s.Disk)
	if s.Disk == nil {
		storage = flow("files and pipes", "%s read, %s written", s.Calls)
	}
	return join("; ", storage, flow("network", "%s in, %s out", s.Network))
}

func (s *Sandbox) trendLines() []string {
	if len(s.Trend) == 0 || s.WallSeconds < tooShortForRates {
		return nil
	}
	var cpu, rss, sandbox []float64
	for _, step := range s.Trend {
		cpu, rss, sandbox = append(cpu, step.CPUCores), append(rss, float64(step.RSSBytes)), append(sandbox, float64(step.SandboxBytes))
	}
	var lines []string
	draw := func(values []float64, top float64, caption string) {
		// A line that moves by less than one of its eight heights says no more than the mean.
		if slices.Max(values)-slices.Min(values) > top/8 {
			lines = append(lines, screen.Sparkline(values, top)+"  "+caption)
		}
	}
	// A full column is at least one core, so that a quiet sandbox does not look busy.
	draw(cpu, max(slices.Max(cpu), 1), "CPU, up to "+cores(slices.Max(cpu)))
	if top := slices.Max(rss); top > 0 {
		draw(rss, top, "RSS, up to "+size(s.Memory.RSSPeakBytes))
	} else {
		draw(sandbox, slices.Max(sandbox), "sandbox, up to "+size(s.Memory.SandboxPeakBytes))
	}
	return margin("Trend", lines)
}

func (s *Sandbox) agentCost() string {
	if s.Host != nil && s.Runs == 0 || s.WithoutAgent {
		return ""
	}
	cpu := seconds(s.CPU.AgentSeconds) + " of CPU"
	if s.WallSeconds >= agentSettled {
		cpu += " (" + share(s.CPU.AgentSeconds, s.WallSeconds) + " of a core)"
	}
	memory := when(s.Agent.PeakAnonymousBytes > 0, "up to "+size(s.Agent.PeakAnonymousBytes)+" of memory"+when(s.Runs > 1, " a run"))
	buffers := when(s.Agent.PeakBuffersBytes > 0, "up to "+size(s.Agent.PeakBuffersBytes)+" in buffers and symbols")
	return join(", ", cpu, memory, buffers, when(s.Agent.Samples > 0, count(s.Agent.Samples, "stack sample")))
}
