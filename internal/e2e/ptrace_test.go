package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// splitSeconds is how long a workload's phases take in all. gVisor's clocks are coarser.
func splitSeconds(s *rig.Sandbox) string {
	if s.Place == rig.Runsc {
		return "3.5"
	}
	return "1.5"
}

func TestSplitByPtrace(t *testing.T) {
	t.Parallel()
	programs := rig.Dir(t)
	for _, build := range [][]string{
		{"gcc", "-O2", "-fomit-frame-pointer", "-o", filepath.Join(programs, "csplit"), "testdata/runtimes/ptrace/split.c"},
		{"go", "build", "-ldflags=-s -w", "-o", filepath.Join(programs, "gosplit"), "./testdata/runtimes/ptrace/gosplit"},
	} {
		cmd := exec.Command(rig.Need(t, build[0]), build[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", build[0], err, output)
		}
	}
	for _, place := range []rig.Place{rig.Runc, rig.Runsc} {
		for program, root := range map[string]string{"csplit": "_start", "gosplit": "runtime.goexit"} {
			t.Run(string(place)+"/"+program, func(t *testing.T) {
				s := rig.New(t, place)
				s.Tools, s.Env = append(s.Tools, programs), append(s.Env, "GODEBUG=asyncpreemptoff=1")
				succeed(t, s, profiled("--ptrace --rate 100", program, splitSeconds(s))...)

				got, want := stacksOf(t, s), truth(t, s, "split")
				// Of the true total, so that a sample which is lost or cut short counts against the split.
				for function, seconds := range want {
					share := 100 * seconds / sum(want)
					wantBetween(t, "percentage in "+function, 100*got.under(function)/sum(want), share-5, share+5)
				}
				wantBetween(t, "seconds under "+root, got.under(root), 0.9*sum(want), sum(got)*1.0001)
				if t.Failed() {
					t.Log(asJSON(got))
				}
				if sources := asJSON(reportOf(t, s, "out").Programs); !strings.Contains(sources, "ptrace") {
					t.Errorf("the report does not name the source: %s", sources)
				}
			})
		}
	}
}
