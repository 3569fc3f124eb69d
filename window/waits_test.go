package window_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func framesOf(names ...string) (frames []window.Frame) {
	for _, name := range names {
		frames = append(frames, window.Frame{Function: name})
	}
	return frames
}

// byProgram sums CPU and waits.
func byProgram(profiles ...*profile.Profile) map[string][2]int64 {
	sums := map[string][2]int64{}
	for _, p := range profiles {
		for i := 0; p != nil && i < len(p.Sample); i++ {
			program, values := window.AppendFrames(nil, p.Sample[i])[0].Function, p.Sample[i].Value
			sums[program] = [2]int64{sums[program][0] + values[window.ValueCPU], sums[program][1] + values[window.ValueWait]}
		}
	}
	return sums
}

// waitingAtRandom gives a window random stacks. The programs "sh" and "sleep" only ever wait.
func waitingAtRandom(random *rand.Rand) func(*window.Window) {
	return func(w *window.Window) {
		stacks, cpu := window.NewStackBuilder(), time.Duration(0)
		works := random.IntN(2) == 0
		for range random.IntN(60) {
			stack := framesOf([]string{"python3", "sh", "sleep"}[random.IntN(3)], fmt.Sprint("f", random.IntN(9)), fmt.Sprint("g", random.IntN(99)))
			marks := []window.Mark{{Kind: window.KindTool, Name: fmt.Sprint(random.IntN(9))}}[:random.IntN(2)]
			if used := 1 + random.Int64N(1e7); works && stack[0].Function == "python3" {
				stacks.Add(stack, 1, used, marks...)
				cpu += time.Duration(used)
			}
			if random.IntN(3) > 0 {
				stacks.AddWait(stack, 1+random.Int64N(1e10), marks...)
			}
		}
		if w.Stacks = stacks.Profile(); cpu > 0 {
			w.Programs = map[string]window.Program{"python3": {CPU: cpu}}
		}
	}
}

func TestWaitsAreConservedByProgram(t *testing.T) {
	for seed := range uint64(8) {
		random, agent := rand.New(rand.NewPCG(seed, 0)), windowtest.NewAgent(t, seed)
		var all []windowtest.Stored
		var windows []*window.Window
		var made []*profile.Profile
		var records [][]byte
		var total *window.Window
		for range 16 {
			stored := agent.Idle(time.Duration(1+random.IntN(60))*time.Second, waitingAtRandom(random))
			all, made, records = append(all, stored), append(made, stored.Stacks), append(records, stored.Record)
			windows = append(windows, roundTrip(t, stored.Window))
			total = window.Fold(total, windows[len(windows)-1], 12)
		}
		blocks, err := window.RollUp(records)
		if err != nil || len(blocks) != 1 {
			t.Fatalf("%d blocks: %v", len(blocks), err)
		}
		rolled, _ := window.Decode(blocks[0].Record)
		streams, _, _ := window.Gather(filed("waiter", all...), func(*window.Window) bool { return false })
		merged := block(t, windows)
		for way, got := range map[string][]*profile.Profile{
			"merged": {merged.Stacks}, "thinned": {window.Thin(merged, 1).Stacks}, "folded": {total.Stacks}, "rolled up": {rolled.Stacks}, "gathered": streams[0].Sums,
		} {
			if want := byProgram(made...); !maps.Equal(byProgram(got...), want) {
				t.Errorf("seed %d, %s: %v, want %v", seed, way, byProgram(got...), want)
			}
		}
	}
}

func TestNeitherWaitsNorCPUPushTheOtherOut(t *testing.T) {
	for _, scale := range [][2]int64{{1, 1e9}, {1e9, 1}} {
		stacks := window.NewStackBuilder()
		for i := range int64(500) {
			stacks.Add(framesOf("python3", fmt.Sprint("work", i)), 1, (1+i)*scale[0])
			stacks.AddWait(framesOf("python3", fmt.Sprint("wait", i)), (1+i)*scale[1])
		}
		kept := folded(window.Thin(&window.Window{Stacks: stacks.Profile()}, 41))
		for i := 480; i < 500; i++ {
			for _, name := range []string{"work", "wait"} {
				if _, found := kept[fmt.Sprint("python3;", name, i)]; !found {
					t.Fatalf("at the scales %v, %s%d is not among %v", scale, name, i, kept)
				}
			}
		}
	}
}

func TestAnIdleMinuteIsSmallWhateverWaits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func() string {
		words := strings.Fields("run send request open read connection pool client session loop event base handler socket response task select model stream")
		return words[random.IntN(len(words))] + "_" + words[random.IntN(len(words))]
	}
	stored := windowtest.NewAgent(t, 1).Idle(time.Minute, func(w *window.Window) {
		stacks := window.NewStackBuilder()
		for program := range 40 {
			stack := framesOf(fmt.Sprint("program", program%8))
			for range 30 {
				stack = append(stack, window.Frame{Function: word(), File: "/usr/lib/python3.12/site-packages/" + word() + ".py", Line: random.IntN(999)})
			}
			stacks.AddWait(stack, int64(time.Minute))
		}
		w.Stacks = stacks.Profile()
	})
	t.Logf("%d bytes", len(stored.Record))
	if waits := windowtest.SumOf(roundTrip(t, stored.Window)).StackWait; len(stored.Record) > 2000 || waits != int64(40*time.Minute) {
		t.Errorf("the record has %d bytes, and %d ns of waits", len(stored.Record), waits)
	}
}

func TestSampledAndHeldAllocationsShareTheRoom(t *testing.T) {
	w := &window.Window{}
	for i := range int64(2 * window.MaxAllocations) {
		w.Allocations = append(w.Allocations,
			window.Allocation{Program: "python3", Stack: framesOf(fmt.Sprint("f", i)), Gained: 1 + i},
			window.Allocation{Program: "node", Stack: framesOf(fmt.Sprint("f", i)), Sampled: 1e9},
			window.Allocation{Program: "node", Stack: framesOf(fmt.Sprint("f", i)), Sampled: i})
	}
	sites, sampled := map[string]int{}, int64(0)
	for _, a := range roundTrip(t, w).Allocations {
		sites[a.Program], sampled = sites[a.Program]+1, sampled+a.Sampled
	}
	const count = 2 * window.MaxAllocations
	if half := window.MaxAllocations/2 + 1; sites["node"] != half || sites["python3"] != half || sampled != count*1e9+count*(count-1)/2 {
		t.Errorf("the sites are %v, with %d bytes sampled", sites, sampled)
	}
}
