// Package job answers questions about many sandboxes at once: percentiles, outliers among the
// rollouts of a task, and how many fit a node. It sees each sandbox only as a Life, which is made
// of windows in the same way for a folder and in a collector's digest. docs/jobs.md has the method.
package job

import "time"

// Answer is the key "fleet" of a report, and the answer of /api/v1/job. What is unknown is left out.
type Answer struct {
	Sandboxes int `json:"sandboxes"`
	// Running have not ended. Silent recorded no end, but fell silent long before the others, and count as ended.
	Running int `json:"running"`
	Silent  int `json:"silent"`
	// Pending counts those whose latest windows a collector has yet to add.
	Pending int       `json:"pending,omitempty"`
	Start   time.Time `json:"start,omitzero"`
	End     time.Time `json:"end,omitzero"`

	// Percentiles are in the order of figures.
	Percentiles []Percentiles `json:"percentiles"`
	Tasks       Tasks         `json:"tasks"`
	// Density is nil if no memory was measured.
	Density *Density `json:"density,omitempty"`
}

// Figure names something that each sandbox has one of, and ends in its unit.
type Figure string

// The figures.
const (
	CPU         Figure = "cpu_seconds"
	SandboxPeak Figure = "sandbox_peak_bytes"
	RSSPeak     Figure = "rss_peak_bytes"
	Lifetime    Figure = "lifetime_seconds"
)

var figures = [...]Figure{CPU, SandboxPeak, RSSPeak, Lifetime}

// Percentiles are those of one figure, over the sandboxes that have it.
type Percentiles struct {
	Figure    Figure   `json:"figure"`
	Sandboxes int      `json:"sandboxes"`
	P50       Quantile `json:"p50"`
	P90       Quantile `json:"p90"`
	P99       Quantile `json:"p99"`
	Max       Quantile `json:"max"`
}

// Quantile is one sandbox's value. AtLeast means that those which still run may raise it.
type Quantile struct {
	Value   float64 `json:"value"`
	AtLeast bool    `json:"at_least,omitempty"`
}

// Tasks are the values of Label. Those with enough rollouts that have ended are Judged.
type Tasks struct {
	Label         string `json:"label"`
	Count         int    `json:"count"`
	Judged        int    `json:"judged"`
	LeastRollouts int    `json:"least_rollouts"`
	// Outliers has the farthest of each kind, of OutlierCount in all.
	OutlierCount int       `json:"outlier_count"`
	Outliers     []Outlier `json:"outliers"`
}

// Outlier is a figure of one rollout that lies far from the Median of its task's Rollouts.
type Outlier struct {
	Sandbox  string  `json:"sandbox"`
	Task     string  `json:"task"`
	Figure   Figure  `json:"figure"`
	Value    float64 `json:"value"`
	Median   float64 `json:"median"`
	Rollouts int     `json:"rollouts"`
	Running  bool    `json:"running,omitempty"`
	// distance is the logarithm of how many times larger it is.
	distance float64
}

// Density is how many of the sandboxes one node can hold at once.
type Density struct {
	Node
	// Sandboxes have a reading of memory, and OnRSS of them count by their RSS. AtOnce ran together, as the average one saw it.
	Sandboxes int     `json:"sandboxes"`
	OnRSS     int     `json:"on_rss,omitempty"`
	AtOnce    float64 `json:"at_once"`
	// MeasuredSeconds is the length of the time in which they overlapped, and ResolutionSeconds how long a peak counts for on average.
	MeasuredSeconds   float64 `json:"measured_seconds"`
	ResolutionSeconds float64 `json:"resolution_seconds"`
	// OverheadBytes is the mean for one of the WithOverhead sandboxes whose host measured it.
	WithOverhead  int     `json:"with_overhead"`
	OverheadBytes float64 `json:"overhead_bytes,omitempty"`
	// CoresEach is the mean CPU of one. ByCPU is so many as would use all of the node's cores.
	CoresEach *float64 `json:"cores_each,omitempty"`
	ByCPU     *int     `json:"by_cpu,omitempty"`
	// ByPeak reserves for each its own peak, and ByHighestPeak the highest of all.
	ByPeak        int `json:"by_peak"`
	ByHighestPeak int `json:"by_highest_peak"`

	// Resident keeps a waiting sandbox in memory. Paused frees that memory after PauseAfterSeconds of each wait.
	Resident          Fit     `json:"resident"`
	Paused            Fit     `json:"paused"`
	PauseAfterSeconds float64 `json:"pause_after_seconds"`

	// Refused says why the fits have no figures at the risk. It and each of the Warnings is a sentence.
	Refused  string   `json:"refused,omitempty"`
	Warnings []string `json:"warnings"`
}

// Fit is so many sandboxes. All but ByMean are at the risk that was asked.
type Fit struct {
	// Sandboxes is the lower of ByMemory and ByCPU, and Bound says which: "memory" or "cpu".
	Sandboxes *int   `json:"sandboxes,omitempty"`
	Bound     string `json:"bound,omitempty"`
	// ByMemory has the rollouts of a task on one node, and Scattered has them placed at random. That is nil without tasks.
	ByMemory  *int `json:"by_memory,omitempty"`
	Scattered *int `json:"scattered,omitempty"`
	// Independent is what would fit if no sandbox's memory had to do with another's.
	Independent *int `json:"independent,omitempty"`
	ByMean      int  `json:"by_mean"`
}
