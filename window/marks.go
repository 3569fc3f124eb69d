package window

import (
	"cmp"
	"time"
)

// Kind is what a mark stands for.
type Kind string

// The kinds that a workload marks.
const (
	KindTool       Kind = "tool"
	KindPhase      Kind = "phase"
	KindWait       Kind = "wait"
	KindCheckpoint Kind = "checkpoint"
	KindRestore    Kind = "restore"
	KindReady      Kind = "ready"
)

// The kinds that an agent marks by itself, each for the life of one process.
const (
	// KindStep is a top-level command of a workload that has marked no tool so far.
	KindStep Kind = "step"
	// KindInstall is a command that installs dependencies, at any depth.
	KindInstall Kind = "install"
)

// The values of Sandbox.Checkpoints.
const (
	// CheckpointsFull moves the CPU of checkpoints and restores to CheckpointProgram.
	CheckpointsFull = "full"
	// CheckpointsIncremental leaves it where it was used.
	CheckpointsIncremental = "incremental"
)

// CheckpointProgram is infrastructure: it counts in the total, and is left out of flame graphs.
const CheckpointProgram = "[checkpoints]"

// The bounds of Marks.
const (
	// MaxActivities counts those with names. Each kind's smallest are folded into its OtherMarks.
	MaxActivities = 96
	OtherMarks    = "[other]"
	MaxMarkBytes  = 128
	MaxSpans      = 128
	MaxStretches  = 16
	// MaxStackMarks bounds the marks on one stack.
	MaxStackMarks = 8

	maxKinds = 16
	// A histogram of calls with more buckets than this has its sparsest joined.
	maxCallBuckets = 32
)

// Mark names a tool, a phase or the like. One stretch of time under a mark is a call.
type Mark struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

// Compare orders marks by kind, and then by name.
func (m Mark) Compare(other Mark) int {
	return cmp.Or(cmp.Compare(m.Kind, other.Kind), cmp.Compare(m.Name, other.Name))
}

// Marks is what the calls in a window used, and when they ran.
type Marks struct {
	// Activities has one entry for each mark, in the order of Mark.Compare.
	Activities []Activity `json:"activities,omitempty"`
	// Spans are in the order of their offsets.
	Spans []Span `json:"spans,omitempty"`
	// Calls is kept only for an export of traces, and only in an original. Untraced counts those beyond MaxCalls.
	Calls    []Call `json:"calls,omitempty"`
	Untraced int64  `json:"untraced,omitempty"`
	// Refused counts the lines that were malformed, oversized, unmatched or over a
	// limit, Folded the calls that went to OtherMarks, and Dropped the marks that
	// their senders gave up on because the agent was not reading.
	Refused int64 `json:"refused,omitempty"`
	Folded  int64 `json:"folded,omitempty"`
	Dropped int64 `json:"dropped,omitempty"`
}

// Activity sums the calls of one mark. Time and CPU belong to the window in which
// they were used, and all else to the one in which the call ended. Kinds are
// accounted apart: the same CPU can be a tool's and a phase's.
type Activity struct {
	Mark
	// Calls counts those that ended, and Unclosed those of them that ended only because their process did.
	Calls    int64 `json:"calls,omitempty"`
	Unclosed int64 `json:"unclosed,omitempty"`
	// Wall sums the calls' lengths, whether or not they overlap.
	Wall time.Duration `json:"wall,omitempty"`
	// Nested is the part of CPU that calls of the same kind inside these used, so
	// CPU less Nested adds up across a kind. Shared is the part that is an equal
	// share of what could not be told between overlapping calls.
	CPU    time.Duration `json:"cpu,omitempty"`
	Nested time.Duration `json:"nested,omitempty"`
	Shared time.Duration `json:"shared,omitempty"`
	// PeakRSS is the most that the processes of one call held together.
	PeakRSS int64 `json:"peak_rss,omitempty"`
	// Tmpfs sums what each call added to the sandbox's tmpfs.
	Tmpfs int64 `json:"tmpfs,omitempty"`
	// Cost is what the calls were said to cost, as a model's do, in billionths of a US dollar.
	Cost int64 `json:"cost,omitempty"`
	// Course divides the calls, in their order, into at most MaxStretches stretches.
	Course     []Stretch      `json:"course,omitempty"`
	Histograms CallHistograms `json:"histograms,omitzero"`
}

// Stretch is what consecutive calls did to memory in use: the RSS of the processes
// that outlived them, less what their allocators were known to hold free. Memory is
// the innermost call's alone.
type Stretch struct {
	Calls int64 `json:"calls,omitempty"`
	// Kept is what the calls left behind. Freed is what this mark's calls, in this
	// window or before it, had left and was given back meanwhile, by whomever.
	Kept  int64 `json:"kept,omitempty"`
	Freed int64 `json:"freed,omitempty"`
	// SharedKept and SharedFreed are the parts of those that belong to calls whose
	// memory could not be told from that of other marks, and so got an equal share.
	SharedKept  int64 `json:"shared_kept,omitempty"`
	SharedFreed int64 `json:"shared_freed,omitempty"`
}

// CallHistograms have one value for each call: nanoseconds, or bytes.
type CallHistograms struct {
	Wall Histogram `json:"wall,omitempty"`
	CPU  Histogram `json:"cpu,omitempty"`
	// Rise is how far the RSS of the call's processes rose above its level at the start.
	Rise Histogram `json:"rise,omitempty"`
	// Kept is what the call left behind, whether or not it was freed later.
	Kept Histogram `json:"kept,omitempty"`
}

// Retained is what the calls left behind and was not freed. Within one window it can be negative.
func (a *Activity) Retained() int64 {
	var kept, freed int64
	for _, stretch := range a.Course {
		kept, freed = plus(kept, stretch.Kept), plus(freed, stretch.Freed)
	}
	return kept - freed
}

// SharedRetained is the part of Retained that is only a share.
func (a *Activity) SharedRetained() int64 {
	var kept, freed int64
	for _, stretch := range a.Course {
		kept, freed = plus(kept, stretch.SharedKept), plus(freed, stretch.SharedFreed)
	}
	return kept - freed
}

// Span is the part of a call that lies in a window, or an event, which takes no time.
// Where a window has too many, a span runs from the first to the last of several calls of one mark.
type Span struct {
	Mark
	// Offset is from the window's start.
	Offset time.Duration `json:"offset,omitempty"`
	Wall   time.Duration `json:"wall,omitempty"`
	// Calls counts those that ended in the span. With 0, its call goes on in the next window.
	Calls int64 `json:"calls,omitempty"`
}
