package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// wantCPU allows for gVisor's clocks, which step by 10 ms, and for the marks themselves.
func wantCPU(t *testing.T, a report.Activity, seconds float64) {
	t.Helper()
	wantBetween(t, "CPU of "+a.Name, a.CPUSeconds, seconds*0.9-0.03, seconds*1.15+0.08)
}

func TestOnlyTheToolThatKeepsMemoryIsBlamed(t *testing.T) {
	t.Parallel()
	const rounds = 10
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		for _, way := range []string{"command 10", "command 10 small", "helper 10", "socket 10"} {
			must(t, os.RemoveAll(filepath.Join(s.Dir, "out")))
			succeed(t, s, profiled("", append([]string{"python3", "tools.py"}, strings.Fields(way)...)...)...)
			got, own := reportOf(t, s, "out"), truth(t, s, "truth")
			leaks := leaksOf(got)
			if len(leaks) != 1 || leaks[0].Tool != "keeper" {
				t.Fatalf("%s: the findings are %s", way, asJSON(got.Findings))
			}
			wantNear(t, way+": MiB leaked by a call", mebibytes(leaks[0].Evidence.BytesPerCall), 5, 0.2)
			wantNear(t, way+": MiB retained by the keeper", mebibytes(*toolOf(t, got, "keeper").RetainedBytes), 5*rounds, 0.2)
			for _, name := range []string{"borrower", "thinker"} {
				tool := toolOf(t, got, name)
				wantBetween(t, way+": MiB retained by the "+name, mebibytes(*tool.RetainedBytes), 0, 5)
				wantBetween(t, way+": seconds of the "+name, tool.WallSeconds, own[name+" wall"]*0.97, got.WallSeconds)
				if tool.Calls != rounds || tool.Histograms.WallSeconds.Count != rounds {
					t.Errorf("%s: %s", way, asJSON(tool))
				}
			}
			wantBetween(t, way+": MiB that the borrower took", toolOf(t, got, "borrower").Histograms.PeakBytes.Highest/mebibyte, 26, 42)
			thinker, drawn := toolOf(t, got, "thinker"), stacksOf(t, s, "--tool", "thinker", "out")
			wantBetween(t, way+": CPU of the thinker", thinker.CPUSeconds, own["thinker cpu"]*0.95, own["thinker cpu"]*1.5)
			wantNear(t, way+": its flame graph", sum(drawn), thinker.CPUSeconds, 0.02)
			wantBetween(t, way+": its function's part", drawn.under("thinker")/sum(drawn), 0.6, 1)
		}
	})
}

func TestMemoryThatDoesNotGrowForGoodIsNoLeak(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	shapes := []string{"flat", "plateau", "sawtooth"}
	var all []*rig.Process
	for _, shape := range shapes {
		all = append(all, s.Start(t, "sandprof-agent", "run", "--out", shape, "--", "python3", "shapes.py", shape, "7"))
	}
	for i, shape := range shapes {
		wantStatus(t, all[i].Wait(t), 0)
		got := reportOf(t, s, shape)
		if findingOf(got, report.FindingLeak) != nil || findingOf(got, report.FindingGrowth) != nil ||
			(findingOf(got, report.FindingPlateau) != nil) != (shape == "plateau") {
			t.Errorf("%s gives %s", shape, asJSON(got.Findings))
		}
	}
}

func TestCallsNestAndOverlap(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, profiled("", "python3", "overlap.py")...)
		got := reportOf(t, s, "out")
		for name, seconds := range map[string]float64{
			"outer_200": 0.6, "inner_400": 0.4, "nesting": 0.6, "thread_300": 0.3, "thread_900": 0.9,
			"task_a": 0.3, "task_b": 0.3, "overlapping": 1.8, "unclosed_300": 0.3,
		} {
			wantCPU(t, toolOf(t, got, name), seconds)
		}
		wantNear(t, "CPU nested in the outer call", toolOf(t, got, "outer_200").NestedCPUSeconds, toolOf(t, got, "inner_400").CPUSeconds, 1e-6)
		wantNear(t, "CPU that a task shares", toolOf(t, got, "task_a").SharedCPUSeconds, 0.3, 0.2)
		wantBetween(t, "CPU that a thread shares", toolOf(t, got, "thread_300").SharedCPUSeconds, 0, 0.1)
		if own := stacksOf(t, s, "--tool", "thread_300", "out"); own.under("thread_900") > 0.05 || own.under("thread_300") < 0.2 {
			t.Errorf("the first thread's flame graph is %v", own)
		}
		unclosed := toolOf(t, got, "unclosed_300")
		if unclosed.Unclosed != 1 || *got.Marks != (report.Marks{}) {
			t.Errorf("%s, with the counts %s", asJSON(unclosed), asJSON(got.Marks))
		}
		// The sleep that follows is neither that call's, nor any CPU's.
		others := toolOf(t, got, "nesting").WallSeconds + toolOf(t, got, "overlapping").WallSeconds + toolOf(t, got, "model").WallSeconds
		wantBetween(t, "seconds of the unclosed call", unclosed.WallSeconds, 0.25, got.WallSeconds-others-0.4)
		wantBetween(t, "seconds of waiting", got.Waiting.WaitingSeconds, 1.4+toolOf(t, got, "model").WallSeconds*0.9, got.WallSeconds-1.2)
		// In whole bytes, since it can equal the peak.
		held := int64(*got.Waiting.RSSGiBHours * 3600 * (1 << 30) / got.Waiting.WaitingSeconds)
		wantBetween(t, "MiB held while waiting", mebibytes(held), 8, mebibytes(got.Memory.RSSPeakBytes))
	})
}

func TestCommandsMarkForTheirCallers(t *testing.T) {
	t.Parallel()
	// Each rests until a look has read its clock. What it used after the last one would be known only in its parent's ticks.
	const script = `
		sandprof-agent mark begin phase both
		sandprof-agent mark run tool short -- python3 burn.py 0.3 rest &
		(sandprof-agent mark begin tool long; python3 burn.py 0.8 rest; sandprof-agent mark end tool long) &
		sandprof-agent run -- python3 burn.py 0.2 rest
		wait
		sandprof-agent mark end phase both
		sandprof-agent mark run tool daemon -- sh -c 'python3 -c "
import time
held = b\"x\" * (40 << 20)
open(\"up\", \"w\")
time.sleep(99)" >/dev/null 2>&1 & until [ -e up ]; do sleep 0.1; done'
		sandprof-agent mark end tool never-begun
		sandprof-agent mark run tool failing -- sh -c 'exit 5'`
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		result := wantStatus(t, s.Run(t, profiled("", "sh", "-ec", script)...), 5)
		if result.Stderr != "sandprof-agent: no tool \"never-begun\" is open\n" {
			t.Errorf("stderr has %q", result.Stderr)
		}
		got := reportOf(t, s, "out")
		// Python's start is in each, and is dear under gVisor. Together they have each second once.
		var together float64
		for name, seconds := range map[string]float64{"short": 0.3, "long": 0.8, "python3 burn.py": 0.2} {
			wantBetween(t, "CPU of "+name, toolOf(t, got, name).CPUSeconds, seconds, got.CPU.TotalSeconds-1.3+seconds)
			together += toolOf(t, got, name).CPUSeconds
		}
		wantBetween(t, "CPU of the phase", toolOf(t, got, "both").CPUSeconds, together*0.999, got.CPU.TotalSeconds)
		wantBetween(t, "MiB that the daemon holds", mebibytes(*toolOf(t, got, "daemon").RetainedBytes), 40, 70)
		if toolOf(t, got, "failing").Unclosed != 0 || got.Marks.Refused != 1 {
			t.Errorf("the tools are %s, with the counts %s", asJSON(got.Tools), asJSON(got.Marks))
		}
	})
}

func TestWithoutMarksEachCommandIsAStep(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		must(t, os.WriteFile(filepath.Join(s.Dir, "pip"), []byte("#!/bin/sh\nsleep 0.2; true\n"), 0o755))
		succeed(t, s, profiled("", "sh", "-ec", `
			for i in 1 2 3; do ./pip install --token hunter2 package$i; done
			timeout 60 sh -c 'python3 measure.py truth python3 burn.py 0.4; true'`)...)
		got := reportOf(t, s, "out")
		if len(got.Tools) != 2 || toolOf(t, got, "pip install").Calls != 3 || strings.Contains(asJSON(got), "hunter2") {
			t.Errorf("the steps are %s", asJSON(got.Tools))
		}
		wantBetween(t, "CPU of the last step", toolOf(t, got, "python3 measure.py").CPUSeconds, 0.4, got.CPU.TotalSeconds)
		if loop := findingOf(got, report.FindingInstallLoop); loop == nil || loop.Evidence.Calls != 3 {
			t.Errorf("the findings are %s", asJSON(got.Findings))
		}
	})
}

func TestColdStartAndTmpfsAreFound(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Runc)
	succeed(t, s, profiled("", "sh", "-ec", `
		sleep 5
		sandprof-agent mark event ready
		sandprof-agent mark run tool dump -- dd if=/dev/zero of=/dev/shm/dump bs=1M count=48 status=none`)...)
	got := reportOf(t, s, "out")
	cold, files := findingOf(got, report.FindingColdStart), findingOf(got, report.FindingTmpfsGrowth)
	if cold == nil || files == nil || files.Tool != "dump" {
		t.Fatalf("the findings are %s", asJSON(got.Findings))
	}
	wantNear(t, "MiB in tmpfs", mebibytes(files.Evidence.Bytes), 48, 0.1)
	wantBetween(t, "seconds until ready", cold.Evidence.Seconds, 5, got.WallSeconds)
}

func TestBadMarksAreCountedAndFailNothing(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, profiled("", "python3", "abuse.py")...)
		got, own := reportOf(t, s, "out"), truth(t, s, "truth")
		var calls int64
		for _, tool := range got.Tools {
			calls += tool.Calls
		}
		if m := got.Marks; float64(m.Refused) != own["refused"] || float64(calls+m.Dropped) != own["calls"] || m.Folded != toolOf(t, got, window.OtherMarks).Calls {
			t.Errorf("%d calls with the counts %s, want %v", calls, asJSON(m), own)
		}
		if toolOf(t, got, "sound ✓").Calls != 1 || toolOf(t, got, "two lines").Calls != 1 || len(got.Tools) > 201 {
			t.Errorf("there are %d tools", len(got.Tools))
		}
	})
}

// helperPrograms returns commands that make the same marks from Node and from Go.
func helperPrograms(t *testing.T, s *rig.Sandbox) map[string][]string {
	must(t, os.CopyFS(filepath.Join(s.Dir, "node"), os.DirFS("../../agent/mark/node")))
	build := exec.Command("go", "build", "-o", filepath.Join(s.Dir, "gomarks"), "./testdata/marks")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	node, err := filepath.EvalSymlinks(rig.Need(t, "node"))
	must(t, err)
	if !strings.HasPrefix(node, "/usr/") {
		s.Visible = append(s.Visible, filepath.Dir(filepath.Dir(node)))
	}
	return map[string][]string{"node": {node, "marks.cjs"}, "go": {"./gomarks"}}
}

func TestHelpersForNodeAndGo(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		for language, argv := range helperPrograms(t, s) {
			agent := []string{"sandprof-agent", "run", "--out", language + ".out"}
			if s.Place == rig.Runsc {
				agent = append(agent, "--no-node-hook") // On a busy host, starting its thread can hold up the agent for longer than these calls last.
			}
			succeed(t, s, slices.Concat(agent, []string{"--"}, argv)...)
			got := reportOf(t, s, language+".out")
			wantCPU(t, toolOf(t, got, "outer_200"), 0.6)
			wantCPU(t, toolOf(t, got, "inner_400"), 0.4)
			wantCPU(t, toolOf(t, got, "nesting"), 0.6)
			wantBetween(t, language+": seconds of the wait", toolOf(t, got, "model").WallSeconds, 0.29, got.WallSeconds)
			wantNear(t, language+": its cost", toolOf(t, got, "model").Cost.Dollars(), 0.25, 1e-9)
			if toolOf(t, got, "quick").Calls != 2000 || toolOf(t, got, "failing").Unclosed != 0 || toolOf(t, got, "unclosed").Unclosed != 1 ||
				got.Checkpoints.Count != 1 || *got.Marks != (report.Marks{}) {
				t.Errorf("%s: the tools are %s, with the counts %s", language, asJSON(got.Tools), asJSON(got.Marks))
			}
		}
	})
}

func TestMarksDoNothingWithoutAnAgent(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	s.Env = []string{"SANDPROF_AGENT=@" + s.Dir}
	programs := helperPrograms(t, s)
	programs["python"] = []string{"sh", "-ec", "python3 -X dev tools.py helper 1; python3 tools.py command 1; sandprof-agent mark run tool x -- echo done"}
	for language, argv := range programs {
		if result := succeed(t, s, argv...); result.Stdout != "done\n" || result.Stderr != "" {
			t.Errorf("%s printed %q and %q", language, result.Stdout, result.Stderr)
		}
	}
}

func TestAStoppedAgentBlocksNoMark(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	s.Isolated = true
	// A mark that waited for the agent would wait for good, since it is not continued until all are made.
	succeed(t, s, "sh", "-ec", `
		sandprof-agent watch --out out --quiet & agent=$!
		until sandprof-agent flush 2>/dev/null; do sleep 0.1; done
		kill -STOP $agent
		sandprof-agent mark event tool unanswered
		python3 -c "
import os, sandprof, signal, time
for _ in range(20_000):
    sandprof.event('tool', 'unread')
os.kill($agent, signal.SIGCONT)
while sandprof._link._unsent:
    time.sleep(0.01)
    sandprof._link.flush()
sandprof.event('tool', 'read')"
		sandprof-agent flush; kill $agent; wait $agent`)
	got := reportOf(t, s, "out")
	if unread := toolOf(t, got, "unread").Calls; got.Marks.Dropped == 0 || unread+got.Marks.Dropped != 20_000 {
		t.Errorf("%d marks arrived and %d were counted as dropped, of 20,000", unread, got.Marks.Dropped)
	}
}

func TestMarksWorkUnderWatch(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		s.Isolated = true
		p := s.Start(t, "sh", "-ec", `
			mkfifo orders
			sh -c 'read _ <orders; python3 tools.py helper 6; read _ <orders; python3 burn.py 0.5; : >finished; read _ <orders' & job=$!
			sandprof-agent watch --out out --quiet --pid $job & agent=$!
			until sandprof-agent flush 2>/dev/null; do sleep 0.1; done
			echo >orders
			until [ -s truth ]; do sleep 0.1; done; sleep 0.5
			sandprof-agent mark begin phase outside
			echo >orders
			until [ -e finished ]; do sleep 0.1; done
			sandprof-agent mark end phase outside
			echo >orders; wait $agent`)
		wantStatus(t, p.Wait(t), 0)
		got := reportOf(t, s, "out")
		wantCPU(t, toolOf(t, got, "thinker"), truth(t, s, "truth")["thinker cpu"])
		wantNear(t, "MiB retained by the keeper", mebibytes(*toolOf(t, got, "keeper").RetainedBytes), 30, 0.2)
		wantBetween(t, "CPU under the mark from outside the tree", toolOf(t, got, "outside").CPUSeconds, 0.5, got.CPU.TotalSeconds-0.6)
	})
}
