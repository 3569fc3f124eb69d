package report

import (
	"cmp"
	"slices"

	"github.com/sandprof/sandprof/window"
)

// The kinds of findings, the gravest first.
const (
	FindingOOM           = "oom"
	FindingLeak          = "leak"
	FindingGrowth        = "growth"
	FindingFragmentation = "fragmentation"
	FindingTmpfsGrowth   = "tmpfs_growth"
	FindingSpike         = "spike"
	FindingInstallLoop   = "install_loop"
	FindingColdStart     = "cold_start"
	FindingCacheGrowth   = "cache_growth"
	FindingCheckpoints   = "checkpoint_mode"
	FindingPlateau       = "plateau"
)

var gravity = []string{
	FindingOOM, FindingLeak, FindingGrowth, FindingFragmentation, FindingTmpfsGrowth, FindingSpike,
	FindingInstallLoop, FindingColdStart, FindingCacheGrowth, FindingCheckpoints, FindingPlateau,
}

// judgedRuns is how many of the longest runs have their memory judged. Each starts afresh, so each is judged alone.
const judgedRuns = 64

// Finding is a diagnosis. Its Message gives the evidence and says what to do.
type Finding struct {
	Kind string `json:"kind"`
	// Tool is the tool or step that it blames, if any.
	Tool string `json:"tool,omitempty"`
	// Summary is the diagnosis in a few words.
	Summary  string   `json:"summary,omitempty"`
	Message  string   `json:"message,omitempty"`
	Evidence Evidence `json:"evidence,omitzero"`
}

// Evidence holds the figures behind a finding. Each kind sets those that it has.
type Evidence struct {
	// Figure names the memory that was judged: live_heap, heap, rss, sandbox, page_cache or tmpfs.
	Figure  string `json:"figure,omitempty"`
	Program string `json:"program,omitempty"`
	// Bytes and Seconds are the size of the problem, and Calls is how many calls it rests on.
	Bytes   int64   `json:"bytes,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Calls   int64   `json:"calls,omitempty"`

	BytesPerCall   int64 `json:"bytes_per_call,omitempty"`
	BytesPerSecond int64 `json:"bytes_per_second,omitempty"`
	FromBytes      int64 `json:"from_bytes,omitempty"`
	ToBytes        int64 `json:"to_bytes,omitempty"`
	HeldBytes      int64 `json:"held_bytes,omitempty"`
	LiveBytes      int64 `json:"live_bytes,omitempty"`

	LimitBytes     int64    `json:"limit_bytes,omitempty"`
	SecondsToLimit *float64 `json:"seconds_to_limit,omitempty"`
	TaskSeconds    float64  `json:"task_seconds,omitempty"`

	// Suspects are the tools among which a leak lies, if it cannot be put down to one.
	Suspects []string `json:"suspects,omitempty"`
	// Sites are the allocation sites that only ever grew, the largest first.
	Sites []Site `json:"sites,omitempty"`
	// Stack has its root first.
	Stack []Frame `json:"stack,omitempty"`
}

// findings follows the rest of s, which it quotes.
func (h *history) findings(s *Sandbox) []Finding {
	found := append([]Finding{}, slices.Concat(s.oomFinding(), s.installFindings(), h.coldStartFinding(), s.checkpointFinding())...)
	for _, r := range first(h.runs, judgedRuns) {
		j := newJudge(s, r.line())
		for _, f := range slices.Concat(j.leaks(), j.trend(), j.fragmentation(), j.spike(), j.files()) {
			if !slices.ContainsFunc(found, func(other Finding) bool { return other.Kind == f.Kind && other.Tool == f.Tool }) {
				found = append(found, f)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Compare(slices.Index(gravity, a.Kind), slices.Index(gravity, b.Kind))
	})
	return found
}

// judge looks at the memory of one line of history.
type judge struct {
	*Sandbox
	windows []*window.Window
	slices  []window.Slice
	// calls are its tools, or else its steps, or else its phases.
	calls []*window.Activity
}

func newJudge(s *Sandbox, line []*window.Window) *judge {
	j, sums := &judge{Sandbox: s, windows: line}, activitySums{}
	for _, w := range line {
		j.slices = append(j.slices, w.Slices()...)
		for i := range w.Marks.Activities {
			sums.add(&w.Marks.Activities[i], w.Marks.Activities[i].Mark)
		}
	}
	if j.calls = sums.ofKind(window.KindTool); len(j.calls) == 0 {
		j.calls = slices.Concat(sums.ofKind(window.KindStep), sums.ofKind(window.KindPhase))
	}
	return j
}

// lastMemory returns the last reading in which the heap was at least so large, or an empty one.
func (j *judge) lastMemory(leastHeap int64) *window.Memory {
	for _, w := range slices.Backward(j.windows) {
		if w.Memory.Heap != nil && w.Memory.Heap.Last >= leastHeap {
			return &w.Memory
		}
	}
	return &window.Memory{}
}

// Site is a call stack, root first, and what it allocated and still held while allocations were traced.
type Site struct {
	Program string  `json:"program"`
	Bytes   int64   `json:"bytes"`
	Stack   []Frame `json:"stack"`
}
