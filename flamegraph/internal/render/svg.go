package render

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/flamegraph/internal/tree"
	"github.com/sandprof/sandprof/internal/origin"
	"github.com/sandprof/sandprof/window"
)

// The measures of an SVG, in its own units.
const (
	svgWidth     = 1200
	svgMargin    = 16
	svgInner     = svgWidth - 2*svgMargin
	svgGraphTop  = 92
	svgRow       = 18
	svgCharWidth = 6.7 // of an 11-unit monospace font
	svgPadding   = 4
	// svgMinWidth leaves out frames too thin to see, which bounds the size of a row.
	svgMinWidth = 0.2
)

// box is a node placed in the picture.
type box struct {
	node     *tree.Node
	paint    paint
	x, width float64
	row      int
}

// SVG writes a picture that needs no script: each frame's figures are in its title.
func SVG(w io.Writer, p *Profile) error {
	root := p.shown()
	boxes, rows := layOut(root, p.painter())
	height := svgGraphTop + max(rows, 2)*svgRow + svgMargin

	out := bufio.NewWriter(w)
	fmt.Fprintln(out, `<?xml version="1.0" encoding="UTF-8"?>`)
	fmt.Fprintf(out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d">`+"\n", svgWidth, height)
	fmt.Fprintf(out, "<title>%s · %s</title>\n", xmlText(p.title()), measures[p.Measure].title)
	writeSVGStyle(out, p.palette())
	fmt.Fprintln(out, `<rect class="paper" width="100%" height="100%"/>`)
	writeSVGHeading(out, p)
	if len(boxes) == 0 {
		fmt.Fprintf(out, `<text class="note" x="%d" y="%d">%s</text>`+"\n", svgMargin, svgGraphTop+svgRow, xmlText(measures[p.Measure].empty))
	}
	for _, b := range boxes {
		y := svgGraphTop + b.row*svgRow
		fmt.Fprintf(out, `<g><title>%s&#10;%s</title><rect class="%s" x="%.1f" y="%d" width="%.1f" height="%d" rx="2"/>`,
			xmlText(label(b.node.Frame)), xmlText(p.figures(b.node, root)), b.paint.class(), b.x, y, max(b.width-1, b.width/2), svgRow-1)
		if markup := caption(b.node.Frame, int((b.width-2*svgPadding)/svgCharWidth)); markup != "" {
			fmt.Fprintf(out, `<text x="%.1f" y="%d">%s</text>`, b.x+svgPadding, y+svgRow-6, markup)
		}
		fmt.Fprintln(out, "</g>")
	}
	fmt.Fprintln(out, "</svg>")
	return out.Flush()
}

func layOut(root *tree.Node, paintOf func([]window.Frame, *tree.Node) paint) (boxes []box, rows int) {
	scale := svgInner / float64(max(root.Total.Width(), 1))
	nextX := []float64{svgMargin} // by row, where the next sibling starts
	for stack, node := range root.Walk() {
		row := len(stack) - 1
		x, width := nextX[row], float64(node.Total.Width())*scale
		nextX = append(nextX[:row], x+width, x)
		if width >= svgMinWidth {
			boxes = append(boxes, box{node, paintOf(stack, node), x, width, row})
			rows = max(rows, row+1)
		}
	}
	return boxes, rows
}

func (p paint) class() string { return fmt.Sprintf("t%d-%d", p.swatch, p.tone) }

// writeSVGStyle avoids CSS variables, which image tools do not all understand.
func writeSVGStyle(out io.Writer, colours palette) {
	var light, dark strings.Builder
	for i, swatch := range colours {
		for j, tone := range swatch.Tones {
			fmt.Fprintf(&light, ".%s{fill:%s}", paint{i, j}.class(), tone.Light)
			fmt.Fprintf(&dark, ".%s{fill:%s}", paint{i, j}.class(), tone.Dark)
		}
	}
	fmt.Fprintf(out, `<style>
text{font:11px ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;fill:#1b1f27;white-space:pre}
.heading{font:600 17px system-ui,sans-serif}.note{font:12px system-ui,sans-serif}
.paper{fill:#fff}.muted{fill:#5d6675}g:hover rect{stroke:#1b1f27}
%s
@media (prefers-color-scheme:dark){
text{fill:#f1f3f7}.paper{fill:#14171c}.muted{fill:#9aa4b2}g:hover rect{stroke:#f1f3f7}
%s
}
</style>
`, &light, &dark)
}

func writeSVGHeading(out io.Writer, p *Profile) {
	fmt.Fprintf(out, `<text class="heading" x="%d" y="30">%s</text>`+"\n", svgMargin, xmlText(fit(p.title(), 100)))
	// The line of facts has no room for warnings, so they stand beside the title.
	warnings := p.warnings()
	for i, w := range warnings {
		fmt.Fprintf(out, `<text class="note" text-anchor="end" x="%d" y="%d">%s: %s</text>`+"\n", svgWidth-svgMargin, 20+14*i, w.Label, xmlText(w.Value))
	}
	fmt.Fprintf(out, `<text class="note" x="%d" y="52">`, svgMargin)
	for _, fact := range slices.DeleteFunc(p.facts(), func(f fact) bool { return slices.Contains(warnings, f) }) {
		fmt.Fprintf(out, "<tspan class=\"muted\">%s</tspan> %s\u2003\u2003", xmlText(fact.Label), xmlText(fact.Value))
	}
	fmt.Fprintln(out, "</text>")

	const chip, labelRoom = 10, 110
	x := svgMargin
	for i, swatch := range p.palette() {
		for j := range swatch.Tones {
			fmt.Fprintf(out, `<rect class="%s" x="%d" y="68" width="%d" height="%[3]d"/>`, paint{i, j}.class(), x, chip)
			x += chip
		}
		fmt.Fprintf(out, `<text class="note muted" x="%d" y="77">%s</text>`+"\n", x+6, xmlText(swatch.Label))
		x += labelRoom
	}
}

// figures describes a node's values in a line.
func (p *Profile) figures(node, root *tree.Node) string {
	amount := func(usage tree.Usage) string { return p.Measure.format(usage.Value) }
	if p.Base != nil {
		return fmt.Sprintf("total %s → %s, self %s → %s", amount(node.Total.Base), amount(node.Total.Usage), amount(node.Self.Base), amount(node.Self.Usage))
	}
	return fmt.Sprintf("total %s (%.1f%%), self %s", amount(node.Total.Usage), 100*float64(node.Total.Value)/float64(root.Total.Value), amount(node.Self.Usage))
}

// caption returns the markup of a frame's name, and of its file's too if there is room.
func caption(frame window.Frame, columns int) string {
	name := visible(frame.Function)
	if frame.File != "" {
		where := "  " + visible(place(path.Base(frame.File), frame.Line))
		if fit(name+where, columns) == name+where {
			return xmlText(name) + `<tspan fill-opacity=".7">` + xmlText(where) + "</tspan>"
		}
	}
	if fit(name, columns) != name {
		name = origin.WithoutImportPath(name)
	}
	return xmlText(fit(name, columns))
}

// fit cuts text to a number of monospace columns, or to nothing if too little would be left.
func fit(text string, columns int) string {
	const firstWide = 0x1100 // from here on most characters take two columns
	used, cut := 0, 0
	for at, r := range text {
		if used < columns {
			cut = at
		}
		used++
		if r >= firstWide {
			used++
		}
	}
	switch {
	case used <= columns:
		return text
	case columns < 3:
		return ""
	}
	return text[:cut] + "…"
}

func xmlText(text string) string { return html.EscapeString(visible(text)) }
