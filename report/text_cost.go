package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/platforms/price"
)

// costSection is a sandbox's cost in the main report.
func (s *Sandbox) costSection(rows int) []string {
	c := s.Cost
	if c == nil {
		return labelled("Cost", when(s.CostUnknown != "", "unknown, since "+s.CostUnknown), 2)
	}
	lines := slices.Concat(labelled("Cost", estimate(c.Total, 1, c.Card), 2), labelled(" ", causes(c.Lines, c.Total, c.Models), 1))
	return append(lines, briefAdvice(first(c.Advice, max(rows/4, 1)), c.Total)...)
}

// costOverview is the cost under a table of sandboxes.
func (r *Report) costOverview() []string {
	c := r.Cost
	if c == nil {
		return r.Sandboxes[0].costSection(0)
	}
	return slices.Concat(labelled("Cost", r.estimate(), 2), labelled(" ", causes(c.Lines, c.Total, c.Models), 1), briefAdvice(first(c.Advice, 1), c.Total))
}

func (r *Report) estimate() string {
	return estimate(r.Cost.Total, len(r.Sandboxes)-r.Cost.Unpriced, r.Cost.Cards...) + when(r.Cost.Unpriced > 0, "; without "+count(r.Cost.Unpriced, "sandbox")+" of unknown cost")
}

func estimate(total price.USD, runs int, cards ...*price.Card) string {
	var titles []string
	for _, card := range cards {
		titles = append(titles, card.Title())
	}
	return total.String() + perThousand(total, runs) + ", an estimate on " + strings.Join(titles, "; ")
}

func perThousand(amount price.USD, runs int) string {
	return when(amount > 0 && amount < price.Dollar.Times(float64(runs)/10), " ("+amount.Times(1000/float64(runs)).String()+" per 1,000 runs)")
}

// causes names as many of the largest lines as fit in a row beside the model calls.
func causes(lines []price.Line, total price.USD, m *Models) string {
	var models string
	if m != nil {
		models = "with " + m.Calls.String() + " of model calls it is " + share(m.SandboxShare, 1) + " of the whole"
	}
	all := sums{}
	for _, line := range lines {
		all.add(line.Name, line.USD)
	}
	var text string
	for _, line := range all.lines() {
		longer := join(", ", text, strings.Trim(line.Name, "[]")+" "+share(float64(line.USD), float64(total)))
		if len(join("; ", longer, models)) > screenColumns-labelColumns {
			break
		}
		text = longer
	}
	return join("; ", text, models)
}

func (m *Models) text() string {
	if m == nil {
		return ""
	}
	return fmt.Sprintf("model calls cost %s, so the sandbox is %s of the whole", m.Calls, share(m.SandboxShare, 1))
}

func briefAdvice(advice []Advice, total price.USD) []string {
	var lines []string
	for _, a := range advice {
		lines = append(lines, share(float64(a.Saves), float64(total))+": "+a.Summary+when(len(lines) == len(advice)-1, " (see --bill)"))
	}
	return margin("Save", lines)
}

// WriteBill writes a priced report's cost in full: of a lone sandbox by its code, and of several by sandbox and label.
func (r *Report) WriteBill(out io.Writer) error {
	if r.Cost == nil {
		return writeLines(out, []string{"No sandbox has a cost."})
	}
	for rows := mostRows; ; rows-- {
		sections := r.billOfMany(rows)
		if len(r.Sandboxes) == 1 {
			sections = r.Sandboxes[0].bill(rows)
		}
		if lines := spaced(sections); len(lines) <= screenLines || rows == fewestRows {
			return writeLines(out, lines)
		}
	}
}

func (s *Sandbox) bill(rows int) [][]string {
	c := s.Cost
	var charges []string
	for _, charge := range c.Charges {
		charges = append(charges, charge.Name+" "+charge.USD.String())
	}
	basis := join(", ", "CPU as the "+c.CPUBasis+" counted it", map[string]string{"sandbox": "the whole sandbox's memory", "rss": "RSS for memory"}[c.MemoryBasis],
		when(c.StandbySeconds > 0, seconds(c.StandbySeconds)+" on standby"), when(c.BucketError > 0, "up to "+c.BucketError.String()+" too low for bucket error"))
	sections := [][]string{slices.Concat(
		s.heading()[:1], labelled("Cost", estimate(c.Total, 1, c.Card), 2), labelled("Charges", string(c.Model)+": "+strings.Join(charges, ", "), 1),
		labelled("Size", sizeText(c.Size), 2), labelled("Basis", basis, 2), labelled("Left out", strings.Join(c.LeftOut, ", "), 2), labelled("Models", c.Models.text(), 1),
	), adviceSection(first(c.Advice, rows), c.Total), moneyTable("Line", c.Lines, c.Total, 1, len(c.Lines))}
	for _, by := range []struct {
		title string
		lines []price.Line
	}{{"phase", c.ByPhase}, {"tool", c.ByTool}, {"program", c.ByProgram}, {"function", c.ByFunction}} {
		// The other lines are above.
		own := slices.DeleteFunc(slices.Clone(by.lines), func(l price.Line) bool { return c.Line(l.Name) == l.USD && l.Name != price.LineWorkload })
		if slices.ContainsFunc(own, func(l price.Line) bool { return !strings.HasPrefix(l.Name, "[") }) {
			sections = append(sections, moneyTable("Workload by "+by.title, own, c.Total, 1, rows))
		}
	}
	return sections
}

func (r *Report) billOfMany(rows int) [][]string {
	c, runs := r.Cost, len(r.Sandboxes)-r.Cost.Unpriced
	sections := [][]string{
		slices.Concat(labelled("Cost", r.estimate(), 3), labelled("Models", c.Models.text(), 1)), adviceSection(first(c.Advice, rows), c.Total),
		moneyTable("Line", c.Lines, c.Total, runs, len(c.Lines)), moneyTable("Sandbox", c.BySandbox, c.Total, 0, rows),
	}
	for _, key := range first(slices.Sorted(maps.Keys(c.ByLabel)), fewestRows) {
		sections = append(sections, moneyTable("Label "+screen.Clip(key, nameColumns), c.ByLabel[key], c.Total, 0, rows))
	}
	return sections
}

func sizeText(s price.Size) string {
	return join(", ",
		when(s.VCPUs > 0, strconv.FormatFloat(s.VCPUs, 'f', -1, 64)+" vCPU ("+s.VCPUsFrom+")"),
		when(s.MemoryBytes > 0, size(s.MemoryBytes)+" of memory ("+s.MemoryFrom+")"),
		when(s.DiskBytes > 0, size(s.DiskBytes)+" of disk ("+s.DiskFrom+")"))
}

func adviceSection(advice []Advice, total price.USD) (lines []string) {
	for _, a := range advice {
		label, text := "Save "+share(float64(a.Saves), float64(total)), a.Saves.String()+". "+a.Message
		if len(label) >= labelColumns {
			label, text = "Save", strings.TrimPrefix(label, "Save ")+" "+text
		}
		lines = append(lines, labelled(label, text, 3)...)
	}
	return lines
}

// moneyTable sums the lines beyond most in its last row. With runs, it also gives amounts per thousand of them.
func moneyTable(title string, lines []price.Line, total price.USD, runs, most int) []string {
	const columns = 48
	if len(lines) > most {
		rest := price.Line{Name: "and " + strconv.Itoa(len(lines)-most+1) + " more"}
		for _, line := range lines[most-1:] {
			rest.USD += line.USD
		}
		lines = append(slices.Clone(lines[:most-1]), rest)
	}
	var rows [][]string
	for _, line := range lines {
		part := float64(line.USD) / float64(max(total, 1))
		thousand := when(runs > 0 && perThousand(total, runs) != "", line.USD.Times(1000/float64(max(runs, 1))).String())
		rows = append(rows, []string{screen.Clip(line.Name, columns), fmt.Sprintf("%12s", line.USD), when(thousand != "", fmt.Sprintf("%11s", thousand)), fmt.Sprintf("%6s", share(part, 1)), screen.Bar(part, 10)})
	}
	return screen.Table([]screen.Column{
		{Title: fmt.Sprintf("%-*s", columns, title)}, {Title: "Cost", Right: true}, {Title: "Per 1,000", Right: true}, {Title: "Share", Right: true}, {},
	}, rows)
}

// WriteWhatIf writes the table that Project made.
func (r *Report) WriteWhatIf(out io.Writer) error {
	w := r.WhatIf
	if w == nil {
		return writeLines(out, []string{"No time was recorded."})
	}
	var rows [][]string
	var notes []string
	for _, q := range w.Quotes {
		row := []string{q.Name, string(q.Model), "", "", "unknown", q.Date + when(q.SecondHand, ", second-hand")}
		if q.Total != nil {
			row[2], row[3], row[4] = q.Total.String(), q.Total.Times(1000/float64(len(r.Sandboxes))).String(), q.Month.String()
		}
		short := slices.DeleteFunc(slices.Clone(q.LeftOut), func(item string) bool { return strings.HasSuffix(item, "(the card has no rate)") })
		rows = append(rows, row)
		if note := join("; ", strings.Join(q.Assumed, "; "), when(len(short) > 0, "without "+strings.Join(short, ", "))); note+q.Unknown != "" {
			notes = append(notes, screen.Wrap(join("", q.Unknown, when(note != "", q.Name+": "+note)), screenColumns, 2)...)
		}
	}
	heading := []string{fmt.Sprintf("Estimates for the workload of %s on every card", count(len(r.Sandboxes), "sandbox"))}
	heading = append(heading, labelled("Size", sizeText(w.Size), 2)...)
	return writeLines(out, spaced([][]string{heading, screen.Table([]screen.Column{
		{Title: "Card", Most: nameColumns}, {Title: "Model"}, {Title: "As measured", Right: true}, {Title: "Per 1,000", Right: true},
		{Title: "A month", Right: true}, {Title: "Rates of"},
	}, rows), labelled("Assumed", strings.Join(w.Assumed, "; "), 3), notes}))
}
