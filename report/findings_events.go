package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

const (
	fewestInstalls    = 3
	shortestColdStart = 250 * time.Millisecond
)

func (s *Sandbox) oomFinding() []Finding {
	if len(s.OOMKills) == 0 {
		return nil
	}
	kill := s.OOMKills[len(s.OOMKills)-1]
	state := join(", ",
		when(kill.RSSBytes > 0, "holding "+size(kill.RSSBytes)),
		when(len(kill.Stack) > 0, "in "+placeOf(kill.Stack, "")),
		when(s.Memory.LimitBytes > 0, "under a limit of "+size(s.Memory.LimitBytes)))
	return []Finding{{
		Kind: FindingOOM, Summary: "out of memory",
		Message:  "Out of memory: " + join(", ", s.oomSummary(), state) + ". Raise the limit, or have it hold less at once.",
		Evidence: Evidence{Program: kill.Program, Bytes: kill.RSSBytes, Calls: s.OOMKillCount, LimitBytes: s.Memory.LimitBytes, Stack: kill.Stack},
	}}
}

func (s *Sandbox) installFindings() (found []Finding) {
	for _, a := range s.Installs {
		if a.Calls < fewestInstalls || a.Name == window.OtherMarks {
			continue
		}
		summary := fmt.Sprintf("%s ran %s", screen.Clip(a.Name, nameColumns), count(a.Calls, "time"))
		found = append(found, Finding{
			Kind: FindingInstallLoop, Tool: a.Name, Summary: summary,
			Message: fmt.Sprintf("Dependencies are installed again and again: %s, for %s and %s of CPU. Put them in the image, or install them once before a snapshot.",
				summary, seconds(a.WallSeconds), seconds(a.CPUSeconds)),
			Evidence: Evidence{Calls: a.Calls, Seconds: a.WallSeconds},
		})
	}
	return first(found, fewestRows)
}

// coldStartFinding compares the time before "ready" with the time after it, in the runs that have ended.
func (h *history) coldStartFinding() []Finding {
	var start, task time.Duration
	var runs int64
	for _, r := range h.runs {
		line := r.line()
		end := line[len(line)-1]
		for _, w := range line {
			at := slices.IndexFunc(w.Marks.Spans, func(span window.Span) bool { return span.Kind == window.KindReady })
			if at >= 0 && end.Exit != nil {
				ready := max(w.Totals.Wall-w.Wall, 0) + w.Marks.Spans[at].Offset
				start, task, runs = plus(start, ready), plus(task, max(end.Totals.Wall-ready, 0)), runs+1
				break
			}
		}
	}
	if start <= task || start < shortestColdStart {
		return nil
	}
	summary := "start-up took " + share(start.Seconds(), start.Seconds()+task.Seconds()) + " of the time"
	return []Finding{{
		Kind: FindingColdStart, Summary: summary,
		Message: fmt.Sprintf("Cold start outweighs the task: %s until ready, and %s after it%s. Snapshot the sandbox once it is ready, keep it warm, or load less at the start.",
			seconds(start.Seconds()), seconds(task.Seconds()), when(runs > 1, ", over "+count(runs, "run"))),
		Evidence: Evidence{Seconds: start.Seconds(), TaskSeconds: task.Seconds(), Calls: runs},
	}}
}

func (s *Sandbox) checkpointFinding() []Finding {
	c := s.Checkpoints
	if c == nil || c.Mode != "" {
		return nil
	}
	return []Finding{{
		Kind: FindingCheckpoints, Summary: "checkpoints were seen, and --checkpoints is not set",
		Message: "Checkpoints were seen (" + c.seen(s.Delivery.Branches) + "), and their mode is not set, so any CPU that they used stays in the flame graph. " +
			"Give the agent --checkpoints full or --checkpoints incremental.",
		Evidence: Evidence{Calls: c.Count, Seconds: c.CPUSeconds},
	}}
}
