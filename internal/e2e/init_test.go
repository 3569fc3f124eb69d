package e2e

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// A shell starts a background job with SIGINT ignored, which our commands would inherit.
func init() {
	if signal.Ignored(syscall.SIGINT) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	}
}

// The scenarios are the functions of testdata/caller.py.
func TestCallerSeesNoDifference(t *testing.T) {
	const onceEach = "('40 41 40 41 40 41 40 41 40 41', -15)"
	scenarios := map[string]string{
		"inherited":                       "('[3, 10, 15, 17, 40] [1, 12] (100, 1000) 0o27 [1, 2, 9]', 0)",
		"deaths":                          "[0, 255, -15, -9, -11, -13]",
		"signal_to_process":               onceEach,
		"signal_to_group":                 onceEach,
		"signal_to_left_group":            onceEach,
		"sigterm_spares_children":         "20",
		"sigkill_to_process":              "(-9, '', True)",
		"sigkill_to_group":                "(-9, '', True)",
		"sigkill_to_left_group":           "(-9, '', True)",
		"stop_and_continue":               "[20, 'on', 0, 21, 'on', 0, 19, 'on', 0]",
		"stop_group_and_continue_process": "('on', 0)",
		"stop_group_and_kill_process":     "(-9, '')",
		"stop_and_continue_group_at_once": "('on', 0)",
		"queued_group_signals":            "(10, -15)",
		"cleanup_after_sigint":            "20",
		"inherited_lock":                  "(True, 0)",
		"closed_stdout":                   "('', 4)",
		"daemon":                          "(7, True)",
		"usage":                           "(0, True)",
	}
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		for scenario, want := range scenarios {
			// Even bare, Debian 12's gVisor drops locks at exec, and under load can leave a process stopped for good.
			if s.Place == rig.Runsc && (scenario == "inherited_lock" || strings.HasPrefix(scenario, "stop_")) {
				continue
			}
			t.Run(scenario, func(t *testing.T) {
				for how, wrapper := range map[string][]string{"bare": nil, "wrapped": profiled("")} {
					result := succeed(t, s, append([]string{"python3", "caller.py", scenario}, wrapper...)...)
					if got := strings.TrimSpace(result.Stdout); got != want || result.Stderr != "" {
						t.Errorf("%s, the caller saw %s, want %s\nstderr: %s", how, got, want, result.Stderr)
					}
				}
			})
		}
	})
}

func TestCommandThatCannotRun(t *testing.T) {
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		write := func(name, text string, mode os.FileMode) {
			must(t, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), mode))
		}
		write("plain", "exit 0\n", 0o644)
		write("foreign", "\x7fELF\x02\x01\x01\x00\x00\x00", 0o755)
		write("orphaned", "#!/no/such/shell\n", 0o755)
		write("script", "echo \"$1\"; exit 5\n", 0o755)
		for _, c := range []struct {
			command string
			code    int
			cause   string
		}{
			{"no-such-command", 127, "command not found"},
			{"./missing", 127, "no such file or directory"},
			{"./orphaned", 127, "no such file or directory"},
			{"./plain", 126, "permission denied"},
			{"./foreign", 126, "exec format error"},
		} {
			result := wantStatus(t, s.Run(t, profiled("", c.command)...), c.code)
			if want := "sandprof-agent: " + c.command + ": " + c.cause + "\n"; result.Stderr != want {
				t.Errorf("stderr is %q, want %q", result.Stderr, want)
			}
		}
		if result := wantStatus(t, s.Run(t, profiled("", "./script", "a b")...), 5); result.Stdout != "a b\n" {
			t.Errorf("a script with no #! line printed %q", result.Stdout)
		}
	})
}

func TestScriptOutlivesItsFirstPython(t *testing.T) {
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		result := wantStatus(t, s.Run(t, profiled("", "sh", "-c", "python3 -c pass; sleep 1; echo done; exit 3")...), 3)
		if result.Stdout != "done\n" {
			t.Errorf("stdout is %q", result.Stdout)
		}
		wantExitCode(t, reportOf(t, s, "out"), 3)
	})
}

func TestInterruptReachesTheShellsChild(t *testing.T) {
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		// The sleep outlasts the test's patience, and holds its output open.
		p := s.Start(t, profiled("", "sh", "-c", `sh -c 'echo ready; exec sleep 600'; true`)...)
		p.Await(t, "ready")
		must(t, p.Signal(syscall.SIGINT))
		wantStatus(t, p.Wait(t), 130)
		wantExitCode(t, reportOf(t, s, "out"), 130)
	})
}

func TestFirstProcessDoesAnInitsDuties(t *testing.T) {
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		s.PID1 = true
		// An orphan's folder stays in /proc until it is reaped.
		const orphan = `pid=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -d /proc/$pid ]; do sleep 0.05; done; exit 7`
		wantStatus(t, s.Run(t, profiled("", "sh", "-c", orphan)...), 7)

		p := s.Start(t, profiled("", "sh", "-c", "echo ready; exec sleep 600")...)
		p.Await(t, "ready")
		must(t, p.Signal(syscall.SIGTERM))
		wantStatus(t, p.Wait(t), 143)
	})
}

func TestOrphansAreCounted(t *testing.T) {
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		const burn = "import time\nwhile time.process_time() < 1: pass"
		// The pipe closes when the orphan ends.
		succeed(t, s, profiled("", "sh", "-c", `(python3 -c "$0" &) | cat`, burn)...)
		wantBetween(t, "the orphan's CPU", reportOf(t, s, "out").CPU.ByProgram["python3"], 0.9, 1.2)
	})
}

func TestStatusOutlivesTheKeeper(t *testing.T) {
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		s.PID1 = s.Place == rig.Runsc // With no subreapers, only PID 1 can adopt the workload.
		result := wantStatus(t, s.Run(t, profiled("", "sh", "-c", "kill -KILL $PPID; sleep 0.3; echo on; exit 9")...), 9)
		if result.Stdout != "on\n" || result.Stderr != "" {
			t.Errorf("stdout is %q and stderr %q", result.Stdout, result.Stderr)
		}
	})
}
