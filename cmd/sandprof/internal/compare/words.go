package compare

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/tier"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

// The words here are shared by the table and the chart.

var metricNames = map[Metric]string{
	RunTime: "run time", CPU: "CPU time", FileIO: "file I/O", ColdStart: "cold start",
	Memory: "memory", Checkpoint: "checkpoint", Restore: "restore", Image: "image",
}

func (m Metric) format(value float64) string {
	if strings.HasSuffix(string(m), "_bytes") {
		return units.Bytes(int64(value))
	}
	return units.Duration(time.Duration(value * float64(time.Second)))
}

func (r *Row) label() string {
	if r.Emulated {
		return r.Name + " (emulated)"
	}
	return r.Name
}

func (f *Figure) slowdown() string {
	decimals := 2
	if f.Slowdown >= 99.5 {
		decimals = 0
	} else if f.Slowdown >= 9.95 {
		decimals = 1
	}
	return strconv.FormatFloat(f.Slowdown, 'f', decimals, 64) + "×"
}

func (r *Result) commandLine() string { return tier.Printable(tier.Quote(r.Command...)) }

// samples says how many lie behind a metric, as "5 runs" or "4 to 5 runs", or "" if there are none.
func (r *Result) samples(metric Metric, noun string) string {
	var counts []int
	for _, row := range r.Tiers {
		if f := row.Figures[metric]; f != nil {
			counts = append(counts, f.N)
		}
	}
	if len(counts) == 0 {
		return ""
	}
	fewest, most := slices.Min(counts), slices.Max(counts)
	if most > 1 {
		noun += "s"
	}
	if fewest != most {
		return fmt.Sprintf("%d to %d %s", fewest, most, noun)
	}
	return fmt.Sprintf("%d %s", most, noun)
}

// startCaption says how little a p99 of few starts means.
func (r *Result) startCaption() string {
	starts := r.samples(ColdStart, "start")
	if starts == "" {
		return ""
	}
	caption := fmt.Sprintf("%s, %d at a time", starts, r.Concurrency)
	if slices.ContainsFunc(r.Tiers, func(row *Row) bool { f := row.Figures[ColdStart]; return f != nil && f.N < fewestForP99 }) {
		caption += "; with so few, p99 is the slowest"
	}
	return caption
}

func (r *Result) checkpointCaption() string {
	rounds := r.samples(Checkpoint, "checkpoint")
	if rounds == "" {
		return ""
	} else if r.CheckpointAtSeconds > 0 {
		return rounds + ", " + RunTime.format(r.CheckpointAtSeconds) + " into the command"
	}
	return rounds + " of an idle instance"
}

// remarks are all that a row has to say in words.
func (r *Row) remarks() (lines []string) {
	if r.Reason != "" {
		lines = append(lines, r.Reason)
	}
	lines = append(lines, r.Notes...)
	var reasons []string
	names := map[string][]string{}
	for _, metric := range metrics {
		if reason := r.Unknown[metric]; reason != "" && metric != Image {
			if names[reason] == nil {
				reasons = append(reasons, reason)
			}
			names[reason] = append(names[reason], metricNames[metric])
		}
	}
	for _, reason := range reasons {
		lines = append(lines, "no "+strings.Join(names[reason], " or ")+": "+reason)
	}
	return lines
}

// wrap gives all the lines that text needs, and none if it is blank.
func wrap(text string, columns int) []string {
	if text = strings.Join(strings.Fields(text), " "); text == "" {
		return nil
	}
	return screen.Wrap(text, columns, math.MaxInt)
}
