package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

const (
	// worthSaying is the least share of CPU, samples or time whose absence gets a line.
	worthSaying = 0.01
	// leastSeconds keeps a large share of next to nothing from getting one.
	leastSeconds = 0.05
	// fewSamples is the count below which a function's share may be out by 10 points.
	fewSamples = 100
)

func matters(part, whole float64) bool { return part >= max(leastSeconds, worthSaying*whole) }

// Unseen says what was not seen and why, the gravest first. The wording is for people, and may change.
func (s *Sandbox) Unseen() []string { return append(s.unseen(), s.absentFigures()...) }

func (s *Sandbox) unseenSection(rows int) []string {
	gaps := s.Unseen()
	if len(gaps) == 0 {
		return nil
	}
	lines := []string{"Not seen, and why"}
	for i, gap := range gaps {
		if i == rows-1 && len(gaps) > rows {
			return append(lines, fmt.Sprintf("- and %d more, which --json lists", len(gaps)-i))
		}
		bullet := "- "
		for _, line := range screen.Wrap(gap, screenColumns-len(bullet), 3) {
			lines, bullet = append(lines, bullet+line), "  "
		}
	}
	return lines
}

// unseen describes what is missing from the record, and from the account of CPU.
func (s *Sandbox) unseen() []string {
	gaps := s.Delivery.losses(s.CPU.ByProgram[window.LostProgram])
	for _, note := range s.Notes {
		if note.concernsCPU() && s.noteMatters(note) {
			gaps = append(gaps, note.text())
		}
	}
	gaps = append(gaps, s.unexplainedCPU()...)
	if a := s.Agent; a.oftenTorn() {
		gaps = append(gaps, fmt.Sprintf("%s of stack samples moved while being read, because the workload is never paused",
			share(float64(a.TornSamples), float64(a.Samples))))
	}
	if samples := s.Agent.Samples; samples > 0 && samples < fewSamples && len(s.Functions) > 0 {
		gaps = append(gaps, "The functions' shares are rough, being from "+count(samples, "stack sample")+when(!s.WithoutAgent, "; --rate takes more"))
	} else if matters(s.Agent.ThrottledSeconds, s.WallSeconds) {
		gaps = append(gaps, "Fewer samples for "+seconds(s.Agent.ThrottledSeconds)+", to keep within --cpu-budget")
	}
	if matters(s.UnobservedSeconds, s.WallSeconds) {
		gaps = append(gaps, "The workload ran for "+seconds(s.UnobservedSeconds)+" while the agent could not")
	}
	return gaps
}

// absentFigures gives the other notes, most of which hold for every run in such a sandbox.
func (s *Sandbox) absentFigures() (lines []string) {
	if m := s.Marks; m != nil && *m != (Marks{}) {
		lines = append(lines, "Marks: "+join(", ",
			when(m.Refused > 0, count(m.Refused, "line")+" refused as malformed, unmatched or over a limit"),
			when(m.Folded > 0, count(m.Folded, "call")+" folded into "+window.OtherMarks+" for too many or too long names"),
			when(m.Dropped > 0, count(m.Dropped, "mark")+" dropped by senders that outran the agent"),
			when(m.Untraced > 0, count(m.Untraced, "call")+" sent as no span, being too many for a window")))
	}
	for _, note := range s.Notes {
		if !note.concernsCPU() && s.noteMatters(note) {
			lines = append(lines, note.text())
		}
	}
	return lines
}

func (n Note) concernsCPU() bool {
	return n.Topic == string(window.TopicStacks) || n.Topic == string(window.TopicProcesses)
}

// noteMatters reports whether a note explains something that a reader would miss.
func (s *Sandbox) noteMatters(note Note) bool {
	switch window.Topic(note.Topic) {
	case window.TopicOOM:
		return s.OOMKilled == nil
	case window.TopicHeap:
		// One brief run, or one window, says so although the others had readings.
		return len(note.Programs) > 0 || s.Memory.Heap == nil && s.WallSeconds >= tooShortForRates
	case window.TopicStacks:
		// The list may be cut, and a program folded into others: their CPU is then unknown.
		unknown := len(note.Programs) == 0 || len(note.Programs) == maxNamed
		var cpu float64
		for _, program := range note.Programs {
			used, known := s.CPU.ByProgram[program]
			cpu, unknown = cpu+used, unknown || !known
		}
		return unknown || cpu >= worthSaying*s.CPU.TotalSeconds
	default:
		return true
	}
}

func (a Agent) oftenTorn() bool {
	const leastTorn = 5
	return float64(a.TornSamples) >= max(leastTorn, worthSaying*float64(a.Samples))
}

// losses describes the damage to the record itself.
func (d Delivery) losses(lostCPU float64) (losses []string) {
	if d.Unfinished > 0 {
		losses = append(losses, "The end of "+count(d.Unfinished, "run")+": still going, or killed along with the agent")
	}
	if d.Missing > 0 {
		losses = append(losses, fmt.Sprintf("%s missing from the source: %s of wall time and %s of CPU are in the totals only",
			count(d.Missing, "window"), seconds(d.MissingSeconds), seconds(lostCPU)))
	}
	if d.Corrupt > 0 {
		losses = append(losses, corruption(d.Corrupt))
	}
	for _, export := range slices.Sorted(maps.Keys(d.Dropped)) {
		losses = append(losses, "The "+export+" export dropped "+count(d.Dropped[export], "window"))
	}
	for _, export := range slices.Sorted(maps.Keys(d.Waiting)) {
		losses = append(losses, "The "+export+" export has yet to send "+count(d.Waiting[export], "window")+"; an agent on the same --out goes on trying")
	}
	return losses
}

func corruption(records int) string {
	return count(records, "damaged record") + " in the source could not be read"
}

func (n Note) text() string {
	subject := strings.ReplaceAll(n.Topic, "_", " ")
	switch window.Topic(n.Topic) {
	case window.TopicPSS:
		subject = "PSS"
	case window.TopicOOM:
		subject = "OOM kills"
	case window.TopicDisk, window.TopicNetwork:
		subject += " bytes"
	default:
	}
	return capital(subject) + when(len(n.Programs) > 0, " of "+some(n.Programs)) + ": " + n.Reason
}

// unexplainedCPU describes the CPU under bracketed programs and frames, the most first.
func (s *Sandbox) unexplainedCPU() (lines []string) {
	type part struct {
		seconds float64
		why     string
	}
	var parts []part
	var brief float64
	var parents []string
	for _, p := range s.Programs {
		parent, isChildren := window.ParentOfUnseen(p.Name)
		switch {
		case !window.IsBracketed(p.Name) || p.Name == window.LostProgram:
		case isChildren:
			brief, parents = brief+p.CPUSeconds, append(parents, parent)
		case p.Name == window.OtherPrograms:
			parts = append(parts, part{p.CPUSeconds, "is in programs too many to keep apart"})
		default:
			parts = append(parts, part{p.CPUSeconds, "belongs to no known program: " + p.Name})
		}
	}
	parts = append(parts, part{brief, "is in processes that ended before they could be seen, started by " + some(parents)})
	for _, u := range s.CPU.WithoutFunction {
		if u.Frame != window.FrameTorn || !s.Agent.oftenTorn() {
			parts = append(parts, part{u.Seconds, u.why()})
		}
	}

	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.seconds, a.seconds) })
	for _, p := range parts {
		if matters(p.seconds, s.CPU.TotalSeconds) {
			lines = append(lines, share(p.seconds, s.CPU.TotalSeconds)+" of CPU "+p.why)
		}
	}
	return lines
}

func (u Unresolved) why() string {
	programs := some(u.Programs)
	switch u.Frame {
	case window.FrameNoStacks:
		return "has no stacks, being in brief or unreadable processes: " + programs
	case window.FrameNotSampled:
		return "fell outside any sample, as a process's first and last moments do: " + programs
	case window.FrameNative:
		return "ran in threads or moments in which a runtime had no frame of its own: " + programs
	case window.FrameKernel:
		return "ran in the kernel, called from code that was not seen: " + programs
	case window.FrameTorn:
		return "is in stacks that moved while being read: " + programs
	case window.FrameTruncated:
		return "is in stacks that were cut to keep within a size: " + programs
	default:
		return "is under " + u.Frame + ": " + programs
	}
}
