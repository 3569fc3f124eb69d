package report

// The kinds of findings.
const (
	FindingOOM           = "oom"
	FindingGrowth        = "growth"
	FindingLeak          = "leak"
	FindingFragmentation = "fragmentation"
	FindingTmpfsGrowth   = "tmpfs_growth"
	FindingSpike         = "spike"
	FindingInstallLoop   = "install_loop"
	FindingColdStart     = "cold_start"
	FindingCacheGrowth   = "cache_growth"
	FindingPlateau       = "plateau"
)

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

	// Sites are the allocation sites that only ever grew, the largest first.
	Sites []Site `json:"sites,omitempty"`
	// Stack has its root first.
	Stack []Frame `json:"stack,omitempty"`
}

// Site is a call stack, root first, and what it allocated and still held while allocations were traced.
type Site struct {
	Program string  `json:"program"`
	Bytes   int64   `json:"bytes"`
	Stack   []Frame `json:"stack"`
}
