package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

// So many outliers are listed under a table of sandboxes, and on their own.
const fewOutliers, manyOutliers = 5, 15

// WriteFleet writes only what Fleet says, which must be set.
func (r *Report) WriteFleet(out io.Writer) error {
	a := r.Fleet
	title := count(a.Sandboxes, "sandbox") + when(!a.Start.IsZero(), ", from "+a.Start.Format(time.DateTime)+" to "+a.End.Format(time.DateTime)+" UTC")
	return writeLines(out, slices.Concat([]string{title, ""}, fleetSections(a, manyOutliers),
		[]string{"", "For one flame graph of them all, give sandprof flamegraph the same source, labels and time."}))
}

func fleetSections(a *job.Answer, outliers int) []string {
	return spaced([][]string{percentileSection(a), outlierSection(&a.Tasks, outliers), densitySection(a.Density)})
}

func figureText(f job.Figure, value float64) (name, amount string) {
	switch bytes := size(int64(min(value, maxFigure))); f {
	case job.SandboxPeak:
		return "Peak sandbox memory", bytes
	case job.RSSPeak:
		return "Peak RSS", bytes
	case job.CPU:
		return "CPU", seconds(value)
	default:
		return "Lifetime", seconds(value)
	}
}

// remarks indents and wraps sentences, and leaves out those that are empty.
func remarks(sentences ...string) (lines []string) {
	for _, sentence := range sentences {
		if sentence != "" {
			for _, line := range screen.Wrap(sentence, screenColumns-2, 4) {
				lines = append(lines, "  "+line)
			}
		}
	}
	return lines
}

func whole(n int) string { return units.Count(int64(n)) }

func percentileSection(a *job.Answer) (lines []string) {
	columns := []screen.Column{{Title: "Per sandbox", Least: 19}}
	for _, title := range []string{"p50", "p90", "p99", "Highest", "Sandboxes"} {
		columns = append(columns, screen.Column{Title: title, Least: 10, Right: true})
	}
	var rows [][]string
	for _, p := range a.Percentiles {
		name, _ := figureText(p.Figure, 0)
		row := []string{name}
		for _, q := range []job.Quantile{p.P50, p.P90, p.P99, p.Max} {
			_, amount := figureText(p.Figure, q.Value)
			row = append(row, when(q.AtLeast, "≥ ")+amount)
		}
		rows = append(rows, append(row, whole(p.Sandboxes)))
	}
	if len(rows) > 0 {
		lines = screen.Table(columns, rows)
	}
	return append(lines, remarks(
		when(a.Running > 0, "Still running: "+whole(a.Running)+". A figure marked ≥ may yet rise; the other lifetimes allow for them."),
		when(a.Silent > 0, "Fell silent, and taken to have ended when last heard: "+whole(a.Silent)+"."),
		when(a.Pending > 0, "Provisional: the collector has yet to add the latest windows of "+count(a.Pending, "sandbox")+"."),
	)...)
}

func outlierSection(t *job.Tasks, most int) []string {
	if t.Count == 0 {
		return labelled("Outliers", "no sandbox has the label "+strconv.Quote(t.Label)+"; --task-label names the one that rollouts share", 2)
	}
	unjudged := when(t.Judged < t.Count, fmt.Sprintf("Not judged: %s. At least %d of a task's rollouts, and 75%%, must have ended.", count(t.Count-t.Judged, "task"), t.LeastRollouts))
	if t.Judged == 0 {
		return labelled("Outliers", unjudged, 2)
	} else if len(t.Outliers) == 0 {
		return append(labelled("Outliers", "none among the rollouts of "+count(t.Judged, "task"), 1), remarks(unjudged)...)
	}
	var rows [][]string
	for _, o := range first(t.Outliers, most) {
		name, amount := figureText(o.Figure, o.Value)
		_, usual := figureText(o.Figure, o.Median)
		rows = append(rows, []string{screen.ClipStart(o.Sandbox, 26), screen.ClipStart(o.Task, 16), name, when(o.Running, "≥ ") + amount, usual, whole(o.Rollouts)})
	}
	return append(screen.Table([]screen.Column{
		{Title: "Outlier", Least: 19}, {Title: "Task"}, {Title: "Figure"}, {Title: "Its own", Right: true}, {Title: "Task median", Right: true}, {Title: "Rollouts", Right: true},
	}, rows), remarks(
		count(t.OutlierCount, "outlier")+" among the rollouts of "+count(t.Judged, "task")+when(len(t.Outliers) > len(rows), "; --json lists more")+".", unjudged)...)
}

func densitySection(d *job.Density) []string {
	if d == nil {
		return labelled("Density", "unknown, since no memory was measured", 1)
	}
	var rows [][]string
	row := func(name string, resident, paused *int) {
		if resident != nil && paused != nil {
			rows = append(rows, []string{name, whole(*resident), whole(*paused)})
		}
	}
	kept, paused := &d.Resident, &d.Paused
	row("Fit at "+d.RiskText()+" OOM risk", kept.Sandboxes, paused.Sandboxes)
	if kept.Bound == "cpu" || paused.Bound == "cpu" {
		row("  by memory alone", kept.ByMemory, paused.ByMemory)
	}
	row("  with a task's rollouts scattered", kept.Scattered, paused.Scattered)
	row("  if they peaked independently", kept.Independent, paused.Independent)
	row("By mean memory", &kept.ByMean, &paused.ByMean)
	rows = append(rows, []string{"By each one's peak", whole(d.ByPeak), ""}, []string{"By the highest peak", whole(d.ByHighestPeak), ""})
	row("By mean CPU", d.ByCPU, d.ByCPU)
	node := "Sandboxes on " + size(d.MemoryBytes) + when(d.Cores > 0, " and "+strconv.FormatFloat(d.Cores, 'f', -1, 64)+" cores")
	return slices.Concat(
		screen.Table([]screen.Column{{Title: node, Least: 43}, {Title: "Never paused", Right: true}, {Title: "Paused while waiting", Right: true}}, rows),
		remarks(d.Refused, cpuRemark(d)), remarks(d.Warnings...),
		remarks(
			when(d.Refused == "", "Risk is the share of time that a full node lacks memory"+when(kept.Scattered != nil, ", with a task's rollouts on one node")+"."),
			"Pausing frees a sandbox's memory after "+strconv.FormatFloat(d.PauseAfterSeconds, 'f', -1, 64)+" s of a wait, at no cost.",
			overheadRemark(d), when(d.OnRSS > 0, "The memory of "+count(d.OnRSS, "sandbox")+" is RSS, which lacks page cache and tmpfs."),
		))
}

func cpuRemark(d *job.Density) string {
	switch {
	case d.Resident.Bound == "cpu":
		return "CPU is the bound, not memory."
	case d.Paused.Bound == "cpu":
		return "With pausing CPU is the bound, not memory."
	case d.Cores == 0 && d.CoresEach != nil && d.Resident.Sandboxes != nil:
		needed := func(fit job.Fit) int { return int(math.Ceil(min(*d.CoresEach*float64(*fit.Sandboxes), math.MaxInt32))) }
		kept, paused := needed(d.Resident), needed(d.Paused)
		return "A full node needs " + count(kept, "core") + " on average" + when(paused != kept, ", or "+whole(paused)+" with pausing") + "; --node-cores makes CPU a bound."
	}
	return ""
}

func overheadRemark(d *job.Density) string {
	if d.WithOverhead == 0 {
		return "No host measured the sandboxes' overhead, so it is not counted."
	}
	return "The host's overhead is counted, " + size(int64(min(d.OverheadBytes, maxFigure))) + " a sandbox" +
		when(d.WithOverhead < d.Sandboxes, ", for the "+whole(d.WithOverhead)+" of "+whole(d.Sandboxes)+" where it was measured") + "."
}
