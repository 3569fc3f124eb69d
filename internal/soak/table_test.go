package main

import "testing"

func TestOnlyWhatStillGrowsFails(t *testing.T) {
	for name, c := range map[string]struct {
		values []int64
		fails  bool
	}{
		"flat":            {[]int64{20, 20, 20, 20, 20, 20}, false},
		"warming up":      {[]int64{5, 20, 21, 20, 21, 21}, false},
		"levelled off":    {[]int64{5, 10, 15, 20, 20, 20}, false},
		"a slow leak":     {[]int64{20, 22, 24, 26, 28, 30}, true},
		"a late leak":     {[]int64{20, 20, 20, 20, 20, 40}, true},
		"no longer heard": {[]int64{20, 20, 20, 20}, true},
	} {
		for measure, scale := range []int64{1 << 20, 1, 1 << 20} {
			var figures table
			for stretch, value := range c.values {
				// The spike is not the level.
				for _, sample := range []int64{value, value, 100 * int64(stretch+1)} {
					var u usage
					u[measure] = sample * scale
					figures.add(stretch, "agent", u)
				}
			}
			if err := figures.verdict(); (err != nil) != c.fails {
				t.Errorf("%s, in %s: %v", name, measures[measure].name, err)
			}
		}
	}
}

func TestDescriptorsThatComeAndGoAreNoLeak(t *testing.T) {
	var figures table
	for stretch := range stretches {
		// The work holds four more in most samples of the last two stretches.
		for sample := range 10 {
			u := usage{1: 45}
			if sample < 4 || sample < 6 && stretch > 3 {
				u[1] += 4
			}
			figures.add(stretch, "agent", u)
		}
	}
	if err := figures.verdict(); err != nil {
		t.Error(err)
	}
}

func TestPerfEventsAreHeldToTheirPeak(t *testing.T) {
	for lastPeak, fails := range map[int64]bool{4: false, 8: true} {
		var figures table
		for stretch, peak := range []int64{4, 4, 4, 4, 4, lastPeak} {
			// They are open more and more of the time.
			for sample := range stretches {
				figures.add(stretch, "agent", usage{3: map[bool]int64{true: peak}[sample <= stretch]})
			}
		}
		if err := figures.verdict(); (err != nil) != fails {
			t.Errorf("with a last peak of %d: %v", lastPeak, err)
		}
	}
}
