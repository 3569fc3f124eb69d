package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// wantBalancedBooks checks the total against the kernel's, and the programs and stacks against the total.
func wantBalancedBooks(t *testing.T, s *rig.Sandbox) *report.Sandbox {
	t.Helper()
	got := reportOf(t, s, "out")
	total := got.CPU.TotalSeconds
	wantNear(t, "total CPU", total, truth(t, s, "truth")["cpu"], 0.02)
	wantNear(t, "CPU of all programs", sum(got.CPU.ByProgram), total, 1e-4)
	wantNear(t, "CPU of all stacks", sum(stacksOf(t, s)), total, 1e-4)
	t.Logf("by program: %s", asJSON(got.CPU.ByProgram))
	return got
}

func namedShare(cpu report.CPU) float64 {
	named := 0.0
	for program, seconds := range cpu.ByProgram {
		if !window.IsBracketed(program) {
			named += seconds
		}
	}
	return named / cpu.TotalSeconds
}

func TestShellSessionIsNamedByProgram(t *testing.T) {
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		must(t, os.CopyFS(filepath.Join(s.Dir, "session"), os.DirFS("../../examples/session")))
		succeed(t, s, profiled("", measured("sh", "session/session.sh")...)...)

		got := wantBalancedBooks(t, s)
		wantBetween(t, "share named by program", namedShare(got.CPU), 0.9, 1.0001)
		if s.Place == rig.Runsc {
			// There the session's many processes leave the budget a few samples a second, which can miss any one function.
			succeed(t, s, profiled("--rate 50", "env", "-C", "session/project", "python3", "-m", "docsearch", "temporery file")...)
		}
		if stacksOf(t, s).under("edit_distance") == 0 {
			t.Errorf("the session's slow function is in no stack; functions: %s", asJSON(got.Functions))
		}
	})
}

func TestShortProcessesAreCountedOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, program, arguments string
		count, countInGVisor     int
	}{
		{"200 of 10 ms", "awk", `'BEGIN { while (i++ < 300000); }'`, 200, 200},
		// In gVisor no process is as short as a millisecond.
		{"a storm of 1 ms", "env", "-i >/dev/null", 2500, 200},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig.Need(t, c.program)
			withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
				count := c.count
				if s.Place == rig.Runsc {
					count = c.countInGVisor
				}
				loop := fmt.Sprintf(`i=0; while [ $((i += 1)) -le %d ]; do %s %s; done`, count, c.program, c.arguments)
				succeed(t, s, profiled("", measured("sh", "-c", loop)...)...)

				// The children's CPU is theirs or is labelled unseen; it is never their parent's.
				got, children := wantBalancedBooks(t, s), 0.0
				for program, seconds := range got.CPU.ByProgram {
					if program == c.program || window.IsBracketed(program) {
						children += seconds
					}
				}
				wantBetween(t, "share of the children", children/got.CPU.TotalSeconds, 0.5, 1)
			})
		})
	}
}

func TestWaitingIsIdleTime(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, profiled("", measured("sh", "-c", "python3 burn.py 1; sleep 4; python3 burn.py 1")...)...)
		got := reportOf(t, s, "out")
		wantBetween(t, "idle seconds", got.IdleSeconds, 2, got.WallSeconds-1.5)
		if wall := truth(t, s, "truth")["wall"]; got.WallSeconds < wall*0.98 {
			t.Errorf("wall time is %.2f s, but the workload ran for %.2f s", got.WallSeconds, wall)
		}
		if text := string(sandprof(t, s, "report", "out")); !strings.Contains(text, "burn") || !strings.Contains(text, "python3") {
			t.Errorf("the report names neither the program nor its function:\n%s", text)
		}
	})
}
