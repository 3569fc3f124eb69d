package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// restoreTwice checkpoints branching.py once it waits, and sends one copy left and one right.
func restoreTwice(t *testing.T, s *rig.Sandbox, p *rig.Process, restore func(*rig.Snapshot, string) *rig.Process) {
	must(t, p.Until("the shared past", func() bool { return strings.Contains(p.Stderr.String(), "waiting") }))
	snapshot := p.Checkpoint(t)
	for _, name := range []string{"left", "right"} {
		must(t, os.WriteFile(filepath.Join(s.Dir, "orders"), []byte(name), 0o644))
		wantStatus(t, restore(snapshot, name).Wait(t), 0)
	}
}

func wantTwoBranches(t *testing.T, s *rig.Sandbox, sources ...string) {
	got := reportOf(t, s, sources...)
	left, right := truth(t, s, "left"), truth(t, s, "right")
	if d := got.Delivery; d.Branches != 2 || d.Missing != 0 || d.Corrupt != 0 || d.Unfinished != 0 || len(got.BranchTree) != 3 {
		t.Fatalf("delivery is %s with the tree %s, want a past and two whole branches", asJSON(d), asJSON(got.BranchTree))
	}
	// Each copy's exit comes after its last look at its clock.
	const exit = 0.2
	total := left["past"] + left["own"] + right["own"]
	wantBetween(t, "total CPU", got.CPU.TotalSeconds, total-0.03, total+2*exit)
	past := got.BranchTree[0]
	wantBetween(t, "CPU of the past", past.CPUSeconds, 1-exit, left["past"]+0.03)
	tips := slices.SortedFunc(slices.Values(got.BranchTree[1:]), func(a, b report.Segment) int { return cmp.Compare(a.CPUSeconds, b.CPUSeconds) })
	for i, own := range []map[string]float64{left, right} {
		branch := tips[i]
		if past.Branches != 2 || branch.Parent != past.Name || !branch.Finished {
			t.Errorf("%s does not follow %s to its end", asJSON(branch), asJSON(past))
		}
		wantBetween(t, "CPU of a branch with its past", branch.TotalCPUSeconds, own["past"]+own["own"]-0.03, own["past"]+own["own"]+exit)
		wantBetween(t, "MiB at a branch's peak", mebibytes(branch.RSSPeakBytes), float64(96*i), float64(96*i+48))
	}

	all := stacksOf(t, s, sources...)
	wantNear(t, "the flame graph", sum(all), got.CPU.TotalSeconds, 0.001)
	wantNear(t, "seconds under past", all.under("past"), 1, 0.3)
	onRight := stacksOf(t, s, append([]string{"--branch", tips[1].Name}, sources...)...)
	wantNear(t, "the right branch's flame graph", sum(onRight), tips[1].TotalCPUSeconds, 0.001)
	if onRight.under("left") != 0 || onRight.under("right") < 1 {
		t.Errorf("the right branch has %.2f s under left and %.2f s under right", onRight.under("left"), onRight.under("right"))
	}
	if findingOf(got, report.FindingCheckpoints) == nil {
		t.Error("the report does not say that the mode of checkpoints is unset")
	}
}

func TestACheckpointRestoredTwiceGivesTwoBranches(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"busy", "idle", "idle announce"} {
		t.Run(mode, func(t *testing.T) {
			s := rig.New(t, rig.Runsc)
			addWorkloads(t, s)
			p := s.Start(t, profiled("", append([]string{"python3", "branching.py"}, strings.Fields(mode)...)...)...)
			restoreTwice(t, s, p, func(snapshot *rig.Snapshot, _ string) *rig.Process { return snapshot.Restore(t) })
			wantTwoBranches(t, s, "out")
		})
	}
}

func TestBranchesArriveInSeparateLogs(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Runsc)
	addWorkloads(t, s)
	log := func(name string) *os.File {
		file, err := os.Create(filepath.Join(s.Dir, name+".log"))
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	p := s.StartWithLog(t, log("past"), "sandprof-agent", "run", "--export", "stdout", "--", "python3", "branching.py", "busy", "announce")
	restoreTwice(t, s, p, func(snapshot *rig.Snapshot, name string) *rig.Process { return snapshot.RestoreWithLog(t, log(name)) })
	wantTwoBranches(t, s, "past.log", "left.log", "right.log")
}

func TestAnUnannouncedPauseIsNotCharged(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Runsc)
	addWorkloads(t, s)
	p := s.Start(t, profiled("", "sandprof-agent", "mark", "run", "tool", "burn", "--", "python3", "burn.py")...)
	p.Await(t, "burning")
	must(t, p.Pause())
	time.Sleep(4 * time.Second)
	must(t, p.Resume())
	must(t, os.WriteFile(filepath.Join(s.Dir, "stop"), nil, 0o644))
	wantStatus(t, p.Wait(t), 0)
	got := reportOf(t, s, "out")
	wantBetween(t, "paused seconds", got.PausedSeconds, 2.9, 30)
	wantBetween(t, "the tool's wall time", toolOf(t, got, "burn").WallSeconds, 0.2, got.WallSeconds)
	if got.Breaks == 0 || got.Delivery.Branches != 1 {
		t.Errorf("%d breaks and %d branches, want a break in one branch", got.Breaks, got.Delivery.Branches)
	}
}

func TestFullCheckpointsLeaveTheFlameGraphAndTheBooksBalance(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{window.CheckpointsFull, window.CheckpointsIncremental, ""} {
		t.Run(mode, func(t *testing.T) {
			s := rig.New(t, rig.Native)
			addWorkloads(t, s)
			s.Env = []string{"SANDPROF_CHECKPOINTS=" + mode}
			succeed(t, s, profiled("", measured("sh", "-ec", "python3 burn.py 0.6; sandprof-agent mark run checkpoint save -- python3 burn.py 0.9")...)...)
			got, drawn := reportOf(t, s, "out"), sum(stacksOf(t, s))
			wantNear(t, "total CPU", got.CPU.TotalSeconds, truth(t, s, "truth")["cpu"], 0.03)
			wantNear(t, "CPU by program", sum(got.CPU.ByProgram), got.CPU.TotalSeconds, 1e-6)
			wantBetween(t, "CPU of the checkpoint", got.Checkpoints.CPUSeconds, 0.89, 1.05)
			apart := got.CPU.ByProgram[window.CheckpointProgram]
			wantNear(t, "the flame graph and the checkpoints", drawn+apart, got.CPU.TotalSeconds, 1e-6)
			if mode == window.CheckpointsFull {
				wantNear(t, "CPU set apart", apart, got.Checkpoints.CPUSeconds, 0.01)
			} else if apart != 0 {
				t.Errorf("%.2f s were set apart", apart)
			}
			if said := findingOf(got, report.FindingCheckpoints) != nil; said != (mode == "") || got.Checkpoints.Count != 1 {
				t.Errorf("checkpoints are %s with the findings %s", asJSON(got.Checkpoints), asJSON(got.Findings))
			}
		})
	}
}
