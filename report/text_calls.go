package report

import (
	"slices"
	"strconv"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

// findingSection leaves an out-of-memory kill to its own section.
func (s *Sandbox) findingSection(rows int) (lines []string) {
	findings := slices.DeleteFunc(slices.Clone(s.Findings), func(f Finding) bool { return f.Kind == FindingOOM })
	for _, f := range first(findings, rows+2) {
		bullet := "! "
		for _, line := range screen.Wrap(f.Message, screenColumns-len(bullet), 4) {
			lines, bullet = append(lines, bullet+line), "  "
		}
	}
	if more := len(findings) - rows - 2; more > 0 {
		lines = append(lines, "! and "+count(more, "other finding")+", which --json lists")
	}
	return lines
}

func (s *Sandbox) findingSummaries() (summaries []string) {
	for _, f := range s.Findings {
		summaries = append(summaries, f.Summary)
	}
	return summaries
}

func (s *Sandbox) callSection(rows int) []string {
	title := "Tools"
	if len(s.Tools) > 0 && s.Tools[0].Kind == "step" {
		title = "Steps"
	}
	var table [][]string
	var shared, nested float64
	var sharedBytes int64
	for _, list := range [][]Activity{first(s.Tools, rows), first(s.Phases, (rows+1)/2), first(s.Waits, rows/3)} {
		for _, a := range list {
			table = append(table, s.callRow(a))
			shared, nested = shared+a.SharedCPUSeconds, nested+a.NestedCPUSeconds
			sharedBytes = plus(sharedBytes, a.SharedRetainedBytes)
		}
	}
	if len(table) == 0 {
		return nil
	}
	if len(s.Phases)+len(s.Waits) > 0 {
		title += ", phases and waits"
	}
	lines := screen.Table(append(cpuColumns(title, "CPU"),
		screen.Column{Title: "Calls", Right: true},
		screen.Column{Title: "Wall", Right: true},
		screen.Column{Title: "Slowest", Right: true},
		screen.Column{Title: "Peak RSS", Right: true},
		screen.Column{Title: "Retained", Right: true},
	), table)
	if remarks := join("; ",
		when(len(s.Tools) > rows, "--json lists "+strconv.Itoa(len(s.Tools)-rows)+" more"),
		when(matters(shared, s.CPU.TotalSeconds), seconds(shared)+" of CPU is shared equally among calls that overlapped in one process"),
		when(sharedBytes >= mebibyte, size(sharedBytes)+" of what is retained is shared equally among calls that could not be told apart"),
		when(matters(nested, s.CPU.TotalSeconds), seconds(nested)+" of CPU counts in a call and in those around it"),
	); remarks != "" {
		for _, line := range screen.Wrap(capital(remarks)+".", screenColumns-2, 2) {
			lines = append(lines, "  "+line)
		}
	}
	return lines
}

func (s *Sandbox) callRow(a Activity) []string {
	name, slowest, retained := a.Name, "", ""
	if a.Kind == "phase" || a.Kind == "wait" {
		name = a.Kind + ": " + name
	}
	if h := a.Histograms.WallSeconds; h != nil && a.Calls > 1 {
		slowest = seconds(h.Highest)
	}
	// Less than this is the noise of any interpreter.
	if a.RetainedBytes != nil && *a.RetainedBytes >= mebibyte/2 {
		retained = size(*a.RetainedBytes)
	}
	return []string{
		name, seconds(a.CPUSeconds), share(a.CPUSeconds, s.CPU.TotalSeconds), units.Count(a.Calls),
		seconds(a.WallSeconds), slowest, when(a.PeakRSSBytes > 0, size(a.PeakRSSBytes)), retained,
	}
}

func (w *Waiting) text(wallSeconds float64) string {
	if w == nil || wallSeconds < tooShortForRates || !matters(w.WaitingSeconds, wallSeconds) {
		return ""
	}
	text := units.Percent(w.WaitingShare) + " of the time, and executing for " + units.Percent(1-w.WaitingShare)
	switch {
	case w.SandboxGiBHours != nil:
		return text + "; the sandbox held " + gibHours(*w.SandboxGiBHours) + " while waiting"
	case w.RSSGiBHours != nil:
		return text + "; RSS came to " + gibHours(*w.RSSGiBHours) + " while waiting"
	}
	return text
}

// gibHours turns to seconds for what would be all zeros.
func gibHours(held float64) string {
	unit := " GiB-hours"
	if held < 0.01 {
		held, unit = held*3600, " GiB-seconds"
	}
	digits := 2
	if held >= 10 {
		digits = 0
	}
	return strconv.FormatFloat(held, 'f', digits, 64) + unit
}
