package report

import (
	"io"
	"slices"

	"github.com/sandprof/sandprof/internal/screen"
)

// WriteShort writes at most eight lines for each sandbox, for a terminal when a run ends.
func (r *Report) WriteShort(out io.Writer) error {
	var lines []string
	for i := range r.Sandboxes {
		lines = append(lines, r.Sandboxes[i].short()...)
	}
	return writeLines(out, lines)
}

func (s *Sandbox) short() []string {
	var programs, functions []string
	for _, p := range s.Programs {
		if p.CPUSeconds > 0 && p.CPUSeconds >= worthSaying*s.CPU.TotalSeconds {
			programs = append(programs, screen.Clip(p.Name, nameColumns)+" "+share(p.CPUSeconds, s.CPU.TotalSeconds))
		}
	}
	paths := s.shortPaths()
	for _, f := range s.hotFunctions(fewestRows) {
		where := screen.ClipStart(position(paths[f.File], f.Line), nameColumns)
		functions = append(functions, join(" ", functionName("", f.Name), share(f.SelfSeconds, s.CPU.TotalSeconds), when(where != "", "("+where+")")))
	}
	var oom, unseen string
	if len(s.OOMKills) > 0 {
		oom = "out of memory: " + s.oomSummary()
	}
	if gaps := s.unseen(); len(gaps) > 0 {
		more := when(len(gaps) > 1, " (and "+count(len(gaps)-1, "other")+")")
		unseen = screen.Clip(gaps[0], screenColumns-labelColumns-len(more)) + more
	}
	return slices.Concat(
		[]string{"sandprof: " + join("; ", s.outcome(), "sandbox "+s.ID)},
		labelled("Killed", oom, 1),
		labelled("Found", when(oom == "", asManyAsFit(s.findingSummaries())), 1),
		labelled("Time", join(", ", seconds(s.WallSeconds)+" wall", seconds(s.CPU.TotalSeconds)+" CPU", s.idleTime()), 1),
		labelled("Programs", asManyAsFit(programs), 1),
		labelled("Hottest", asManyAsFit(functions), 1),
		labelled("Memory", s.Memory.peaks(), 1),
		labelled("Not seen", unseen, 1),
		labelled("Agent", s.agentCost(), 1),
	)
}

func (m Memory) peaks() string {
	var rss string
	if m.RSS != nil {
		rss = "RSS " + size(m.RSSPeakBytes) + when(m.RSS.PeakProgram != "", " ("+programName(m.RSS.PeakProgram, "")+")")
	}
	var heap string
	if m.Heap != nil {
		heap = "heap " + size(m.Heap.PeakBytes)
	}
	sandbox := when(m.Sandbox != nil, "sandbox "+size(m.SandboxPeakBytes)+when(m.LimitBytes > 0, " of "+size(m.LimitBytes)))
	peaks := join(", ", rss, when(m.PSS != nil, "PSS "+size(m.PSSPeakBytes)), heap, sandbox)
	return when(peaks != "", "peak "+peaks)
}

func asManyAsFit(items []string) (line string) {
	for _, item := range items {
		longer := join(", ", line, item)
		if screen.Width(longer) > screenColumns-labelColumns {
			break
		}
		line = longer
	}
	return line
}
