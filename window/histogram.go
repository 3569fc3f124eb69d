package window

import (
	"cmp"
	"math"
	"slices"
)

// Histograms keep the distributions that a window's sums would hide.
type Histograms struct {
	// CPUPerSecond has one value for each second of the stream: the nanoseconds
	// of CPU used in it. A second belongs to the window in which it ends,
	// or which follows it if the workload ran unseen.
	CPUPerSecond Histogram `json:"cpu_per_second,omitempty"`
	// RSSPerSecond and SandboxPerSecond have each second's highest reading, in bytes.
	RSSPerSecond     Histogram `json:"rss_per_second,omitempty"`
	SandboxPerSecond Histogram `json:"sandbox_per_second,omitempty"`
	// PeakPerSecond has, for each second, the stream's highest reading so far: of
	// sandbox memory, or of RSS without it. The others do not keep which second came first.
	PeakPerSecond Histogram `json:"peak_per_second,omitempty"`
	// Lifetimes, IdleGaps and ToolCalls have the nanoseconds that each process,
	// idle stretch and tool call lasted, in the window in which it ended.
	Lifetimes Histogram `json:"lifetimes,omitempty"`
	IdleGaps  Histogram `json:"idle_gaps,omitempty"`
	ToolCalls Histogram `json:"tool_calls,omitempty"`
}

// bucketsPerDoubling makes the boundaries those of an OpenTelemetry exponential
// histogram of scale 2: each is 19% above the last.
const bucketsPerDoubling = 4

// Histogram holds its non-empty buckets in rising order.
type Histogram []Bucket

// Bucket holds the values above 2^((Index-1)/4) and up to 2^(Index/4).
// Bucket 0 holds 0 and 1.
type Bucket struct {
	Index int   `json:"i"`
	Count int64 `json:"n"`
	Sum   int64 `json:"sum,omitempty"`
}

// UpTo is the largest value that the bucket may hold.
func (b Bucket) UpTo() float64 { return math.Exp2(float64(b.Index) / bucketsPerDoubling) }

// Observe adds count observations of value.
func (h *Histogram) Observe(value, count int64) {
	if count <= 0 {
		return
	}
	value = max(value, 0)
	index := int(math.Ceil(math.Log2(float64(max(value, 1))) * bucketsPerDoubling))
	h.add(Bucket{Index: index, Count: count, Sum: value * count})
}

// Add adds all of other's observations.
func (h *Histogram) Add(other Histogram) {
	for _, bucket := range other {
		h.add(bucket)
	}
}

func (h *Histogram) add(bucket Bucket) {
	at, found := slices.BinarySearchFunc(*h, bucket.Index, func(b Bucket, index int) int {
		return cmp.Compare(b.Index, index)
	})
	if !found {
		*h = slices.Insert(*h, at, bucket)
		return
	}
	(*h)[at].Count += bucket.Count
	(*h)[at].Sum += bucket.Sum
}

// Total returns the number of observations and their sum.
func (h Histogram) Total() (count, sum int64) {
	for _, bucket := range h {
		count += bucket.Count
		sum += bucket.Sum
	}
	return count, sum
}

// Quantile returns the mean of the bucket that holds quantile q, or 0 if h is empty.
func (h Histogram) Quantile(q float64) int64 {
	count, _ := h.Total()
	rank := int64(math.Ceil(q * float64(count)))
	for _, bucket := range h {
		if rank -= bucket.Count; rank <= 0 && bucket.Count > 0 {
			return bucket.Sum / bucket.Count
		}
	}
	return 0
}
