package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestProfilesInConfinement(t *testing.T) {
	t.Parallel()
	for name, confine := range map[string]func(*testing.T, *rig.Sandbox){
		"unprivileged": func(t *testing.T, s *rig.Sandbox) { dropPrivileges(t, s) },
		"as PID 1":     func(_ *testing.T, s *rig.Sandbox) { s.PID1 = true },
		"as both on a read-only root": func(t *testing.T, s *rig.Sandbox) {
			dropPrivileges(t, s)
			s.PID1, s.ReadOnlyRoot = true, true
		},
	} {
		t.Run(name, func(t *testing.T) {
			withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
				confine(t, s)
				succeed(t, s, profiled("", measured("python3", "burn.py", "2")...)...)
				wantBalancedBooks(t, s)
				wantBetween(t, "seconds under burn", stacksOf(t, s).under("burn"), 1.7, 2.3)
			})
		})
	}
}

func TestUnwritableOutputGetsAWarning(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, s *rig.Sandbox, cause string, flags ...string) {
		argv := append(append([]string{"sandprof-agent", "run"}, flags...), "--", "sh", "-c", "echo ran; exit 4")
		got := wantStatus(t, s.Run(t, argv...), 4)
		if got.Stdout != "ran\n" || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(strings.ToLower(got.Stderr), cause) {
			t.Errorf("got %+v, want the workload's output and one line about %q", got, cause)
		}
	}
	t.Run("under a file", func(t *testing.T) {
		rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) { check(t, s, "not a directory", "--out", "/dev/null/out") })
	})
	t.Run("by default on a read-only root", func(t *testing.T) {
		rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
			s.ReadOnlyRoot = true
			check(t, s, "read-only")
		})
	})
}

func TestDefaultOutputIsPrivateAndNotInTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, "sh", "-ec", `mkdir work temporary; export TMPDIR=$PWD/temporary; cd work; sandprof-agent run -- true`)
		if litter, _ := os.ReadDir(filepath.Join(s.Dir, "work")); len(litter) != 0 {
			t.Errorf("the working directory holds %v", litter)
		}
		folders, _ := filepath.Glob(filepath.Join(s.Dir, "temporary", "*"))
		if len(folders) != 1 {
			t.Fatalf("the temporary directory holds %v, want one folder", folders)
		}
		info, err := os.Stat(folders[0])
		must(t, err)
		if info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %v", folders[0], info.Mode())
		}
		wantExitCode(t, reportOf(t, s, folders[0]), 0)
	})
}
