package rig

import (
	"os"
	"testing"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// EachPlace runs a subtest in each of the three places.
func EachPlace(t *testing.T, test func(t *testing.T, s *Sandbox)) {
	t.Helper()
	for _, place := range []Place{Native, Runc, Runsc} {
		t.Run(string(place), func(t *testing.T) { test(t, New(t, place)) })
	}
}

// New returns a sandbox with a fresh Dir, and the project's binaries on its PATH.
func New(t testing.TB, place Place) *Sandbox {
	t.Helper()
	s := &Sandbox{Place: place}
	s.need(t)
	s.Tools = []string{Bin(t)}
	s.Dir = Dir(t)
	return s
}

// Dir returns a fresh folder for a Sandbox. When the test ends, it goes, and so
// do the daemons that were started in it.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		processes, _ := procfs.AllProcs()
		for _, process := range processes {
			if cwd, _ := process.Cwd(); cwd == dir && process.PID != os.Getpid() {
				_ = unix.Kill(process.PID, unix.SIGKILL) // It may have ended by itself.
			}
		}
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func (s *Sandbox) need(t testing.TB) {
	t.Helper()
	if what := s.Lacks(); what != "" {
		Missing(t, what)
	}
}

// Start starts a command that will not outlive the test.
func (s *Sandbox) Start(t testing.TB, argv ...string) *Process {
	t.Helper()
	return s.StartWithLog(t, nil, argv...)
}

// StartWithLog is Start with a pipe or a file as standard output. A file has an offset, which a checkpoint keeps.
func (s *Sandbox) StartWithLog(t testing.TB, log *os.File, argv ...string) *Process {
	t.Helper()
	s.need(t)
	process, err := s.launch(log, argv)
	if err != nil {
		t.Fatal(err)
	}
	process.closeAfter(t)
	return process
}

func (p *Process) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
}

// Run runs a command to its end, with no input.
func (s *Sandbox) Run(t testing.TB, argv ...string) Result {
	t.Helper()
	process := s.Start(t, argv...)
	if !s.Terminal {
		_ = process.Stdin.Close() // It is closed already if the command has ended.
	}
	return process.Wait(t)
}

// Wait waits for the command to end, and fails the test if it hangs.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	if err := p.UntilEnded(); err != nil {
		t.Fatal(err)
	}
	return p.Result()
}

// Await waits for text on the command's standard output, and fails the test if it never comes.
func (p *Process) Await(t testing.TB, text string) {
	t.Helper()
	if err := p.UntilPrinted(text); err != nil {
		t.Fatal(err)
	}
}
