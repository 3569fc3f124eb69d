// Package window defines the one record that sandprof stores and sends:
// everything about one sandbox over one stretch of time, already aggregated.
//
// In the stored form, instants are Unix nanoseconds and durations nanoseconds.
// What could not be measured is absent, never zero, and a Note says why.
package window

import (
	"crypto/sha256"
	"time"

	"github.com/google/pprof/profile"
)

// Instant is a wall-clock time in Unix nanoseconds, as the guest told it.
type Instant int64

// InstantOf converts t.
func InstantOf(t time.Time) Instant { return Instant(t.UnixNano()) }

// Time converts i.
func (i Instant) Time() time.Time { return time.Unix(0, int64(i)) }

// Add returns the instant d after i.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration { return time.Duration(i - earlier) }

// Window is an original, as an agent closed it, or a block of merged originals.
type Window struct {
	// ID is the hash of the stored bytes. Encode and Decode set it.
	ID ID `json:"-"`
	// Arrival is set in a window that comes from a collector; see Place.
	Arrival Arrival `json:"-"`

	Sandbox Sandbox `json:"sandbox"`
	Link

	// Start and Wall give the stretch covered. Within a stream each window starts
	// where the one before it ended, unless AfterBreak is set.
	Start Instant       `json:"start"`
	Wall  time.Duration `json:"wall"`
	// Idle is the part of Wall in which the workload used next to no CPU.
	Idle time.Duration `json:"idle,omitempty"`
	// Paused is the time before Start in which the sandbox was frozen, and
	// Unobserved the time before Start in which the workload ran but the agent did not.
	Paused     time.Duration `json:"paused,omitempty"`
	Unobserved time.Duration `json:"unobserved,omitempty"`

	// Programs holds all of the workload's CPU, by executable name. CPU of
	// unknown origin has a name in square brackets.
	Programs map[string]Program `json:"programs,omitempty"`
	// Stacks holds the same CPU by stack, and the waits; see StackBuilder. It is nil when there were neither.
	Stacks *profile.Profile `json:"-"`
	// Summed means that Gather has put the stacks into a Stream's Sums instead.
	Summed bool `json:"-"`

	Memory     Memory     `json:"memory,omitzero"`
	Transfers  Transfers  `json:"transfers,omitzero"`
	Histograms Histograms `json:"histograms,omitzero"`
	// Timeline divides the window into at most MaxSlices consecutive slices.
	Timeline []Slice `json:"timeline,omitempty"`

	// Caller is the place in a trace from which the run was started, if it was told one.
	Caller      TraceContext `json:"caller,omitzero"`
	Marks       Marks        `json:"marks,omitzero"`
	Waiting     Waiting      `json:"waiting,omitzero"`
	Allocations []Allocation `json:"allocations,omitempty"`

	OOMKills []OOMKill `json:"oom_kills,omitempty"`
	// Exit is set in the last window of a wrapped command.
	Exit *Exit `json:"exit,omitempty"`

	Agent Agent  `json:"agent,omitzero"`
	Notes []Note `json:"notes,omitempty"`

	// Host is set only in a window that was measured from outside the sandbox.
	Host *Host `json:"host,omitempty"`
	// Foreign names the protocol by which a sender other than an agent delivered what the window holds.
	Foreign string `json:"foreign,omitempty"`

	// Evicted is set only in a ring's ledger.
	Evicted *Evicted `json:"evicted,omitempty"`
}

// End is the instant at which the window closed.
func (w *Window) End() Instant { return w.Start.Add(w.Wall) }

// CPU is the workload's CPU time in the window, without the agent's.
func (w *Window) CPU() time.Duration {
	var total time.Duration
	for _, program := range w.Programs {
		total += program.CPU
	}
	return total
}

// Sandbox names the place that a window describes.
type Sandbox struct {
	ID string `json:"id"`
	// Tier is none, container, gvisor, microvm or wasm.
	Tier string `json:"tier,omitempty"`
	// Runtime is what does the isolating, such as runc or firecracker.
	Runtime  string            `json:"runtime,omitempty"`
	Provider string            `json:"provider,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	// CPUs is how many processors the workload may run on.
	CPUs int `json:"cpus,omitempty"`
	// CPULimit is its quota in thousandths of a processor, if it has one that CPUs does not tell.
	CPULimit int `json:"cpu_limit,omitempty"`
	// Checkpoints is CheckpointsFull or CheckpointsIncremental, if the agent was told.
	Checkpoints string `json:"checkpoints,omitempty"`
}

// Link places a window in its stream's chain.
type Link struct {
	// Stream is drawn at random each time an agent starts.
	Stream string `json:"stream"`
	// Seq numbers a stream's originals from 0. A block has that of its first.
	Seq uint64 `json:"seq"`
	// Level is 0 for an original. A block lies within the aligned range of
	// 2^Level sequence numbers that holds Seq.
	Level uint8 `json:"level,omitempty"`
	// Merged is the number of originals in a block, and 0 for an original.
	Merged uint64 `json:"merged,omitempty"`
	// Parent is the id of the original before Seq.
	Parent ID `json:"parent,omitzero"`
	// Tip is, for a block, the id of its last original.
	Tip ID `json:"tip,omitzero"`
	// Nonce is drawn when the window opens, so that clones of a snapshot agree on
	// the window that was open and differ in every later one.
	Nonce string `json:"nonce,omitempty"`
	// AfterBreak marks the first window after a checkpoint, a pause, a restore or
	// a clock step. No block spans a break.
	AfterBreak bool `json:"after_break,omitempty"`
	// Last marks the end of a stream that was closed in order.
	Last bool `json:"last,omitempty"`
	// Totals run from the stream's start to this window's end, so that the size
	// of a loss is known.
	Totals Totals `json:"totals"`
}

// RunSpan is the place of the stream's run in the trace of its caller, or else in one of its own.
func (l *Link) RunSpan(caller TraceContext) TraceContext {
	sum := sha256.Sum256([]byte(l.Stream))
	span := TraceContext{Trace: [16]byte(sum[:16]), Span: [8]byte(sum[16:24]), Sampled: true}
	if !caller.IsZero() {
		span.Trace, span.Sampled = caller.Trace, caller.Sampled
	}
	return span
}

// Originals is the number of originals that the window stands for.
func (l *Link) Originals() uint64 { return max(l.Merged, 1) }

// NextSeq is the sequence number of the original that follows the window.
func (l *Link) NextSeq() uint64 { return l.Seq + l.Originals() }

// LastID is the id of the window's last original, which the next one names as its parent.
func (w *Window) LastID() ID {
	if w.Merged == 0 {
		return w.ID
	}
	return w.Tip
}

// Evicted is what a full ring had to delete and no stream's running totals
// still show. The window that carries it, the ledger, covers no time and keeps
// only the memory peaks of what was deleted. A ledger replaces all those of its
// stream that have a lower Seq.
type Evicted struct {
	// Windows counts originals, and Totals is what they held.
	Windows uint64 `json:"windows,omitempty"`
	Totals  Totals `json:"totals"`
	// Damaged counts the unreadable records that were cleared away.
	Damaged int `json:"damaged,omitempty"`
	// Files names the ring files that the ledger's own file replaces.
	Files []string `json:"files,omitempty"`
}

// Totals are a stream's running sums.
type Totals struct {
	Wall     time.Duration `json:"wall"`
	CPU      time.Duration `json:"cpu,omitempty"`
	AgentCPU time.Duration `json:"agent_cpu,omitempty"`
	// Dropped counts, by export name, the earlier windows that it gave up on.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
}

// MaxPrograms bounds Window.Programs; the smallest are folded into OtherPrograms.
const (
	MaxPrograms   = 256
	OtherPrograms = "[other programs]"
)

// Program is what all processes of one executable used.
type Program struct {
	CPU time.Duration `json:"cpu"`
	// Processes counts those that began to run the program in this window.
	Processes int64 `json:"processes,omitempty"`
	// PeakRSS is the most that any one of them held, in bytes.
	PeakRSS int64 `json:"peak_rss,omitempty"`
}

// Transfers holds the bytes moved in a window.
type Transfers struct {
	// Disk is what the workload moved from and to storage.
	Disk *Flow `json:"disk,omitempty"`
	// Calls is what it passed through read and write calls, cached files and pipes included.
	Calls *Flow `json:"calls,omitempty"`
	// Network is the traffic of the whole network namespace, without loopback.
	// Like sandbox memory, it does not add across streams.
	Network *Flow `json:"network,omitempty"`
}

// Flow is a count of bytes in each direction.
type Flow struct {
	In  int64 `json:"in,omitempty"`
	Out int64 `json:"out,omitempty"`
}

// MaxSlices bounds Window.Timeline.
const MaxSlices = 32

// Slice is a part of a window. Slices keep the trend when windows are merged,
// and let overlapping streams be laid over each other. Their Wall, Idle and CPU
// sum to the window's. Memory figures are the highest in the slice, in bytes, and
// 0 where the window has no such gauge.
type Slice struct {
	Wall    time.Duration `json:"wall"`
	Idle    time.Duration `json:"idle,omitempty"`
	CPU     time.Duration `json:"cpu,omitempty"`
	RSS     int64         `json:"rss,omitempty"`
	PSS     int64         `json:"pss,omitempty"`
	Heap    int64         `json:"heap,omitempty"`
	Sandbox int64         `json:"sandbox,omitempty"`
	Live    int64         `json:"live,omitempty"`
	Cache   int64         `json:"cache,omitempty"`
	Tmpfs   int64         `json:"tmpfs,omitempty"`
	// HeapLow and LiveLow are the lowest readings above 0. They show a trend that spikes would hide.
	HeapLow int64 `json:"heap_low,omitempty"`
	LiveLow int64 `json:"live_low,omitempty"`
	// BusyWait is the time outside Idle that the workload marked as a wait, while it ran no tool.
	BusyWait time.Duration `json:"busy_wait,omitempty"`
}

// Waiting is the memory that was held in the slices' Idle and BusyWait time.
type Waiting struct {
	RSSByteSeconds     int64 `json:"rss_byte_seconds,omitempty"`
	SandboxByteSeconds int64 `json:"sandbox_byte_seconds,omitempty"`
}

// Exit is how a wrapped command ended.
type Exit struct {
	Program string `json:"program,omitempty"`
	// Code is the status as a shell shows it: 128 plus the signal, if one killed it.
	Code   int `json:"code"`
	Signal int `json:"signal,omitempty"`
}

// Agent is the profiler's own work in a window.
type Agent struct {
	// CPU is that of all the agent's processes, as the guest measured it.
	CPU time.Duration `json:"cpu,omitempty"`
	// PeakAnonymous is the highest reading of their anonymous memory, in bytes.
	PeakAnonymous int64 `json:"peak_anonymous,omitempty"`
	// PeakBuffers is the most that perf rings, eBPF maps and symbol caches held, beside that.
	PeakBuffers int64 `json:"peak_buffers,omitempty"`
	// Samples counts stacks read, and Torn those that moved while being read.
	Samples int64 `json:"samples,omitempty"`
	Torn    int64 `json:"torn,omitempty"`
	// Throttled is the time in which the CPU budget held the rate down.
	Throttled time.Duration `json:"throttled,omitempty"`
	// StackSources names, by program, where its stacks came from.
	StackSources map[string]string `json:"stack_sources,omitempty"`
}

// MaxNotes bounds Window.Notes.
const MaxNotes = 32

// Note says what could not be seen, and why.
type Note struct {
	Topic Topic `json:"topic"`
	// Program is set when the note concerns only one.
	Program string `json:"program,omitempty"`
	// Reason is a lower-case clause that ends with the way out, if there is one.
	Reason string `json:"reason"`
}

// Topic is the figure that a note explains.
type Topic string

// The topics of notes.
const (
	TopicStacks        Topic = "stacks"
	TopicProcesses     Topic = "processes"
	TopicPSS           Topic = "pss"
	TopicHeap          Topic = "heap"
	TopicLiveHeap      Topic = "live_heap"
	TopicAllocations   Topic = "allocations"
	TopicMarks         Topic = "marks"
	TopicSandboxMemory Topic = "sandbox_memory"
	TopicOOM           Topic = "oom"
	TopicDisk          Topic = "disk"
	TopicNetwork       Topic = "network"
	TopicHost          Topic = "host"
)
