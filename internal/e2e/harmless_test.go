package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestWorkloadUsesUpTheProcessLimit(t *testing.T) {
	t.Parallel()
	exhaust := func(t *testing.T, s *rig.Sandbox, prefix ...string) {
		got := s.Run(t, slices.Concat(prefix, profiled("--idle-window 1s", "python3", "exhaust.py", "60"))...)
		if want := (rig.Result{Code: 5, Stdout: "reached the limit\ndone\n"}); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
	t.Run("of a cgroup", func(t *testing.T) {
		s := rig.New(t, rig.Runc)
		addWorkloads(t, s)
		s.PIDLimit = 40
		exhaust(t, s)
	})
	t.Run("of a user", func(t *testing.T) {
		rig.Need(t, "prlimit")
		rig.Need(t, systemPython)
		withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
			s.User = 100_000 + os.Getpid() // The limit counts all of a user's processes, so this one has no others.
			exhaust(t, s, "prlimit", "--nproc=40")
		})
	})
}

func TestStandardLibrarySuiteIsUnchanged(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		if s.Run(t, "python3", "-c", "import test.test_posix").Code != 0 {
			rig.Missing(t, "python3's own test suite")
		}
		// Mostly those that look at what a wrapper could disturb: descriptors, limits, signals and children.
		suite := strings.Fields("python3 outcomes.py test_posix test_resource test_fcntl test_wait4 test_json test_contextlib_async")
		bare := succeed(t, s, suite...).Stdout
		wrapped := succeed(t, s, profiled("--rate 100", suite...)...).Stdout

		if passed := strings.Count(bare, " passed\n"); passed < 300 {
			t.Fatalf("only %d tests pass without the agent:\n%s", passed, bare)
		}
		for _, run := range []struct{ name, has, other string }{{"bare", bare, wrapped}, {"wrapped", wrapped, bare}} {
			for line := range strings.Lines(run.has) {
				if !strings.Contains(run.other, line) {
					t.Errorf("only %s: %s", run.name, line)
				}
			}
		}
		if reportOf(t, s, "out").Agent.Samples == 0 {
			t.Error("the agent read no stack while the suite ran")
		}
	})
}
