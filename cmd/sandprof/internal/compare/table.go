package compare

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

const (
	absent = "-"
	// textColumns is the width at which notes are wrapped.
	textColumns = 110
)

// column is one way of reading a figure.
type column struct {
	title  string
	metric Metric
	cell   func(Metric, *Figure) string
}

func median(m Metric, f *Figure) string { return m.format(f.P50) }
func p99(m Metric, f *Figure) string    { return m.format(f.P99) }

func withSpread(m Metric, f *Figure) string {
	if f.StdDev == nil {
		return median(m, f)
	}
	return fmt.Sprintf("%s ±%.0f%%", median(m, f), 100**f.StdDev/f.P50)
}

func slowdown(_ Metric, f *Figure) string {
	if f.Slowdown == 0 {
		return absent
	}
	return f.slowdown()
}

// Table returns the result as text.
func (r *Result) Table() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Command  %s\nMachine  %s\n\n", r.commandLine(), r.Machine)
	r.writeTable(&text, true, []column{
		{"Run time", RunTime, withSpread}, {"Slowdown", RunTime, slowdown},
		{"CPU time", CPU, withSpread}, {"Slowdown", CPU, slowdown},
		{"File I/O", FileIO, withSpread}, {"Slowdown", FileIO, slowdown},
	})
	if r.AnyRan() {
		r.writeTable(&text, false, []column{
			{"Start p50", ColdStart, withSpread}, {"Start p99", ColdStart, p99}, {"Memory", Memory, withSpread},
			{"Checkpoint", Checkpoint, withSpread}, {"Restore", Restore, withSpread}, {"Image", Image, median},
		})
		fmt.Fprintln(&text, "Figures are medians, ± the standard deviation. Memory is what an idle instance takes from the host.")
		if !slices.ContainsFunc(r.Tiers, func(row *Row) bool { return row.Status == Ran && row.Figures[RunTime].Slowdown != 0 }) {
			fmt.Fprintln(&text, "There are no slowdowns, since the command did not run in the tier none.")
		}
		captions := []string{r.samples(RunTime, "run"), r.startCaption(), r.checkpointCaption()}
		fmt.Fprintf(&text, "%s.\n\n", strings.Join(slices.DeleteFunc(captions, func(s string) bool { return s == "" }), ". "))
	}
	r.writeRemarks(&text)
	return text.String()
}

// writeTable has a row for every tier if it shows the status, and else for those that ran.
func (r *Result) writeTable(text *strings.Builder, status bool, columns []column) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	writeRow := func(tier, state string, cell func(column) string) {
		if fmt.Fprint(table, tier); status {
			fmt.Fprint(table, "\t", state)
		}
		for _, c := range columns {
			fmt.Fprint(table, "\t", cell(c))
		}
		fmt.Fprintln(table)
	}
	writeRow("Tier", "Status", func(c column) string { return c.title })
	for _, row := range r.Tiers {
		if !status && row.Status != Ran {
			continue
		}
		writeRow(row.label(), string(row.Status), func(c column) string {
			if f := row.Figures[c.metric]; f != nil {
				return c.cell(c.metric, f)
			}
			return absent
		})
	}
	_ = table.Flush() // A Builder takes everything.
	text.WriteString("\n")
}

func (r *Result) writeRemarks(text *strings.Builder) {
	width := 0
	for _, row := range r.Tiers {
		width = max(width, len(row.Name))
	}
	for _, row := range r.Tiers {
		var lines []string
		for _, remark := range append([]string{row.Version}, row.remarks()...) {
			for i, line := range wrap(remark, textColumns-width-4) {
				lines = append(lines, strings.Repeat("  ", min(i, 1))+line)
			}
		}
		for _, line := range row.Output {
			lines = append(lines, "| "+line)
		}
		name := row.Name
		for _, line := range lines {
			fmt.Fprintf(text, "%-*s  %s\n", width, name, line)
			name = ""
		}
	}
}
