// Package fleet keeps a digest of each sandbox up to date, and prices and sums the digests into an overview.
package fleet

import (
	"time"

	"github.com/sandprof/sandprof/platforms/price"
)

// Overview is the answer of /api/v1/fleet, which docs/api.md describes. No list is null, and money is absent where nothing could be priced.
type Overview struct {
	// Version is that of /api/v1/changes when the answer was begun.
	Version string `json:"version"`
	// The series have Steps values, of which the first is for the StepSeconds from From.
	From        time.Time `json:"from,omitzero"`
	To          time.Time `json:"to,omitzero"`
	StepSeconds float64   `json:"step_seconds"`
	Steps       int       `json:"steps"`
	By          string    `json:"by"`

	Totals Totals `json:"totals"`
	// Lines sum to Totals.USD, the largest first.
	Lines    []price.Line `json:"lines"`
	Cards    []CardUse    `json:"cards"`
	Unpriced []Unpriced   `json:"unpriced"`
	// Groups has the dearest first, and last the one that stands for all the others.
	Groups []Group `json:"groups"`

	Dearest  []Sandbox `json:"dearest"`
	Wasteful []Sandbox `json:"wasteful"`
	// Findings has the commonest kind first.
	Findings []FindingKind `json:"findings"`
	Gaps     Gaps          `json:"gaps"`
	Tiers    []Tier        `json:"tiers"`
	Labels   []Label       `json:"labels"`
	Pending  Pending       `json:"pending"`
}

// Totals is what some sandboxes used within the range.
type Totals struct {
	Sandboxes int        `json:"sandboxes"`
	USD       *price.USD `json:"usd,omitempty"`
	// WastedUSD is the part of USD that bought no work.
	WastedUSD      *price.USD `json:"wasted_usd,omitempty"`
	WallSeconds    float64    `json:"wall_seconds"`
	IdleSeconds    float64    `json:"idle_seconds"`
	CPUSeconds     float64    `json:"cpu_seconds"`
	MemoryGiBHours float64    `json:"memory_gib_hours"`
}

// CardUse is a price card that priced some of the sandboxes.
type CardUse struct {
	Name       string    `json:"name"`
	Date       string    `json:"date,omitempty"`
	SecondHand bool      `json:"second_hand,omitempty"`
	Sandboxes  int       `json:"sandboxes"`
	USD        price.USD `json:"usd"`
}

// Unpriced counts the sandboxes that have no bill for want of one setting.
type Unpriced struct {
	// Needs is price, vcpus or memory: a parameter of the route, and a flag of the collector.
	Needs     string `json:"needs"`
	Sandboxes int    `json:"sandboxes"`
	// Reason is that of the sandbox Example.
	Example string `json:"example"`
	Reason  string `json:"reason"`
}

// Group is the sandboxes that share a value. Name is empty for those that have none, and for Other.
type Group struct {
	Name  string `json:"name"`
	Other bool   `json:"other,omitempty"`
	Totals
	Series Series `json:"series"`
}

// Series has what was spent in each step, and the mean CPU and memory in it.
type Series struct {
	USD         []float64 `json:"usd,omitempty"`
	CPUCores    []float64 `json:"cpu_cores"`
	MemoryBytes []float64 `json:"memory_bytes"`
}

// Sandbox is one in a ranking.
type Sandbox struct {
	ID       string            `json:"id"`
	Tier     string            `json:"tier,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Card     string            `json:"card,omitempty"`
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end"`
	Totals
}

// FindingKind counts the sandboxes that have one kind of finding, and shows those of the dearest.
type FindingKind struct {
	Kind      string    `json:"kind"`
	Sandboxes int       `json:"sandboxes"`
	Examples  []Finding `json:"examples"`
}

// Finding is one sandbox's, in short. Its report has the rest.
type Finding struct {
	Sandbox string `json:"sandbox"`
	Tool    string `json:"tool,omitempty"`
	Summary string `json:"summary"`
}

// Gaps counts the windows that are known not to have arrived.
type Gaps struct {
	Sandboxes      int     `json:"sandboxes"`
	Missing        uint64  `json:"missing"`
	MissingSeconds float64 `json:"missing_seconds"`
	Worst          []Gap   `json:"worst"`
}

// Gap is what one sandbox lacks.
type Gap struct {
	Sandbox        string  `json:"sandbox"`
	Missing        uint64  `json:"missing"`
	MissingSeconds float64 `json:"missing_seconds"`
}

// Tier is the cost of one kind of isolation, and of the profiler in it.
type Tier struct {
	Name            string  `json:"name"`
	Sandboxes       int     `json:"sandboxes"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	AgentCPUSeconds float64 `json:"agent_cpu_seconds"`
	// Overhead is nil unless a host has measured that of some.
	Overhead *Overhead `json:"overhead,omitempty"`
}

// Overhead is what the machinery of so many sandboxes used.
type Overhead struct {
	Sandboxes  int     `json:"sandboxes"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// CPUShare is its part of all that the host spent on them, and MemoryBytes the mean for one.
	CPUShare    float64 `json:"cpu_share"`
	MemoryBytes float64 `json:"memory_bytes,omitempty"`
}

// Label is a key that selected sandboxes have, with its first values in order.
type Label struct {
	Key       string   `json:"key"`
	Sandboxes int      `json:"sandboxes"`
	Values    []string `json:"values"`
	More      bool     `json:"more,omitempty"`
}

// Pending counts the selected sandboxes whose latest windows are not yet in the figures, those that
// await the full pass that gives findings and makes the figures exact, and those that are too large for one.
type Pending struct {
	Figures  int `json:"figures"`
	Findings int `json:"findings"`
	TooLarge int `json:"too_large"`
}
