package compare

import (
	"math"
	"slices"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/meter"
)

// Result is a whole comparison, as --json prints it.
type Result struct {
	Command     []string `json:"command"`
	Machine     Machine  `json:"machine"`
	Concurrency int      `json:"concurrency"`
	// CheckpointAtSeconds is how far into the command checkpoints were taken. Without it the instance was idle.
	CheckpointAtSeconds float64 `json:"checkpoint_at_seconds,omitempty"`
	Interrupted         bool    `json:"interrupted,omitempty"`
	Tiers               []*Row  `json:"tiers"`
}

// Status says whether the workload ran in a tier.
type Status string

// Only a tier that Ran has figures.
const (
	Ran         Status = "ran"
	Failed      Status = "failed"
	Unavailable Status = "unavailable"
	Interrupted Status = "interrupted"
)

// Row is one tier.
type Row struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Emulated bool   `json:"emulated"`
	Status   Status `json:"status"`
	// Reason says why it did not run, and Output is the last that it printed.
	Reason string   `json:"reason,omitempty"`
	Output []string `json:"output,omitempty"`
	// Where it ran, each metric is in either Figures or Unknown, which gives the reason.
	Figures     map[Metric]*Figure `json:"figures,omitempty"`
	Unknown     map[Metric]string  `json:"unknown,omitempty"`
	MemoryParts meter.Memory       `json:"memory_parts_bytes,omitempty"`
	Notes       []string           `json:"notes,omitempty"`
}

// Metric names a figure, with its unit.
type Metric string

// The metrics.
const (
	RunTime    Metric = "run_seconds"
	CPU        Metric = "cpu_seconds"
	FileIO     Metric = "io_seconds"
	ColdStart  Metric = "cold_start_seconds"
	Memory     Metric = "memory_overhead_bytes"
	Checkpoint Metric = "checkpoint_seconds"
	Restore    Metric = "restore_seconds"
	Image      Metric = "checkpoint_bytes"
)

var metrics = []Metric{RunTime, CPU, FileIO, ColdStart, Memory, Checkpoint, Restore, Image}

// Figure sums up repeated measurements.
type Figure struct {
	N   int     `json:"n"`
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
	Min float64 `json:"min"`
	Max float64 `json:"max"`
	// StdDev needs two samples, and Slowdown, a ratio of medians, needs the same figure of the tier none.
	StdDev   *float64  `json:"stddev,omitempty"`
	Slowdown float64   `json:"slowdown,omitempty"`
	Samples  []float64 `json:"samples"`
}

// fewestForP99 is the number of samples from which on the p99 is not simply the largest.
const fewestForP99 = 100

func summarize(samples []float64) *Figure {
	sorted, n := slices.Sorted(slices.Values(samples)), len(samples)
	f := &Figure{
		N: n, P50: (sorted[(n-1)/2] + sorted[n/2]) / 2, P99: sorted[(99*n+99)/100-1],
		Min: sorted[0], Max: sorted[n-1], Samples: samples,
	}
	if n > 1 {
		var mean, squares float64
		for _, sample := range samples {
			mean += sample / float64(n)
		}
		for _, sample := range samples {
			squares += (sample - mean) * (sample - mean)
		}
		f.StdDev = new(math.Sqrt(squares / float64(n-1)))
	}
	return f
}

// AnyRan reports whether the workload ran in some tier.
func (r *Result) AnyRan() bool {
	return slices.ContainsFunc(r.Tiers, func(row *Row) bool { return row.Status == Ran })
}

func (r *Result) relateTo(base *Row) {
	for _, metric := range []Metric{RunTime, CPU, FileIO} {
		for _, row := range r.Tiers {
			if own, theirs := row.Figures[metric], base.Figures[metric]; own != nil && theirs != nil {
				own.Slowdown = own.P50 / theirs.P50
			}
		}
	}
}
