package window

import (
	"cmp"
	"time"
)

// Coarsen returns a timeline of at most MaxSlices slices with the same sums and
// peaks. It joins the shortest neighbours first, so slices stay about even
// however often it is applied. It may return its argument, but never changes it.
func Coarsen(timeline []Slice) []Slice {
	if len(timeline) <= MaxSlices {
		return timeline
	}
	// Joining the shortest pair takes quadratic time, so very short slices go first in one pass.
	var wall time.Duration
	for _, slice := range timeline {
		wall = plus(wall, slice.Wall)
	}
	coarse := make([]Slice, 0, 2*MaxSlices)
	for _, slice := range timeline {
		if last := len(coarse) - 1; last >= 0 && plus(coarse[last].Wall, slice.Wall) <= wall/(4*MaxSlices) {
			coarse[last] = coarse[last].Join(slice)
		} else {
			coarse = append(coarse, slice)
		}
	}
	return joinNeighbours(coarse, MaxSlices, func(s Slice) int64 { return int64(s.Wall) }, Slice.Join)
}

// Join returns one slice that stands for s and the next.
func (s Slice) Join(next Slice) Slice {
	lower := func(a, b int64) int64 { return cmp.Or(min(a, b), max(a, b)) }
	return Slice{
		Wall:     plus(s.Wall, next.Wall),
		Idle:     plus(s.Idle, next.Idle),
		CPU:      plus(s.CPU, next.CPU),
		RSS:      max(s.RSS, next.RSS),
		PSS:      max(s.PSS, next.PSS),
		Heap:     max(s.Heap, next.Heap),
		Sandbox:  max(s.Sandbox, next.Sandbox),
		Live:     max(s.Live, next.Live),
		Cache:    max(s.Cache, next.Cache),
		Tmpfs:    max(s.Tmpfs, next.Tmpfs),
		HeapLow:  lower(s.HeapLow, next.HeapLow),
		LiveLow:  lower(s.LiveLow, next.LiveLow),
		BusyWait: plus(s.BusyWait, next.BusyWait),
	}
}

// Slices returns the window's timeline, or the whole window as one slice if it has none.
func (w *Window) Slices() []Slice {
	if len(w.Timeline) > 0 || w.Wall == 0 && w.CPU() == 0 {
		return w.Timeline
	}
	peak := func(gauge *Gauge) int64 {
		if gauge == nil {
			return 0
		}
		return gauge.Peak
	}
	m := &w.Memory
	return []Slice{{
		Wall: w.Wall, Idle: w.Idle, CPU: w.CPU(),
		RSS: peak(m.RSS), PSS: peak(m.PSS), Heap: peak(m.Heap), Sandbox: peak(m.Sandbox),
		Live: peak(m.Live), Cache: peak(m.Cache), Tmpfs: peak(m.Tmpfs),
	}}
}
