package e2e

import (
	"path/filepath"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// example returns a place to run an example in, and the path of its script.
func example(t *testing.T, script string) (*rig.Sandbox, string) {
	root, err := rig.Root()
	must(t, err)
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	s.Env = []string{"PYTHONPATH=" + filepath.Join(root, "agent/mark/python"), "PYTHONDONTWRITEBYTECODE=1"}
	return s, filepath.Join(root, "examples", script)
}

func TestTheBurstExampleIsAColdStart(t *testing.T) {
	t.Parallel()
	s, script := example(t, "burst/burst.py")
	succeed(t, s, profiled("", "python3", script)...)
	if got := reportOf(t, s, "out"); findingOf(got, report.FindingColdStart) == nil {
		t.Errorf("the findings are %s", asJSON(got.Findings))
	}
}

func TestTheAgentExampleLeaksAndSpikes(t *testing.T) {
	t.Parallel()
	s, script := example(t, "agent/agent.py")
	succeed(t, s, profiled("", "python3", script, "12", "0.1")...)
	got := reportOf(t, s, "out")
	leak, spike := findingOf(got, report.FindingLeak), findingOf(got, report.FindingSpike)
	if leak == nil || leak.Tool != "fetch_page" || spike == nil || spike.Tool != "scan_data" || len(got.Phases) != 2 || len(got.Waits) != 1 {
		t.Errorf("the findings are %s", asJSON(got.Findings))
	}
}

func TestTheSearchExampleKeepsItsAbandonedBranches(t *testing.T) {
	t.Parallel()
	rig.New(t, rig.Runsc) // It starts runsc itself.
	s, script := example(t, "search/search.py")
	succeed(t, s, "python3", script, "out")
	got := reportOf(t, s, "out")
	if got.Delivery.Branches != 3 || len(got.BranchTree) != 5 || toolOf(t, got, "try_move").Calls != 5 || got.Checkpoints.Count != 5 {
		t.Errorf("the tree is %s, with the checkpoints %s", asJSON(got.BranchTree), asJSON(got.Checkpoints))
	}
}
