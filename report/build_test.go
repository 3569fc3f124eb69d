package report

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

func TestEightOverlappingRunsAddCPUAndCountTheSandboxOnce(t *testing.T) {
	var windows []*window.Window
	for i := range 8 {
		windows = append(windows, record(t, fmt.Sprint("run", i), time.Duration(i)*sec).window(
			[]window.Slice{{Wall: 10 * sec, CPU: 2 * sec, RSS: 50 * mib, PSS: 20 * mib, Heap: 10 * mib, Sandbox: 300 * mib}},
			exits(i), func(w *window.Window) {
				w.Transfers = window.Transfers{Disk: &window.Flow{In: 7, Out: 9}, Network: &window.Flow{In: 1000, Out: 100}}
				w.Agent.CPU = 10 * ms
				w.Histograms.CPUPerSecond.Observe(int64(200*ms), 10)
				w.Histograms.Lifetimes.Observe(int64(10*sec), 1)
			}))
	}
	s := only(t, windows...)
	expect(t, "runs", s.Runs, 8)
	expect(t, "CPU", s.CPU.TotalSeconds, 16)
	expect(t, "agent CPU", s.CPU.AgentSeconds, 0.08)
	expect(t, "wall", s.WallSeconds, 17)
	expect(t, "RSS peak", s.Memory.RSSPeakBytes, 400*mib)
	expect(t, "PSS peak", s.Memory.PSSPeakBytes, 160*mib)
	expect(t, "heap peak", s.Memory.Heap.PeakBytes, 80*mib)
	expect(t, "sandbox", *s.Memory.Sandbox, Gauge{"cgroup v2", 300 * mib, "python3", 300 * mib, 300 * mib})
	expect(t, "disk", *s.Disk, Flow{56, 72})
	expect(t, "network", *s.Network, Flow{1700, 170})
	expect(t, "exit code", shown(s.ExitCode), "7")
	expect(t, "delivery", fmt.Sprint(s.Delivery), fmt.Sprint(Delivery{Windows: 8, Branches: 1}))
	expect(t, "lifetimes", *s.Histograms.LifetimeSeconds, Distribution{8, 10, 10, 10, 10})
	expect(t, "CPU per second", shown(s.Histograms.CPUCores), "unknown")
}

func TestRunsInSequenceDoNotAddTheirMemory(t *testing.T) {
	slice := []window.Slice{{Wall: sec, RSS: 50 * mib}}
	s := only(t, record(t, "a", 0).window(slice), record(t, "b", sec).window(slice), record(t, "c", time.Hour).window(slice))
	expect(t, "wall", s.WallSeconds, 3)
	expect(t, "RSS", *s.Memory.RSS, Gauge{"stat", 50 * mib, "python3", 50 * mib, 50 * mib})
}

func TestIdleMeansThatAllLiveStreamsAreIdle(t *testing.T) {
	idle, work := window.Slice{Wall: sec, Idle: sec}, window.Slice{Wall: sec, CPU: sec}
	s := only(t,
		record(t, "a", 0).window([]window.Slice{idle, work, idle, idle}),
		record(t, "b", sec).window([]window.Slice{idle, work, idle, idle}))
	expect(t, "wall", s.WallSeconds, 5)
	expect(t, "idle", s.IdleSeconds, 3)
}

func TestMemoryAddsSliceBySlice(t *testing.T) {
	low, high := window.Slice{Wall: sec, RSS: 10 * mib}, window.Slice{Wall: sec, RSS: 100 * mib}
	a := record(t, "a", 0).window([]window.Slice{high, low})
	b := record(t, "b", 0).window([]window.Slice{low, {Wall: sec, RSS: 200 * mib}}, func(w *window.Window) { w.Memory.RSS.PeakProgram = "cc1" })
	expect(t, "RSS", *only(t, a, b).Memory.RSS, Gauge{"stat", 210 * mib, "cc1", 160 * mib, 200 * mib})

	spike := record(t, "c", 0).window([]window.Slice{low}, func(w *window.Window) { w.Memory.RSS.Peak, w.Memory.RSS.PeakProgram = 900*mib, "ld" })
	rss := only(t, a, b, spike).Memory.RSS
	expect(t, "peak between samples", fmt.Sprint(rss.PeakBytes/mib, rss.PeakProgram), "900ld")
}

func TestTheLongestRunSpeaksForTheNetwork(t *testing.T) {
	received := func(w *window.Window) { w.Transfers.Network = &window.Flow{In: 500} }
	watch := record(t, "watch", 0)
	s := only(t, watch.window(busy(10*sec), received), watch.window(busy(10*sec), received), record(t, "run", 9*sec).window(busy(2*sec), received))
	expect(t, "network", *s.Network, Flow{InBytes: 1000})
}

func TestMissingWindowsStayInTheTotals(t *testing.T) {
	r := record(t, "a", 0)
	var all []*window.Window
	for range 6 {
		all = append(all, r.window(busy(10*sec), func(w *window.Window) {
			w.Agent.CPU, w.Totals.Dropped = sec, map[string]uint64{"stdout": w.Seq}
		}))
	}
	s := only(t, all[1], all[2], all[5])
	expect(t, "CPU", s.CPU.TotalSeconds, 60)
	expect(t, "lost CPU", s.CPU.ByProgram["[lost windows]"], 30)
	expect(t, "agent CPU", s.CPU.AgentSeconds, 6)
	expect(t, "wall", s.WallSeconds, 60)
	expect(t, "start", s.Start, epoch.Time().UTC())
	expect(t, "delivery", fmt.Sprint(s.Delivery), fmt.Sprint(Delivery{
		Windows: 3, Missing: 3, MissingSeconds: 30, Branches: 1, Unfinished: 1, Dropped: map[string]uint64{"stdout": 5},
	}))
}

func TestALedgerIsNotARun(t *testing.T) {
	ledger := record(t, "ledger", time.Hour).window(nil, func(w *window.Window) {
		w.Evicted = &window.Evicted{Windows: 4, Totals: window.Totals{Wall: 40 * sec, CPU: 30 * sec}}
		w.Memory.Heap = &window.Gauge{Peak: 700 * mib}
	})
	s := only(t, ledger, record(t, "a", 0).window([]window.Slice{{Wall: sec, CPU: sec, Heap: mib}}, exits(0)))
	expect(t, "runs", s.Runs, 1)
	expect(t, "exit code", shown(s.ExitCode), "0")
	expect(t, "CPU", s.CPU.TotalSeconds, 31)
	expect(t, "wall", s.WallSeconds, 41)
	expect(t, "heap peak", s.Memory.Heap.PeakBytes, 700*mib)
	expect(t, "heap held", s.Memory.HeapHeldBytes, mib)
	expect(t, "delivery", fmt.Sprint(s.Delivery), fmt.Sprint(Delivery{Windows: 1, Missing: 4, MissingSeconds: 40, Branches: 1}))
	expect(t, "CPU of a lone ledger", only(t, ledger).CPU.TotalSeconds, 30)
}

func TestAClockStepIsNeitherChargedNorAnOverlap(t *testing.T) {
	slice := []window.Slice{{Wall: time.Hour, CPU: sec, RSS: 10 * mib}}
	for _, step := range []time.Duration{75 * time.Hour, -time.Hour} {
		before := record(t, "a", 0)
		first := before.window(slice)
		after := before.resume("restored", step)
		s := only(t, first, after.window(slice), after.window(slice))
		expect(t, "wall", s.WallSeconds, 3*3600)
		expect(t, "RSS peak", s.Memory.RSSPeakBytes, 10*mib)
	}
}

func TestClonesAddCPUAndShareTheirPast(t *testing.T) {
	origin := record(t, "a", 0)
	past := origin.window(busy(10 * sec))
	s := only(t, past, past, origin.resume("one", 0).window(busy(5*sec), exits(0)), origin.resume("two", sec).window(busy(5*sec), exits(1)))
	expect(t, "branches", s.Delivery.Branches, 2)
	expect(t, "runs", s.Runs, 1)
	expect(t, "CPU", s.CPU.TotalSeconds, 20)
	expect(t, "wall", s.WallSeconds, 16)
}

func TestAPauseThatTwoRunsSawCountsOnce(t *testing.T) {
	var windows []*window.Window
	for _, stream := range []string{"a", "b"} {
		r := record(t, stream, 0)
		windows = append(windows, r.window(busy(sec)), r.resume("n", time.Minute).window(busy(sec), func(w *window.Window) { w.Paused = time.Minute }))
	}
	s := only(t, windows...)
	expect(t, "paused", s.PausedSeconds, 60)
	expect(t, "wall", s.WallSeconds, 2)
}

func TestHowItEnded(t *testing.T) {
	run := func(stream string, start time.Duration, edits ...edit) *window.Window {
		return record(t, stream, start).window(busy(10*sec), edits...)
	}
	kill := func(at time.Duration, program string) edit {
		return func(w *window.Window) {
			w.OOMKills = append(w.OOMKills, window.OOMKill{At: epoch.Add(at), Count: 1, Program: program})
		}
	}
	blind := noting(window.Note{Topic: window.TopicOOM, Reason: "there is no counter"})
	for name, c := range map[string]struct {
		windows []*window.Window
		want    string // exit code, OOM, kills
	}{
		"a plain SIGKILL":           {[]*window.Window{run("a", 0, exits(137))}, "137 false 0"},
		"an OOM kill":               {[]*window.Window{run("a", 0, exits(137), kill(sec, "cc1"))}, "137 true 1"},
		"SIGKILL without a counter": {[]*window.Window{run("a", 0, exits(137), blind)}, "137 unknown 0"},
		"success without a counter": {[]*window.Window{run("a", 0, exits(0), blind)}, "0 false 0"},
		"the last run never ended":  {[]*window.Window{run("a", 0, exits(0)), run("b", 20*sec)}, "unknown unknown 0"},
		"a watch is still going":    {[]*window.Window{run("a", sec, exits(3)), record(t, "watch", 0).window(busy(time.Hour))}, "3 false 0"},
		"three agents saw one kill": {[]*window.Window{run("a", 0, kill(sec, "")), run("b", 0, kill(1100*ms, "cc1")), run("c", 0, kill(2*sec, ""))}, "unknown true 1"},
		"two victims at once":       {[]*window.Window{run("a", 0, kill(sec, "cc1")), run("b", 0, kill(sec, "ld"))}, "unknown true 2"},
	} {
		s := only(t, c.windows...)
		expect(t, name, fmt.Sprint(shown(s.ExitCode), " ", shown(s.OOMKilled), " ", s.OOMKillCount), c.want)
	}
}

func TestFunctionsHaveSelfTimeAndTheirHottestLine(t *testing.T) {
	main := in("main", "app.py", 1)
	s := only(t, record(t, "a", 0).window(busy(10*sec), running(
		stack{sec, "python3", main},
		stack{2 * sec, "python3", append(main, in("parse", "lib.py", 5)...)},
		stack{3 * sec, "pytest", in("parse", "lib.py", 9)},
		stack{sec, "python3", append(main, in(window.FrameTorn, "", 0)...)},
		stack{2 * sec, "cc1", in(window.FrameNoStacks, "", 0)},
		stack{sec, "[unseen children of sh]", in(window.FrameNotSampled, "", 0)},
	)))
	if want := []Function{{"parse", "lib.py", 9, 5, 0, 500}, {"main", "app.py", 1, 1, 0, 100}}; !reflect.DeepEqual(s.Functions, want) {
		t.Errorf("functions = %v, want %v", s.Functions, want)
	}
	expect(t, "without function", fmt.Sprint(s.CPU.WithoutFunction), "[{[no stacks] 2 [cc1]} {[torn] 1 [python3]}]")
}

func TestSandboxesStayApart(t *testing.T) {
	small, large := record(t, "a", 0), record(t, "b", 0)
	large.sandbox.ID = "large"
	r := Build([]*window.Window{small.window(busy(sec)), large.window(busy(2 * sec))}, 3)
	var got []string
	for _, s := range r.Sandboxes {
		got = append(got, fmt.Sprint(s.ID, " ", s.WallSeconds, s.Delivery.Corrupt))
	}
	expect(t, "sandboxes", fmt.Sprint(got), "[large 2 3 box 1 3]")
}
