package window_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

type callSums struct {
	calls, spanCalls, courseCalls, timed, retained, gained int64
	wall, cpu                                              time.Duration
}

func sumCalls(windows ...*window.Window) (s callSums) {
	for _, w := range windows {
		for _, a := range w.Marks.Activities {
			timed, _ := a.Histograms.Wall.Total()
			s.calls, s.timed, s.retained, s.wall, s.cpu = s.calls+a.Calls, s.timed+timed, s.retained+a.Retained(), s.wall+a.Wall, s.cpu+a.CPU
			for _, stretch := range a.Course {
				s.courseCalls += stretch.Calls
			}
		}
		for _, span := range w.Marks.Spans {
			s.spanCalls += span.Calls
		}
		for _, a := range w.Allocations {
			s.gained += a.Gained
		}
	}
	return s
}

// calling gives a window calls of some of so many names.
func calling(random *rand.Rand, names int) func(*window.Window) {
	return func(w *window.Window) {
		for i := range 40 {
			mark := window.Mark{Kind: window.KindTool, Name: fmt.Sprint("tool", random.IntN(names))}
			wall := time.Duration(1+random.IntN(200)) * time.Millisecond
			a := window.Activity{Mark: mark, Calls: 1, Wall: wall, CPU: wall / 2, Course: []window.Stretch{{Calls: 1, Kept: random.Int64N(1e6), Freed: random.Int64N(1e5)}}}
			a.Histograms.Wall.Observe(int64(wall), 1)
			w.Marks.Activities = append(w.Marks.Activities, a)
			w.Marks.Spans = append(w.Marks.Spans, window.Span{Mark: mark, Offset: time.Duration(i) * w.Wall / 41, Wall: wall, Calls: 1})
			w.Allocations = append(w.Allocations, window.Allocation{Program: "python3", Stack: []window.Frame{{Function: mark.Name}}, Gained: 1 + random.Int64N(1e6)})
		}
	}
}

func TestMergingConservesCallsHoweverManyNames(t *testing.T) {
	for seed, names := range []int{1, 5, 90, 5000} {
		random, agent := rand.New(rand.NewPCG(uint64(seed), 9)), windowtest.NewAgent(t, uint64(seed))
		var originals []*window.Window
		for range 32 {
			originals = append(originals, agent.Busy(3, calling(random, names)).Window)
		}
		merged := roundTrip(t, block(t, originals))
		if got, want := sumCalls(merged), sumCalls(originals...); got != want {
			t.Errorf("with %d names the block has %+v, want %+v", names, got, want)
		}
		if m := merged.Marks; len(m.Activities) > window.MaxActivities+1 || (m.Folded > 0) != (names > window.MaxActivities) {
			t.Errorf("with %d names it lists %d, and %d calls were folded", names, len(m.Activities), m.Folded)
		}
	}
}

// twin closes a window whose first seconds all twins have, and in which the rest is its own.
func twin(agent windowtest.Agent, own string, shared, seconds int) *window.Window {
	past := window.Mark{Kind: window.KindTool, Name: "past"}
	w := agent.Idle(0).Window
	stacks, pastCalls := window.NewStackBuilder(), window.Activity{Mark: past}
	w.Timeline, w.Last = nil, true
	for i := range seconds {
		// No two branches' clocks would read the same.
		slice, mark := window.Slice{Wall: time.Second + time.Duration(own[0]), CPU: time.Second, RSS: 2 << 20}, window.Mark{Kind: window.KindTool, Name: own}
		if i < shared {
			slice.Wall, slice.RSS, mark = time.Second, 1<<20, past
			pastCalls.Add(&window.Activity{Calls: 1, Wall: time.Second / 2, CPU: time.Second, Course: []window.Stretch{{Calls: 1, Kept: 100}}})
			w.Marks.Spans = append(w.Marks.Spans, window.Span{Mark: past, Offset: w.Wall, Wall: time.Second / 2, Calls: 1})
		}
		stacks.Add([]window.Frame{{Function: "python3"}, {Function: mark.Name}}, 10, int64(slice.CPU), mark)
		w.Timeline, w.Wall = append(w.Timeline, slice), w.Wall+slice.Wall
	}
	stacks.AddWait([]window.Frame{{Function: "sh"}, {Function: "wait"}}, int64(w.Wall))
	w.Stacks, w.Marks.Activities = stacks.Profile(), []window.Activity{pastCalls}
	w.Programs = map[string]window.Program{"python3": {CPU: time.Duration(seconds) * time.Second}}
	w.Totals = window.Totals{Wall: w.Wall, CPU: w.CPU()}
	return w
}

func TestTwinsShareTheirPastOnce(t *testing.T) {
	// The last two are from a later snapshot in the same window.
	var twins []*window.Window
	for _, branch := range []struct {
		name            string
		shared, seconds int
	}{{"a", 3, 5}, {"b", 5, 7}, {"c", 5, 9}} {
		twins = append(twins, roundTrip(t, twin(*windowtest.NewAgent(t, 1), branch.name, branch.shared, branch.seconds)))
	}
	stream := window.Resolve(twins)[0]
	sum, calls, cpu := windowtest.SumOf(stream.Windows...), sumCalls(stream.Windows...), map[string]int64{}
	for _, w := range stream.Windows {
		for stack, value := range folded(w) {
			cpu[stack[len(stack)-1:]] += value / int64(time.Second)
		}
	}
	const total = (5 + 2 + 2 + 4) * time.Second
	if sum.CPU != total || sum.StackCPU != int64(total) || sum.SliceCPU != total || fmt.Sprint(cpu) != "map[a:2 b:2 c:4 t:5]" {
		t.Errorf("the sums are %+v, with the seconds %v by the stacks' last letters", sum, cpu)
	}
	if (time.Duration(sum.StackWait) - sum.Wall).Abs() > time.Microsecond {
		t.Errorf("a shell that waited throughout has %d ns of %v", sum.StackWait, sum.Wall)
	}
	if calls.calls != 5 || calls.retained != 500 || calls.cpu != 5*time.Second {
		t.Errorf("the calls sum to %+v", calls)
	}
	if tree := stream.Segments(); stream.Branches != 3 || stream.Splits != 2 || len(tree) != 5 || len(tree.Tips()) != 3 || len(tree.Line(tree.Main())) != 3 {
		t.Errorf("%d branches and %d splits make the tree %+v", stream.Branches, stream.Splits, tree)
	}
	if before := windowtest.SumOf(twins...).CPU; before != 21*time.Second {
		t.Errorf("the twins themselves were changed, to %v", before)
	}
}
