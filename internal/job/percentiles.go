package job

import (
	"cmp"
	"math"
	"slices"
)

// percentilesOf sorts the samples.
func percentilesOf(f Figure, samples []sample) Percentiles {
	// Of two that are equal, the one that runs will be the larger.
	slices.SortFunc(samples, func(a, b sample) int {
		if a.value != b.value || a.running == b.running {
			return cmp.Compare(a.value, b.value)
		} else if a.running {
			return 1
		}
		return -1
	})
	quantile := soFar
	if f == Lifetime {
		quantile = survival
	}
	return Percentiles{f, len(samples), quantile(samples, 0.5), quantile(samples, 0.9), quantile(samples, 0.99), soFar(samples, 1)}
}

// soFar is the nearest rank. It is final once so many have ended at or below it.
func soFar(sorted []sample, share float64) Quantile {
	rank := max(int(math.Ceil(share*float64(len(sorted))-1e-9)), 1)
	value, ended := sorted[rank-1].value, 0
	for _, s := range sorted {
		if !s.running && s.value <= value {
			ended++
		}
	}
	return Quantile{value, ended < rank}
}

// survival is Kaplan and Meier's estimate: one that still runs is taken to go on as those did that lived longer.
// Where too few have ended to reach the share, the estimate is above the oldest.
func survival(sorted []sample, share float64) Quantile {
	alive := 1.0
	for i, s := range sorted {
		if !s.running {
			if alive *= 1 - 1/float64(len(sorted)-i); alive <= 1-share+1e-9 {
				return Quantile{Value: s.value}
			}
		}
	}
	return Quantile{sorted[len(sorted)-1].value, true}
}
