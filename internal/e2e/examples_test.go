package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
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

func TestTheDashboardExampleFillsACollector(t *testing.T) {
	t.Parallel()
	rig.Need(t, "node")
	root, err := rig.Root()
	must(t, err)
	program, address := filepath.Join(rig.Dir(t), "dashboard"), rig.FreeAddress(t)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./examples/dashboard")
	build.Dir, build.Env = root, append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	s := rig.New(t, rig.Native)
	p := s.Start(t, "env", "-C", root, "PATH="+os.Getenv("PATH"), program, "-short", "-listen", address, "-bin", rig.Bin(t))
	p.Await(t, "The dashboard stays at http://"+address+"/")

	var whole report.Report
	must(t, json.Unmarshal(sandprof(t, s, "report", "--json", "--html", "page.html", "http://"+address), &whole))
	page, err := os.ReadFile(filepath.Join(s.Dir, "page.html"))
	must(t, err)
	var teams []string
	for _, sandbox := range whole.Sandboxes {
		if teams = append(teams, sandbox.Labels["team"]); !bytes.Contains(page, []byte(sandbox.ID)) {
			t.Errorf("the page lacks %s", sandbox.ID)
		}
	}
	if slices.Sort(teams); !slices.Equal(teams, []string{"research", "support", "web"}) {
		t.Errorf("the teams are %q", teams)
	}
	must(t, p.Signal(syscall.SIGTERM))
	wantStatus(t, p.Wait(t), 0)
}
