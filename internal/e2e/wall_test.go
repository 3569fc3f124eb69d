package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

// runUnpaused tries again after a stall of the machine, which the agent rightly takes for a pause.
func runUnpaused(t *testing.T, place rig.Place, command ...string) *rig.Sandbox {
	t.Helper()
	for range 3 {
		s := rig.New(t, place)
		addWorkloads(t, s)
		if succeed(t, s, profiled("", command...)...); reportOf(t, s, "out").PausedSeconds == 0 {
			return s
		}
	}
	t.Fatal("the agent saw a pause in each of three runs")
	return nil
}

func TestWallTimeIsSplitAmongWaitsAndWork(t *testing.T) {
	t.Parallel()
	for _, place := range []rig.Place{rig.Native, rig.Runsc} {
		t.Run(string(place), func(t *testing.T) {
			t.Parallel()
			s := runUnpaused(t, place, "python3", "runtimes/wall/split.py")
			want, wall := truth(t, s, "split"), stacksOf(t, s, "--type", "wall", "out")
			// The shares are of the time after the start, which can take seconds in gVisor on a busy machine.
			t.Logf("outside the four: %.2f s, of which imports %.2f s", sum(wall)-wall.under("timed"), wall.under("_find_and_load"))
			for function, seconds := range want {
				share := 100 * seconds / sum(want)
				wantBetween(t, "per cent in "+function, 100*wall.under(function)/sum(want), share-5, share+5)
			}
			for stack := range stacksOf(t, s) {
				if strings.Contains(stack, window.FrameWaiting) {
					t.Errorf("the CPU profile has %s", stack)
				}
			}
			if text := string(sandprof(t, s, "report", "out")); !strings.Contains(text, "python3: receive") {
				t.Errorf("the report does not say where it waits:\n%s", text)
			}
		})
	}
}

func TestABlockedNativeProgramShowsItsStack(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	program := filepath.Join(s.Dir, "blocked")
	if output, err := exec.Command(rig.Need(t, "gcc"), "-O2", "-fomit-frame-pointer", "-o", program, "testdata/runtimes/wall/blocked.c").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	succeed(t, s, profiled("", program)...)

	wall := stacksOf(t, s, "--type", "wall", "out")
	for _, function := range []string{"main", "handle_request", "await_reply"} {
		if wall.under(function) < 0.8*sum(wall) {
			t.Errorf("%s is not above the wait: %s", function, asJSON(wall))
		}
	}
}
