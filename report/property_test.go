package report

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

func randomStream(t *testing.T, random *rand.Rand, name string, maxSlices int) (windows []*window.Window) {
	r := record(t, name, time.Duration(random.IntN(40))*sec)
	for range 8 {
		var timeline []window.Slice
		for range 1 + random.IntN(maxSlices) {
			s := window.Slice{Wall: time.Duration(1+random.IntN(3)) * sec, RSS: 1 + random.Int64N(mib), Sandbox: 1 + random.Int64N(mib)}
			if random.IntN(2) == 0 {
				s.Idle = s.Wall
			} else {
				s.CPU = time.Duration(random.Int64N(int64(s.Wall)))
			}
			timeline = append(timeline, s)
		}
		windows = append(windows, r.window(timeline, func(w *window.Window) {
			program, function := fmt.Sprint("p", random.IntN(3)), fmt.Sprint("f", random.IntN(5))
			running(stack{w.CPU(), program, in(function, "app.py", random.IntN(3))})(w)
			w.Transfers = window.Transfers{Disk: &window.Flow{In: random.Int64N(mib)}, Network: &window.Flow{Out: random.Int64N(mib)}}
			w.Agent = window.Agent{CPU: time.Duration(random.IntN(1e6)), Samples: random.Int64N(100)}
			w.Histograms.Lifetimes.Observe(random.Int64N(1e9), 1)
		}))
	}
	return windows
}

func randomStreams(t *testing.T, random *rand.Rand, maxSlices int) (streams [][]*window.Window) {
	for i := range 1 + random.IntN(5) {
		streams = append(streams, randomStream(t, random, fmt.Sprint("run", i), maxSlices))
	}
	return streams
}

func mergePairs(t *testing.T, windows []*window.Window) (blocks []*window.Window) {
	for pair := range slices.Chunk(windows, 2) {
		block, err := window.Merge(pair[0], pair[1])
		if err != nil {
			t.Fatal(err)
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func TestOrderAndRepeatsChangeNothing(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		windows := slices.Concat(randomStreams(t, random, 4)...)
		want := only(t, windows...)
		windows = append(windows, windows[:random.IntN(len(windows))]...)
		random.Shuffle(len(windows), reflect.Swapper(windows))
		if got := only(t, windows...); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n got %+v\nwant %+v", seed, got, want)
		}
	}
}

func TestMergingChangesNoTotal(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		// Eight windows of four slices fit one block's timeline. Longer ones are coarsened.
		maxSlices := []int{4, 20}[seed%2]
		streams := randomStreams(t, random, maxSlices)
		var merged []*window.Window
		for _, blocks := range streams {
			merged = append(merged, blocks[random.IntN(len(blocks))])
			for range 1 + random.IntN(3) {
				blocks = mergePairs(t, blocks)
			}
			merged = append(merged, blocks...)
		}
		totals := func(s Sandbox) []any {
			all := []any{s.CPU, s.Programs, s.Functions, s.WallSeconds, s.Disk, s.Memory.SandboxPeakBytes, s.Memory.RSS.MeanBytes, s.Histograms, s.Agent, s.Delivery}
			if len(streams) == 1 || maxSlices == 4 {
				all = append(all, s.IdleSeconds, s.Memory.RSSPeakBytes)
			}
			if len(streams) == 1 {
				all = append(all, s.Network, s.Memory)
			}
			return all
		}
		got, want := totals(only(t, merged...)), totals(only(t, slices.Concat(streams...)...))
		for i := range want {
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Errorf("seed %d, total %d: got %+v, want %+v", seed, i, got[i], want[i])
			}
		}
	}
}

func TestOverlayAgreesWithASecondBySecondCount(t *testing.T) {
	for seed := range uint64(20) {
		windows := slices.Concat(randomStreams(t, rand.New(rand.NewPCG(seed, 3)), 4)...)
		rss, working := map[window.Instant]int64{}, map[window.Instant]bool{}
		var peak int64
		for _, w := range windows {
			at := w.Start
			for _, slice := range w.Timeline {
				for end := at.Add(slice.Wall); at < end; at = at.Add(sec) {
					rss[at] += slice.RSS
					peak = max(peak, rss[at])
					if slice.Idle == 0 {
						working[at] = true
					}
				}
			}
		}
		s := only(t, windows...)
		expect(t, "wall", s.WallSeconds, float64(len(rss)))
		expect(t, "idle", s.IdleSeconds, float64(len(rss)-len(working)))
		expect(t, "RSS peak", s.Memory.RSSPeakBytes, peak)
		var trendCPU float64
		for _, step := range s.Trend {
			trendCPU += step.CPUCores * s.WallSeconds / trendSteps
		}
		if math.Abs(trendCPU-s.CPU.TotalSeconds) > s.WallSeconds/1e4 {
			t.Errorf("seed %d: the trend holds %v s of CPU, and the total is %v s", seed, trendCPU, s.CPU.TotalSeconds)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, c := range []struct {
		name             string
		streams, windows int
		apart            time.Duration
	}{
		{"month", 1, 30 * 24 * 360, 0},
		{"5000_runs_in_turn", 5000, 4, time.Minute},
		{"5000_runs_at_once", 5000, 4, ms},
	} {
		b.Run(c.name, func(b *testing.B) {
			timeline := slices.Repeat([]window.Slice{{Wall: sec, CPU: sec / 2, RSS: mib, PSS: mib, Heap: mib, Sandbox: mib}}, 10)
			var windows []*window.Window
			for i := range c.streams {
				r := record(b, fmt.Sprint(i), time.Duration(i)*c.apart)
				for range c.windows {
					w := r.draft(timeline)
					binary.BigEndian.PutUint64(w.ID[:], uint64(len(windows)+1))
					windows, r.link.Parent = append(windows, w), w.ID
				}
			}
			for b.Loop() {
				Build(windows, 0)
			}
		})
	}
}
