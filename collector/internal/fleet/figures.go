package fleet

import (
	"math"
	"slices"
	"sync"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// The keys of a stretch's sums. They are stored, so add new ones only at the end of the first block.
const (
	keySeconds = iota
	keyWaitingSeconds
	keyWarmPoolSeconds
	keyCheckpointSeconds
	keyUnprofiledSeconds
	keyPausedSeconds
	keyBetweenRunsSeconds
	keyNetworkSeconds
	keyUnknownSeconds
	keyByteSeconds
	keyWaitingByteSeconds
	keyProfilerByteSeconds
	keyLooseByteSeconds
	keyEgressBytes
	keyIdleSeconds
	// Those above count once for a sandbox, and those below for each of its runs.
	keyWorkloadCPU
	keyProfilerCPU
	keyCheckpointCPU
	keyOverheadCPU
	keyUnprofiledCPU
	keyHostCPU
	keyLooseCPU
	keyMissing
	keyMissingSeconds
	// keyOverheadByteSeconds is for keyOverheadSeconds, in which a host measured that memory.
	keyOverheadByteSeconds
	keyOverheadSeconds
	scalarCount
)

// From firstBucket on, each histogram has a count and a sum for each of its buckets.
const (
	firstBucket, bucketCount = 64, 256
	histogramKeys            = 2 * bucketCount
	firstMemoryBucket        = firstBucket + 2*histogramKeys
	keyCount                 = firstBucket + 4*histogramKeys
)

// scalars is nil at the keys that a Usage lacks.
func scalars(u *price.Usage) [scalarCount]*float64 {
	c, m := &u.CPU, &u.Memory
	return [scalarCount]*float64{
		keySeconds: &u.Seconds, keyWaitingSeconds: &u.WaitingSeconds, keyWarmPoolSeconds: &u.WarmPoolSeconds, keyCheckpointSeconds: &u.CheckpointSeconds,
		keyUnprofiledSeconds: &u.UnprofiledSeconds, keyPausedSeconds: &u.PausedSeconds, keyBetweenRunsSeconds: &u.BetweenRunsSeconds,
		keyNetworkSeconds: &u.NetworkSeconds, keyUnknownSeconds: &c.UnknownSeconds, keyEgressBytes: &u.EgressBytes,
		keyByteSeconds: &m.ByteSeconds, keyWaitingByteSeconds: &m.WaitingByteSeconds, keyProfilerByteSeconds: &m.ProfilerByteSeconds, keyLooseByteSeconds: &m.LooseByteSeconds,
		keyWorkloadCPU: &c.WorkloadSeconds, keyProfilerCPU: &c.ProfilerSeconds, keyCheckpointCPU: &c.CheckpointSeconds, keyOverheadCPU: &c.OverheadSeconds,
		keyUnprofiledCPU: &c.UnprofiledSeconds, keyHostCPU: &c.HostSeconds, keyLooseCPU: &c.LooseSeconds,
	}
}

func histograms(u *price.Usage) [4]*price.Histogram {
	return [...]*price.Histogram{&u.CPU.PerSecond, &u.IdleGaps, &u.Memory.PerSecond, &u.Memory.PeakSoFar}
}

// unitOf is what a window counts for one of a histogram's values: the first two are in seconds.
func unitOf(histogram int) float64 { return [...]float64{1e9, 1e9, 1, 1}[histogram] }

// bounds has the top of each bucket, after a 0.
var bounds = sync.OnceValue(func() (all *[bucketCount + 1]float64) {
	all = new([bucketCount + 1]float64)
	for i := range bucketCount {
		all[i+1] = window.Bucket{Index: i}.UpTo()
	}
	return all
})

// figures adds sums up. Its zero value is empty.
type figures struct {
	values [keyCount]float64
	// keys are those that have been added to.
	keys []uint16
}

func (f *figures) reset() {
	for _, key := range f.keys {
		f.values[key] = 0
	}
	f.keys = f.keys[:0]
}

func (f *figures) add(key uint16, value float64) {
	if value > 0 && value <= math.MaxFloat64 && key < keyCount {
		if f.values[key] == 0 {
			f.keys = append(f.keys, key)
		}
		f.values[key] += value
	}
}

func (f *figures) addSums(sums []store.Sum, share float64) {
	for _, sum := range sums {
		f.add(sum.Key, sum.Value*share)
	}
}

// addUsage takes only a share of what counts once for a sandbox.
func (f *figures) addUsage(u *price.Usage, share float64) {
	add := func(key int, value float64) {
		if key < keyWorkloadCPU || key >= firstMemoryBucket {
			value *= share
		}
		f.add(uint16(key), value)
	}
	for key, figure := range scalars(u) {
		if figure != nil {
			add(key, *figure)
		}
	}
	for i, histogram := range histograms(u) {
		for _, bucket := range *histogram {
			index, _ := slices.BinarySearch(bounds()[1:bucketCount], bucket.High*unitOf(i)*0.99)
			add(firstBucket+i*histogramKeys+2*index, bucket.Count)
			add(firstBucket+i*histogramKeys+2*index+1, bucket.Sum)
		}
	}
}

// appendTo appends the figures in the order of their keys.
func (f *figures) appendTo(sums []store.Sum) []store.Sum {
	slices.Sort(f.keys)
	sums = slices.Grow(sums, len(f.keys))
	for _, key := range f.keys {
		sums = append(sums, store.Sum{Key: key, Value: f.values[key]})
	}
	return sums
}

// restore makes u the usage that sums stand for, and reuses its histograms' memory.
func restore(u *price.Usage, sums []store.Sum, memoryBasis string) {
	figures, all, tops := scalars(u), histograms(u), bounds()
	for _, figure := range figures {
		if figure != nil {
			*figure = 0
		}
	}
	for _, histogram := range all {
		*histogram = (*histogram)[:0]
	}
	for i, sum := range sums {
		if sum.Key < scalarCount && figures[sum.Key] != nil {
			*figures[sum.Key] = sum.Value
		} else if at := int(sum.Key) - firstBucket; at >= 0 && at%2 == 0 && sum.Key < keyCount {
			which, index := at/histogramKeys, at%histogramKeys/2
			bucket := price.Bucket{Low: tops[index] / unitOf(which), High: tops[index+1] / unitOf(which), Count: sum.Value}
			if i+1 < len(sums) && sums[i+1].Key == sum.Key+1 {
				bucket.Sum = sums[i+1].Value
			}
			*all[which] = append(*all[which], bucket)
		}
	}
	// A card refuses CPU that was never measured, which rounding must not hide.
	if u.Memory.Basis = memoryBasis; u.CPU.UnknownSeconds > u.Seconds*(1-1e-9) {
		u.CPU.UnknownSeconds = max(u.CPU.UnknownSeconds, u.Seconds)
	}
}

func valueOf(sums []store.Sum, key uint16) float64 {
	for _, sum := range sums {
		if sum.Key == key {
			return sum.Value
		} else if sum.Key > key {
			break
		}
	}
	return 0
}
