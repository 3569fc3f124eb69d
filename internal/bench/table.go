package main

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// values returns the figure from each round.
func (f figure) values(outcomes map[*trial]*outcome) ([]float64, error) {
	measured, baseline := outcomes[f.trial], outcomes[f.less]
	if measured.err != nil {
		return nil, measured.err
	}
	if baseline != nil && baseline.err != nil {
		return nil, baseline.err
	}
	var values []float64
	for round, figures := range measured.rounds {
		values = append(values, figures[f.index])
		if baseline != nil {
			values[round] -= baseline.rounds[round][f.index]
		}
	}
	if f.over != nil {
		divisors, err := figure{trial: f.over, index: f.index}.values(outcomes)
		return ratios(values, divisors), err
	}
	return values, nil
}

// writeTable prints Markdown, and returns why any figure could not be measured.
func writeTable(out io.Writer, selected []row, outcomes map[*trial]*outcome) error {
	fmt.Fprintln(out, "| | sandprof | peers | target | verdict |\n|---|---|---|---|---|")
	var failures []error
	for _, r := range selected {
		cells, err := r.cells(outcomes)
		fmt.Fprintf(out, "| %s | %s |\n", r.what, strings.Join(cells, " | "))
		// Many rows may draw on one trial that failed.
		if err != nil && !slices.ContainsFunc(failures, func(known error) bool { return known.Error() == err.Error() }) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (r row) cells(outcomes map[*trial]*outcome) ([]string, error) {
	judged, err := r.ours.values(outcomes)
	measured, target := spread(judged, r.unit), fmt.Sprintf("at most %g%s", r.limit, r.unit)
	if r.atLeast {
		target = fmt.Sprintf("at least %g%s", r.limit, r.unit)
	}
	var peers []string
	for i, peer := range r.peers {
		theirs, peerErr := peer.values(outcomes)
		err = errors.Join(err, peerErr)
		peers = append(peers, peer.label+" "+spread(theirs, "%"))
		if r.relative && i == 0 {
			target = fmt.Sprintf("at most %gx %s's", r.limit, peer.label)
			if judged = ratios(judged, theirs); judged != nil {
				measured += "; " + spread(judged, "x")
			}
		}
	}
	verdict := "met"
	if judged == nil {
		verdict = "not measured"
	} else if r.atLeast && median(judged) < r.limit || !r.atLeast && median(judged) > r.limit {
		verdict = "**missed**"
	}
	if r.untargeted {
		target, verdict = "none", ""
	}
	return []string{measured, strings.Join(peers, "; "), target, verdict}, err
}

// ratios divides within each round.
func ratios(ours, theirs []float64) (each []float64) {
	for round := range min(len(ours), len(theirs)) {
		each = append(each, ours[round]/theirs[round])
	}
	return each
}

// spread shows a median and, where they differ, the lowest and highest values.
func spread(values []float64, unit string) string {
	if len(values) == 0 {
		return "-"
	}
	text := short(median(values)) + unit
	if low, high := slices.Min(values), slices.Max(values); low != high {
		text += " (" + short(low) + " to " + short(high) + ")"
	}
	return text
}

func short(value float64) string {
	if value >= 999.5 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (b *bench) describeMachine(out io.Writer, rounds int) {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if processors, _ := proc.CPUInfo(); len(processors) > 0 && processors[0].ModelName != "" {
			processor = processors[0].ModelName
		}
	}
	facts := []string{fmt.Sprintf("%d cores of %s", runtime.NumCPU(), processor), runtime.Version()}
	austinPath, _ := find("austin")
	pySpyPath, _ := find("py-spy")
	for _, argv := range [][]string{
		{"uname", "-sr"}, {b.python, "--version"}, {austinPath, "--version"}, {pySpyPath, "--version"}, {"runsc", "--version"},
	} {
		if output, err := exec.Command(argv[0], argv[1]).Output(); err == nil {
			first, _, _ := strings.Cut(string(output), "\n")
			facts = append(facts, first)
		}
	}
	fmt.Fprintf(out, "%s.\nRounds: %d. Each figure is their median, with their range in brackets.\n", strings.Join(facts, "; "), rounds)
	if b.quick {
		fmt.Fprintln(out, "Quick mode: the trials were too short to publish.")
	}
	if b.life != usualLife {
		fmt.Fprintf(out, "The fleet's sandboxes lived for %v, and not for %v.\n", b.life, usualLife)
	}
	fmt.Fprintln(out)
}
