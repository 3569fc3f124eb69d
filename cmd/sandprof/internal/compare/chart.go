package compare

import (
	"bytes"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/screen"
)

// The chart's measures, in pixels. Its panels stand in two columns.
const (
	chartWidth, margin, gutter = 1040, 28, 16
	panelWidth                 = (chartWidth - 2*margin - gutter) / 2
	padding, panelHead         = 16, 58
	labelWidth, valueWidth     = 116, 136
	barRoom                    = panelWidth - 2*padding - labelWidth - valueWidth
	rowHeight, barHeight       = 26, 14
	remarkHeight               = 17
)

const chartStyle = `
svg { --paper: #fff; --raised: #f5f6f8; --ink: #1b1f27; --muted: #5d6675; font: 12.5px system-ui, sans-serif }
@media (prefers-color-scheme: dark) { svg { --paper: #14171c; --raised: #1e232b; --ink: #f1f3f7; --muted: #9aa4b2 } }
text { fill: var(--ink) }
.paper { fill: var(--paper) } .panel { fill: var(--raised) } .stripe { stroke: var(--raised); stroke-width: 2 }
.heading { font-size: 19px; font-weight: 650 } .title { font-size: 14px; font-weight: 650 } .strong { font-weight: 650 }
.muted { fill: var(--muted) } .small { font-size: 11.5px }
.range { stroke: var(--ink); stroke-width: 1.2; fill: none; opacity: .7 }
`

var tierColours = []string{"#8b95a5", "#3d8bd9", "#7a6be0", "#e08a2e", "#2fa584", "#d65f8d", "#a3a02f", "#c2574a"}

// panel has, for each tier, a bar for each of its metrics.
type panel struct {
	title, caption string
	metrics        []Metric
}

type chart struct {
	bytes.Buffer
	rows []*Row
}

// Chart returns the result as an SVG image that needs no other file.
func (r *Result) Chart() []byte {
	c := &chart{rows: r.Tiers}
	c.text(margin, 42, "heading", screen.Clip(r.commandLine(), 84))
	c.text(margin, 63, "muted", screen.Clip(r.Machine.String(), 80)+". Bars are medians, and whiskers span all samples.")
	runs := r.samples(RunTime, "run")
	panels := []panel{
		{"Run time", joinClauses("the command, in a started instance", runs), []Metric{RunTime}},
		{"Cold start", r.startCaption(), []Metric{ColdStart}},
		{"CPU time", joinClauses("on the host, with the sandbox's own", runs), []Metric{CPU}},
		{"Memory overhead", "what an idle instance takes from the host", []Metric{Memory}},
		{"File I/O", "100 small files and one of 8 MiB, written, read and deleted", []Metric{FileIO}},
		{"Checkpoint / restore", r.checkpointCaption(), []Metric{Checkpoint, Restore}},
	}
	y, height := 82, panelHead+rowHeight*len(r.Tiers)+padding/2
	for pair := range slices.Chunk(panels, 2) {
		for i, p := range pair {
			fmt.Fprintf(c, `<g transform="translate(%d %d)"><rect class="panel" width="%d" height="%d" rx="8"/>`+"\n", margin+i*(panelWidth+gutter), y, panelWidth, height)
			c.panel(p)
			c.WriteString("</g>\n")
		}
		y += height + gutter
	}
	y = c.remarks(y+padding/2) + padding/2
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" height="%[2]d" role="img">
<title>%[3]s under each isolation tier</title>
<style>%[4]s</style>
<pattern id="emulated" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><path class="stripe" d="M3 0v6" opacity=".55"/></pattern>
<rect class="paper" width="100%%" height="100%%"/>
%[5]s</svg>
`, chartWidth, y, html.EscapeString(screen.Clip(r.commandLine(), 200)), chartStyle, c.Bytes())
}

func joinClauses(first, second string) string { return strings.TrimSuffix(first+"; "+second, "; ") }

func (c *chart) text(x, y int, class, text string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" class="%s">%s</text>`+"\n", x, y, class, html.EscapeString(text))
}

func (c *chart) panel(p panel) {
	c.text(padding, 26, "title", p.title)
	c.text(padding, 43, "muted small", p.caption)
	var longest float64
	for _, row := range c.rows {
		for _, metric := range p.metrics {
			if f := row.Figures[metric]; f != nil {
				longest = max(longest, f.Max)
			}
		}
	}
	for i, row := range c.rows {
		top := panelHead + i*rowHeight
		baseline := top + barHeight - 3
		c.text(padding, baseline, "", screen.Clip(row.label(), 16))
		if row.Figures[p.metrics[0]] == nil {
			state := string(row.Status)
			if row.Status == Ran {
				state = "not measured"
			}
			c.text(padding+labelWidth, baseline, "muted small", state+", see below")
			continue
		}
		thickness, end := (barHeight+2)/len(p.metrics)-2, 0.0
		for j, metric := range p.metrics {
			end = max(end, c.bar(row, metric, tierColours[i%len(tierColours)], top+j*(thickness+2), thickness, barRoom/longest))
		}
		value, aside := p.values(row)
		fmt.Fprintf(c, `<text x="%.1f" y="%d"><tspan class="strong">%s</tspan><tspan class="muted small" dx="6">%s</tspan></text>`+"\n", end+8, baseline, value, aside)
	}
}

// bar returns where its whisker ends.
func (c *chart) bar(row *Row, metric Metric, colour string, top, thickness int, scale float64) float64 {
	const left, thinnest = padding + labelWidth, 2
	f := row.Figures[metric]
	fills := []string{colour}
	if row.Emulated {
		fills = append(fills, "url(#emulated)")
	}
	fmt.Fprintf(c, "<g><title>%s: %s to %s, n = %d</title>", metricNames[metric], metric.format(f.Min), metric.format(f.Max), f.N)
	for _, fill := range fills {
		fmt.Fprintf(c, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`, left, top, max(f.P50*scale, thinnest), thickness, fill)
	}
	if span := (f.Max - f.Min) * scale; span > thinnest {
		fmt.Fprintf(c, `<path class="range" d="M%.1f %d m0 -3v6m0 -3h%.1fm0 -3v6"/>`, left+f.Min*scale, top+thickness/2, span)
	}
	c.WriteString("</g>\n")
	return left + max(f.Max*scale, thinnest)
}

func (p panel) values(row *Row) (value, aside string) {
	metric := p.metrics[0]
	f := row.Figures[metric]
	switch {
	case metric == ColdStart:
		aside = "p99 " + metric.format(f.P99)
	case metric == Checkpoint:
		return metric.format(f.P50) + " / " + Restore.format(row.Figures[Restore].P50), ""
	case f.Slowdown != 0:
		aside = f.slowdown()
	}
	return metric.format(f.P50), aside
}

// remarks returns where they end.
func (c *chart) remarks(y int) int {
	for _, row := range c.rows {
		remarks := row.remarks()
		if len(row.Output) > 0 {
			remarks = append(remarks, row.Output[len(row.Output)-1])
		}
		if row.Version != "" {
			remarks = slices.Insert(remarks, 0, row.Version)
		}
		for i, line := range wrap(strings.Join(remarks, "; "), 135) {
			if i == 0 {
				c.text(margin+padding, y, "strong small", screen.Clip(row.Name, 16))
			}
			c.text(margin+padding+labelWidth, y, "muted small", line)
			y += remarkHeight
		}
	}
	return y
}
