package window_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

type shape struct {
	branches, unfinished int
	missing              uint64
	lostWall, lostCPU    time.Duration
}

func (s shape) losing(windows ...*window.Window) shape {
	sum := windowtest.SumOf(windows...)
	s.missing, s.lostWall, s.lostCPU = sum.Originals, sum.Wall, sum.CPU
	return s
}

func checkStream(t *testing.T, windows []*window.Window, want shape, wantSum windowtest.Sum) {
	t.Helper()
	windows = slices.Clone(windows)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(windows), reflect.Swapper(windows))
	streams := window.Resolve(windows)
	if len(streams) != 1 {
		t.Fatalf("got %d streams", len(streams))
	}
	s := streams[0]
	if got := (shape{s.Branches, s.Unfinished, s.Missing, s.Lost.Wall, s.Lost.CPU}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := windowtest.SumOf(s.Windows...); got != wantSum {
		t.Errorf("got  %+v\nwant %+v", got, wantSum)
	}
}

func finish(agent *windowtest.Agent) *window.Window { return agent.Busy(1, windowtest.Last).Window }

// someBlocks merges random aligned parts of windows that have no break between them.
func someBlocks(t *testing.T, random *rand.Rand, windows []*window.Window) (blocks []*window.Window) {
	for range 3 {
		level, around := 1+random.IntN(5), windows[random.IntN(len(windows))].Seq
		blocks = append(blocks, block(t, slices.DeleteFunc(slices.Clone(windows), func(w *window.Window) bool {
			return w.Seq>>level != around>>level
		})))
	}
	return blocks
}

func covers(blocks []*window.Window, w *window.Window) bool {
	return slices.ContainsFunc(blocks, func(b *window.Window) bool { return b.Seq <= w.Seq && w.Seq < b.NextSeq() })
}

func TestResolveCountsEachOriginalOnceOrAsMissing(t *testing.T) {
	for seed := range uint64(40) {
		random, agent := rand.New(rand.NewPCG(seed, 0)), windowtest.NewAgent(t, seed)
		var given, present, lost []*window.Window
		for range 1 + random.IntN(3) {
			originals := mixed(agent, random, 1+random.IntN(24))
			blocks := someBlocks(t, random, originals)
			given = append(given, blocks...)
			for _, w := range originals {
				copies := random.IntN(3)
				given = append(given, slices.Repeat([]*window.Window{roundTrip(t, w)}, copies)...)
				if copies > 0 || covers(blocks, w) {
					present = append(present, w)
				} else {
					lost = append(lost, w)
				}
			}
			agent.Pause(time.Hour)
		}
		last := finish(agent)
		checkStream(t, append(given, last), shape{branches: 1}.losing(lost...), windowtest.SumOf(append(present, last)...))
	}
}

func TestResolveKeepsEveryBranchAndTheSharedPastOnce(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		agents := []*windowtest.Agent{windowtest.NewAgent(t, seed)}
		var originals, given []*window.Window
		for round := range uint64(1 + random.IntN(6)) {
			agent := agents[random.IntN(len(agents))]
			windows := mixed(agent, random, 1+random.IntN(12))
			originals, given = append(originals, windows...), append(given, someBlocks(t, random, windows)...)
			clone := agent.Clone(100*seed + round)
			agent.Pause(time.Second)
			clone.Pause(time.Second)
			agents = append(agents, clone)
		}
		for _, agent := range agents {
			originals = append(originals, finish(agent))
		}
		checkStream(t, append(given, originals...), shape{branches: len(agents)}, windowtest.SumOf(originals...))
	}
}

func TestResolveFindsAForkInsideABlock(t *testing.T) {
	for _, noticed := range []bool{true, false} {
		random, agent := rand.New(rand.NewPCG(1, 0)), windowtest.NewAgent(t, 1)
		main := mixed(agent, random, 3)
		clone := agent.Clone(2)
		main = append(main, mixed(agent, random, 13)...)
		given := []*window.Window{block(t, main)}
		if noticed {
			clone.Pause(time.Second)
		} else {
			given = append(given, main...)
		}
		side := append(mixed(clone, random, 3), finish(clone))
		checkStream(t, append(given, side...), shape{branches: 2, unfinished: 1}, windowtest.SumOf(append(main, side...)...))
	}
}

func TestResolveMeasuresGapsNearAFork(t *testing.T) {
	random, agent := rand.New(rand.NewPCG(1, 0)), windowtest.NewAgent(t, 1)
	past := mixed(agent, random, 4)
	clone := agent.Clone(2)
	agent.Pause(time.Second)
	clone.Pause(time.Hour)
	a := append(mixed(agent, random, 6), finish(agent))
	b := append(mixed(clone, random, 6), finish(clone))
	all := slices.Concat(past, a, b)
	for name, lost := range map[string][]*window.Window{
		"before the fork":  past[2:],
		"after the fork":   b[:1],
		"inside a branch":  b[2:5],
		"in both branches": {a[3], b[2], b[3]},
		"the whole past":   past,
	} {
		t.Run(name, func(t *testing.T) {
			present := slices.DeleteFunc(slices.Clone(all), func(w *window.Window) bool { return slices.Contains(lost, w) })
			checkStream(t, present, shape{branches: 2}.losing(lost...), windowtest.SumOf(present...))
		})
	}
}

func TestResolveNeverDoublesBlocksThatOverlap(t *testing.T) {
	w := mixed(windowtest.NewAgent(t, 1), rand.New(rand.NewPCG(1, 0)), 4)
	given := []*window.Window{block(t, w[:3]), block(t, w[2:])}
	checkStream(t, given, shape{branches: 1, unfinished: 1}.losing(w[3]), windowtest.SumOf(w[:3]...))
}

func TestResolvePrefersAnOriginalToItsThinnedCopy(t *testing.T) {
	w := windowtest.NewAgent(t, 1).Busy(50).Window
	streams := window.Resolve([]*window.Window{roundTrip(t, window.Thin(w, 3)), w})
	if !slices.Equal(streams[0].Windows, []*window.Window{w}) {
		t.Errorf("got %+v", streams[0].Windows)
	}
}

func TestResolveKeepsStreamsApartAndInOrder(t *testing.T) {
	first, second := windowtest.NewAgent(t, 1), windowtest.NewAgent(t, 2)
	dropped := func(w *window.Window) { w.Totals.Dropped = map[string]uint64{"stdout": 4} }
	streams := window.Resolve([]*window.Window{finish(second), first.Busy(1).Window, first.Busy(1, dropped).Window})
	if len(streams) != 2 || streams[0].ID != first.Stream() || streams[0].Unfinished != 1 || streams[0].Lost.Dropped["stdout"] != 4 || streams[1].Unfinished != 0 {
		t.Errorf("got %+v", streams)
	}
}

func FuzzResolve(f *testing.F) {
	f.Add([]byte{1, 0, 0, 0, 0, 2, 1, 1, 0, 0, 3, 0, 0, 2, 2})
	f.Fuzz(func(t *testing.T, links []byte) {
		var windows []*window.Window
		for l := range slices.Chunk(links[:len(links)/5*5], 5) {
			w := &window.Window{ID: window.ID{l[0] % 8}}
			w.Parent, w.Seq, w.Merged, w.Tip, w.AfterBreak = window.ID{l[1] % 8}, uint64(l[2]%8), uint64(l[3]%8), window.ID{l[4] % 8}, l[4] > 200
			windows = append(windows, w)
		}
		for _, s := range window.Resolve(windows) {
			if len(s.Windows) == 0 || s.Branches < 1 || s.Unfinished > s.Branches || s.Missing > 16*uint64(len(windows)) {
				t.Errorf("got %+v", s)
			}
		}
	})
}
