package window

import "time"

// Memory holds figures that are never mixed. Each is nil where it is unknown.
type Memory struct {
	// RSS sums the workload's processes, so a shared page counts in each of them.
	// PSS divides such a page among them.
	RSS *Gauge `json:"rss,omitempty"`
	PSS *Gauge `json:"pss,omitempty"`
	// Heap is what allocators hold resident: Classes.Heap plus Classes.Anonymous, and what
	// they have gained since. Its Last, like Classes, is from before the workload began to exit.
	Heap    *Gauge   `json:"heap,omitempty"`
	Classes *Classes `json:"classes,omitempty"`
	// Live is the part of Heap that is in use. It is nil unless nearly all of Heap
	// is with allocators that can be read. Its Last is from the same time as Heap's.
	Live *Gauge `json:"live,omitempty"`
	// Allocators is the last reading of those that hold most, the largest first.
	Allocators []Allocator `json:"allocators,omitempty"`

	// Sandbox is all that the sandbox is charged for. Cache (page cache without
	// tmpfs) and Tmpfs are parts of it, and WorkingSet is it without inactive cache.
	Sandbox    *Gauge `json:"sandbox,omitempty"`
	WorkingSet *Gauge `json:"working_set,omitempty"`
	Cache      *Gauge `json:"cache,omitempty"`
	Tmpfs      *Gauge `json:"tmpfs,omitempty"`
	// Limit is the sandbox's, in bytes, and 0 where it has none or it is unknown.
	Limit int64 `json:"limit,omitempty"`
	// Machine is all the memory that the guest's kernel has, which may be a host's.
	Machine int64 `json:"machine,omitempty"`
}

// Gauge is one memory figure over a window, in bytes.
type Gauge struct {
	// Source names where the figure was read.
	Source string `json:"source,omitempty"`
	Peak   int64  `json:"peak"`
	// PeakProgram is the program that did most to cause the peak, where known.
	PeakProgram string `json:"peak_program,omitempty"`
	Last        int64  `json:"last"`
	// ByteSeconds is the figure's integral over the window.
	ByteSeconds int64 `json:"byte_seconds,omitempty"`
}

// Classes divides the workload's resident memory by kind of mapping, in bytes.
type Classes struct {
	// Heap is the brk heap and malloc's thread arenas.
	Heap int64 `json:"heap,omitempty"`
	// Anonymous is all other private anonymous memory: large blocks and runtimes' own arenas.
	Anonymous int64 `json:"anonymous,omitempty"`
	File      int64 `json:"file,omitempty"`
	Shared    int64 `json:"shared,omitempty"`
	Stack     int64 `json:"stack,omitempty"`
}

// MaxAllocators bounds Memory.Allocators.
const MaxAllocators = 8

// Allocator is one allocator in all the processes of a program, in bytes.
type Allocator struct {
	Program string `json:"program"`
	// Name is empty for memory whose allocator cannot be read. Live is then unknown.
	Name string `json:"name,omitempty"`
	Held int64  `json:"held"`
	Live int64  `json:"live,omitempty"`
}

// MaxOOMKills bounds Window.OOMKills; beyond it, the latest kill's Count stands for those left out.
const MaxOOMKills = 8

// OOMKill records that the kernel killed part of the workload for want of memory.
type OOMKill struct {
	At Instant `json:"at"`
	// Count is the number of processes killed.
	Count int64 `json:"count"`
	// Program, RSS and Stack (root first) are the victim's when it was last seen.
	Program string        `json:"program,omitempty"`
	RSS     int64         `json:"rss,omitempty"`
	Age     time.Duration `json:"age,omitempty"`
	Stack   []Frame       `json:"stack,omitempty"`
	// Sandbox is the last reading of sandbox memory before the kill.
	Sandbox int64 `json:"sandbox,omitempty"`
}
