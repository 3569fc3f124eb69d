package price

import (
	"cmp"
	"slices"
)

// Usage is all that any model needs to know of what a sandbox did. Those of stretches of time add up to that of the whole.
type Usage struct {
	// Seconds is the time in which the sandbox ran, on each of its branches. The next four are separate parts of it.
	Seconds           float64 `json:"seconds"`
	WaitingSeconds    float64 `json:"waiting_seconds,omitempty"`
	WarmPoolSeconds   float64 `json:"warm_pool_seconds,omitempty"`
	CheckpointSeconds float64 `json:"checkpoint_seconds,omitempty"`
	// UnprofiledSeconds is time that the host saw and no agent did.
	UnprofiledSeconds float64 `json:"unprofiled_seconds,omitempty"`
	// PausedSeconds, and BetweenRunsSeconds in which nobody saw the sandbox, lie outside Seconds.
	PausedSeconds      float64 `json:"paused_seconds,omitempty"`
	BetweenRunsSeconds float64 `json:"between_runs_seconds,omitempty"`

	CPU    CPU    `json:"cpu"`
	Memory Memory `json:"memory,omitzero"`
	// IdleGaps has the seconds that each idle stretch lasted. It is empty where the provider would have paused a long one.
	IdleGaps Histogram `json:"idle_gaps,omitempty"`

	// EgressBytes was sent in NetworkSeconds, the time for which traffic is known.
	EgressBytes    float64 `json:"egress_bytes,omitempty"`
	NetworkSeconds float64 `json:"network_seconds,omitempty"`
	// ModelCalls is what marks said that their calls cost. It is no part of a bill.
	ModelCalls USD `json:"model_calls_usd,omitempty"`
}

// CPU is CPU time in separate parts. Where the host measured it, they sum to the host's figure.
type CPU struct {
	WorkloadSeconds   float64 `json:"workload_seconds"`
	ProfilerSeconds   float64 `json:"profiler_seconds,omitempty"`
	CheckpointSeconds float64 `json:"checkpoint_seconds,omitempty"`
	OverheadSeconds   float64 `json:"overhead_seconds,omitempty"`
	// UnprofiledSeconds is what the host counted in the guest, and the guest did not.
	UnprofiledSeconds float64 `json:"unprofiled_seconds,omitempty"`
	// HostSeconds is how much of the total the host measured.
	HostSeconds float64 `json:"host_seconds,omitempty"`
	// UnknownSeconds is the time for which nobody measured CPU.
	UnknownSeconds float64 `json:"unknown_seconds,omitempty"`

	// PerSecond has the CPU seconds used in each second. LooseSeconds is CPU that it lacks,
	// or has in seconds of their own although they were another run's too.
	PerSecond    Histogram `json:"per_second,omitempty"`
	LooseSeconds float64   `json:"loose_seconds,omitempty"`
}

// Total sums the parts.
func (c *CPU) Total() float64 {
	return c.WorkloadSeconds + c.ProfilerSeconds + c.CheckpointSeconds + c.OverheadSeconds + c.UnprofiledSeconds
}

// Memory is the memory that was used.
type Memory struct {
	// Basis is "sandbox", or "rss" where that is all that is known. It is empty if nothing is.
	Basis string `json:"basis,omitempty"`
	// ByteSeconds is the integral of the memory. The next two are parts of it.
	ByteSeconds         float64 `json:"byte_seconds,omitempty"`
	WaitingByteSeconds  float64 `json:"waiting_byte_seconds,omitempty"`
	ProfilerByteSeconds float64 `json:"profiler_byte_seconds,omitempty"`
	// PerSecond has each second's highest reading in bytes, and PeakSoFar the highest up to then. Both count Usage.Seconds.
	PerSecond Histogram `json:"per_second,omitempty"`
	PeakSoFar Histogram `json:"peak_so_far,omitempty"`
	// LooseByteSeconds is the most that these lack, where several runs' histograms could not be joined exactly.
	LooseByteSeconds float64 `json:"loose_byte_seconds,omitempty"`
}

// Add adds other, and keeps no part of it.
func (u *Usage) Add(other *Usage) {
	theirs := other.figures()
	for i, figure := range u.figures() {
		*figure += *theirs[i]
	}
	u.CPU.PerSecond.Add(other.CPU.PerSecond)
	u.Memory.PerSecond.Add(other.Memory.PerSecond)
	u.Memory.PeakSoFar.Add(other.Memory.PeakSoFar)
	u.IdleGaps.Add(other.IdleGaps)
	u.Memory.Basis = cmp.Or(other.Memory.Basis, u.Memory.Basis)
	u.ModelCalls = u.ModelCalls.Plus(other.ModelCalls)
}

func (u *Usage) figures() [21]*float64 {
	c, m := &u.CPU, &u.Memory
	return [...]*float64{
		&u.Seconds, &u.WaitingSeconds, &u.WarmPoolSeconds, &u.CheckpointSeconds, &u.UnprofiledSeconds, &u.PausedSeconds, &u.BetweenRunsSeconds,
		&c.WorkloadSeconds, &c.ProfilerSeconds, &c.CheckpointSeconds, &c.OverheadSeconds, &c.UnprofiledSeconds, &c.HostSeconds, &c.UnknownSeconds, &c.LooseSeconds,
		&m.ByteSeconds, &m.WaitingByteSeconds, &m.ProfilerByteSeconds, &m.LooseByteSeconds, &u.EgressBytes, &u.NetworkSeconds,
	}
}

// Histogram holds its buckets in rising order.
type Histogram []Bucket

// Bucket sums values from Low to High. Its Count need not be whole.
type Bucket struct {
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	Count float64 `json:"count"`
	Sum   float64 `json:"sum"`
}

// Add adds other's buckets, and keeps no part of it.
func (h *Histogram) Add(other Histogram) {
	for _, bucket := range other {
		at, found := slices.BinarySearchFunc(*h, bucket, func(a, b Bucket) int {
			return cmp.Or(cmp.Compare(a.High, b.High), cmp.Compare(a.Low, b.Low))
		})
		if found {
			(*h)[at].Count += bucket.Count
			(*h)[at].Sum += bucket.Sum
		} else if bucket.Count > 0 {
			*h = slices.Insert(*h, at, bucket)
		}
	}
}

// Above sums how far the values exceed a level, taking each to be its bucket's mean. The truth
// is more, by doubt at most: that is with each value at one end of its bucket or the other.
func (h Histogram) Above(level float64) (excess, doubt float64) {
	for _, b := range h {
		least := max(b.Sum-b.Count*level, 0)
		if excess += least; b.Low < level && level < b.High {
			atHigh := min(max(b.Sum-b.Count*b.Low, 0)/(b.High-b.Low), b.Count)
			doubt += max(atHigh*(b.High-level)-least, 0)
		}
	}
	return excess, doubt
}

func (h Histogram) sum() (total float64) {
	for _, b := range h {
		total += b.Sum
	}
	return total
}
