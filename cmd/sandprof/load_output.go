package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/internal/units"
)

type loadOutput struct {
	Job          string     `json:"job"`
	Sent         loadTotals `json:"sent"`
	Acknowledged loadTotals `json:"acknowledged"`
	Requests     int64      `json:"requests"`
	Retries      int64      `json:"retries"`
	Elapsed      float64    `json:"elapsed_seconds"`
	Behind       float64    `json:"behind_seconds,omitempty"`
	StoppedBy    load.Stop  `json:"stopped_by,omitempty"`
}

type loadTotals struct {
	Windows   int64   `json:"windows"`
	Sandboxes int64   `json:"sandboxes"`
	Ended     int64   `json:"ended"`
	Bytes     int64   `json:"bytes"`
	CPU       float64 `json:"cpu_seconds"`
	AgentCPU  float64 `json:"agent_cpu_seconds"`
	Wall      float64 `json:"wall_seconds"`
}

func writeLoadJSON(out io.Writer, fleet load.Fleet, r load.Result) error {
	totals := func(t load.Totals) loadTotals {
		return loadTotals{t.Windows, t.Sandboxes, t.Ended, t.Bytes, t.CPU.Seconds(), t.AgentCPU.Seconds(), t.WallSeconds}
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(loadOutput{fleet.Job, totals(r.Sent), totals(r.Acknowledged), r.Requests, r.Retries, r.Elapsed.Seconds(), r.Behind.Seconds(), r.StoppedBy})
}

func writeLoadText(out io.Writer, fleet load.Fleet, r load.Result) error {
	const columns = "%-12s %12s %10s %10s %15s %14s %10s\n"
	var text strings.Builder
	fmt.Fprintf(&text, columns, "", "windows", "sandboxes", "ended", "CPU seconds", "sandbox-hours", "size")
	row := func(name string, t load.Totals) {
		fmt.Fprintf(&text, columns, name, units.Count(t.Windows), units.Count(t.Sandboxes), units.Count(t.Ended),
			fmt.Sprintf("%.3f", t.CPU.Seconds()), fmt.Sprintf("%.2f", t.WallSeconds/3600), units.Bytes(t.Bytes))
	}
	row("Sent", r.Sent)
	row("Acknowledged", r.Acknowledged)
	fmt.Fprintf(&text, "\nLabel job=%s. %s windows a second for %s. Requests: %s, of which retries: %s.\n", fleet.Job,
		units.Count(int64(float64(r.Acknowledged.Windows)/r.Elapsed.Seconds())), units.Duration(r.Elapsed), units.Count(r.Requests), units.Count(r.Retries))
	if r.Behind > 0 {
		fmt.Fprintf(&text, "The longest from a window's end to its acknowledgement was %s.\n", units.Duration(r.Behind))
	}
	if r.StoppedBy != "" {
		fmt.Fprintf(&text, "Stopped early: %s.\n", r.StoppedBy)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
