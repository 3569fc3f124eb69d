// Package report turns windows into totals and trends, and renders them.
//
// A value that is unknown is nil or empty, and is left out of the JSON form.
package report

import (
	"time"

	"github.com/sandprof/sandprof/internal/job"
)

// Report holds the sandboxes of a source, the one that used most CPU first.
type Report struct {
	Sandboxes []Sandbox `json:"sandboxes,omitzero"`
	// Cost and WhatIf are set by Price and Project.
	Cost   *Spend  `json:"cost,omitempty"`
	WhatIf *WhatIf `json:"what_if,omitempty"`
	// Fleet is about the sandboxes as one job. It is set by whoever asks that question.
	Fleet *job.Answer `json:"fleet,omitempty"`
	// LeftOut names those that a collector has too much of to add to a report on many.
	LeftOut []string `json:"left_out,omitempty"`
}

// Sandbox combines all streams that share a sandbox id.
type Sandbox struct {
	ID       string            `json:"id"`
	Tier     string            `json:"tier,omitempty"`
	Runtime  string            `json:"runtime,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	CPUs     int               `json:"cpus,omitempty"`
	Start    time.Time         `json:"start,omitzero"`
	End      time.Time         `json:"end,omitzero"`

	// WithoutAgent means that all came from other tools, so figures that only an agent has, such as idle time, are unknown.
	WithoutAgent bool `json:"without_agent,omitempty"`

	// Runs counts the starts of an agent. Program, ExitCode and ExitSignal are the last run's.
	Runs       int    `json:"runs,omitempty"`
	Program    string `json:"program,omitempty"`
	ExitCode   *int   `json:"exit_code,omitempty"`
	ExitSignal int    `json:"exit_signal,omitempty"`
	// OOMKilled is nil where a kill cannot be told from any other SIGKILL.
	OOMKilled *bool `json:"oom_killed,omitempty"`
	// OOMKillCount counts the processes killed, and OOMKills describes the latest.
	OOMKillCount int64     `json:"oom_kill_count,omitempty"`
	OOMKills     []OOMKill `json:"oom_kills,omitempty"`

	// WallSeconds is the time in which any run was live, and IdleSeconds the part of
	// it in which all were idle. Paused and unobserved time lie outside it.
	WallSeconds       float64 `json:"wall_seconds"`
	IdleSeconds       float64 `json:"idle_seconds"`
	PausedSeconds     float64 `json:"paused_seconds,omitempty"`
	UnobservedSeconds float64 `json:"unobserved_seconds,omitempty"`

	CPU       CPU        `json:"cpu"`
	Programs  []Program  `json:"programs,omitempty"`
	Functions []Function `json:"functions,omitempty"`
	Blocked   *Blocked   `json:"blocked,omitempty"`
	Memory    Memory     `json:"memory"`

	// Disk is what reached storage, Calls what passed through read and write
	// calls, and Network the traffic of the sandbox's network namespace.
	Disk    *Flow `json:"disk,omitempty"`
	Calls   *Flow `json:"io_calls,omitempty"`
	Network *Flow `json:"network,omitempty"`

	Histograms Histograms `json:"histograms,omitzero"`
	// Trend divides WallSeconds into equal steps.
	Trend []Step `json:"trend,omitempty"`

	Snapshots

	// Overhead and Host are set where the sandbox was also measured from outside.
	Overhead *Overhead `json:"overhead,omitempty"`
	Host     *Host     `json:"host,omitempty"`
	// ClockOffsetSeconds is what a collector has added to the guest's clock, which was that wrong.
	ClockOffsetSeconds float64 `json:"clock_offset_seconds,omitempty"`

	// Tools holds the steps if no tool was marked; otherwise Steps has those from before the first.
	Tools    []Activity `json:"tools,omitzero"`
	Steps    []Activity `json:"steps,omitempty"`
	Phases   []Activity `json:"phases,omitempty"`
	Waits    []Activity `json:"waits,omitempty"`
	Installs []Activity `json:"installs,omitempty"`
	Marks    *Marks     `json:"marks,omitempty"`
	Waiting  *Waiting   `json:"waiting,omitempty"`

	// Metering is set by Metered. Price then sets Cost, or says in CostUnknown why it cannot, and which flags would help.
	Metering    *Metering `json:"metering,omitempty"`
	Cost        *Cost     `json:"cost,omitempty"`
	CostUnknown string    `json:"cost_unknown,omitempty"`

	// GrowingSites are the traced allocation sites that only ever grew, the largest first.
	GrowingSites []Site `json:"growing_sites,omitempty"`
	// Findings has the gravest first.
	Findings []Finding `json:"findings,omitzero"`
	Notes    []Note    `json:"notes,omitempty"`
	Agent    Agent     `json:"agent,omitzero"`
	Delivery Delivery  `json:"delivery"`
}

// CPU is the workload's CPU time. ByProgram sums to TotalSeconds, which is without AgentSeconds.
type CPU struct {
	TotalSeconds float64            `json:"total_seconds"`
	ByProgram    map[string]float64 `json:"by_program"`
	AgentSeconds float64            `json:"agent_seconds"`
	// HostSeconds is all that the host spent on the sandbox, overhead included.
	HostSeconds *float64 `json:"host_seconds,omitempty"`
	// WithoutFunction is the CPU of named programs whose stacks end in no function.
	WithoutFunction []Unresolved `json:"without_function,omitempty"`
}

// Unresolved is the CPU under one bracketed frame.
type Unresolved struct {
	Frame   string  `json:"frame"`
	Seconds float64 `json:"seconds"`
	// Programs names the largest contributors first.
	Programs []string `json:"programs"`
}

// Program is what all processes of one executable used.
type Program struct {
	Name       string  `json:"name"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Processes  int64   `json:"processes,omitempty"`
	// PeakRSSBytes is the most that any one of them held.
	PeakRSSBytes int64  `json:"peak_rss_bytes,omitempty"`
	StackSource  string `json:"stack_source,omitempty"`
}

// Function is the CPU that a function used itself, without its callees.
type Function struct {
	Name string `json:"name"`
	File string `json:"file,omitempty"`
	// Line is its hottest, if lines are known.
	Line        int     `json:"line,omitempty"`
	SelfSeconds float64 `json:"self_seconds"`
	// KernelSeconds is the part of that which it is known to have spent in the kernel.
	KernelSeconds float64 `json:"kernel_seconds,omitempty"`
	Samples       int64   `json:"samples,omitempty"`
}

// Memory holds figures that are never mixed. The first five repeat the gauges' headline values.
type Memory struct {
	RSSPeakBytes     int64 `json:"rss_peak_bytes,omitempty"`
	PSSPeakBytes     int64 `json:"pss_peak_bytes,omitempty"`
	SandboxPeakBytes int64 `json:"sandbox_peak_bytes,omitempty"`
	HeapHeldBytes    int64 `json:"heap_held_bytes,omitempty"`
	HeapLiveBytes    int64 `json:"heap_live_bytes,omitempty"`
	LimitBytes       int64 `json:"limit_bytes,omitempty"`

	RSS        *Gauge   `json:"rss,omitempty"`
	PSS        *Gauge   `json:"pss,omitempty"`
	Heap       *Gauge   `json:"heap,omitempty"`
	Live       *Gauge   `json:"live,omitempty"`
	Classes    *Classes `json:"classes,omitempty"`
	Sandbox    *Gauge   `json:"sandbox,omitempty"`
	WorkingSet *Gauge   `json:"working_set,omitempty"`
	Cache      *Gauge   `json:"cache,omitempty"`
	Tmpfs      *Gauge   `json:"tmpfs,omitempty"`

	// Allocators is the last reading of those that hold most, the largest first.
	Allocators []Allocator `json:"allocators,omitempty"`
}

// Allocator is one allocator in all the processes of a program.
type Allocator struct {
	Program string `json:"program"`
	// Name is "unknown", and LiveBytes nil, for memory whose allocator cannot be read.
	Name      string `json:"name"`
	HeldBytes int64  `json:"held_bytes"`
	LiveBytes *int64 `json:"live_bytes,omitempty"`
}

// Gauge is one memory figure over the sandbox's life.
type Gauge struct {
	Source      string `json:"source,omitempty"`
	PeakBytes   int64  `json:"peak_bytes"`
	PeakProgram string `json:"peak_program,omitempty"`
	MeanBytes   int64  `json:"mean_bytes,omitempty"`
	LastBytes   int64  `json:"last_bytes"`
}

// Classes divides resident memory by kind of mapping, at the last reading.
type Classes struct {
	HeapBytes      int64 `json:"heap_bytes"`
	AnonymousBytes int64 `json:"anonymous_bytes"`
	FileBytes      int64 `json:"file_bytes"`
	SharedBytes    int64 `json:"shared_bytes"`
	StackBytes     int64 `json:"stack_bytes"`
}

// OOMKill is a kill for want of memory, with the victim as it was last seen.
type OOMKill struct {
	At           time.Time `json:"at"`
	Count        int64     `json:"count"`
	Program      string    `json:"program,omitempty"`
	RSSBytes     int64     `json:"rss_bytes,omitempty"`
	AgeSeconds   float64   `json:"age_seconds,omitempty"`
	SandboxBytes int64     `json:"sandbox_bytes,omitempty"`
	// Stack has its root first.
	Stack []Frame `json:"stack,omitempty"`
}

// Frame is one level of a stack.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

// Flow counts bytes read or received, and bytes written or sent.
type Flow struct {
	InBytes  int64 `json:"in_bytes"`
	OutBytes int64 `json:"out_bytes"`
}

// Histograms summarises the windows' distributions. CPUCores, RSSBytes and
// IdleGapSeconds are nil where runs overlap, because theirs cannot be combined.
type Histograms struct {
	// CPUCores, RSSBytes and SandboxBytes have one value for each second.
	CPUCores        *Distribution `json:"cpu_cores,omitempty"`
	RSSBytes        *Distribution `json:"rss_bytes,omitempty"`
	SandboxBytes    *Distribution `json:"sandbox_bytes,omitempty"`
	LifetimeSeconds *Distribution `json:"process_lifetime_seconds,omitempty"`
	IdleGapSeconds  *Distribution `json:"idle_gap_seconds,omitempty"`
	ToolCallSeconds *Distribution `json:"tool_call_seconds,omitempty"`
}

// Distribution summarises a histogram. Its quantiles are within one bucket, 19%, of the truth.
type Distribution struct {
	Count int64   `json:"count"`
	Mean  float64 `json:"mean"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
}

// Histogram is a distribution with its buckets.
type Histogram struct {
	Distribution
	// Highest is the mean of the last bucket.
	Highest float64  `json:"highest"`
	Buckets []Bucket `json:"buckets"`
}

// Bucket counts the values up to UpTo that are in no earlier bucket.
type Bucket struct {
	UpTo  float64 `json:"up_to"`
	Count int64   `json:"count"`
}

// Step is the mean CPU and the highest memory in one part of the trend.
type Step struct {
	CPUCores     float64 `json:"cpu_cores"`
	RSSBytes     int64   `json:"rss_bytes,omitempty"`
	SandboxBytes int64   `json:"sandbox_bytes,omitempty"`
}

// Note says what an agent could not see, and why.
type Note struct {
	Topic    string   `json:"topic"`
	Programs []string `json:"programs,omitempty"`
	Reason   string   `json:"reason"`
}

// Agent is the profiler's own work; its CPU is CPU.AgentSeconds.
type Agent struct {
	// PeakAnonymousBytes is the most that any one run's agent held.
	PeakAnonymousBytes int64 `json:"peak_anonymous_bytes,omitempty"`
	// PeakBuffersBytes is the most that its perf rings, eBPF maps and symbol caches held.
	PeakBuffersBytes int64   `json:"peak_buffers_bytes,omitempty"`
	Samples          int64   `json:"samples"`
	TornSamples      int64   `json:"torn_samples"`
	ThrottledSeconds float64 `json:"throttled_seconds"`
}

// Delivery says how much of the record arrived.
type Delivery struct {
	// Windows counts originals, whether or not they were merged since.
	Windows uint64 `json:"windows"`
	Missing uint64 `json:"missing"`
	// MissingSeconds is the part of WallSeconds that missing windows cover.
	MissingSeconds float64 `json:"missing_seconds,omitempty"`
	// Corrupt counts the whole source's damaged records, since they name no sandbox.
	Corrupt  int `json:"corrupt"`
	Branches int `json:"branches"`
	// Unfinished counts the streams without a last window.
	Unfinished int `json:"unfinished"`
	// Waiting counts, by export, the windows that it has yet to send, and Dropped those that it gave up on.
	Waiting map[string]uint64 `json:"waiting,omitempty"`
	Dropped map[string]uint64 `json:"dropped,omitempty"`
}
