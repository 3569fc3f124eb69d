package rig

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// inEachPlace is EachPlace without the project's binaries.
func inEachPlace(t *testing.T, test func(t *testing.T, s *Sandbox)) {
	for _, place := range []Place{Native, Runc, Runsc} {
		t.Run(string(place), func(t *testing.T) { test(t, &Sandbox{Place: place, Dir: Dir(t)}) })
	}
}

func TestStreamsStatusAndFilesComeBack(t *testing.T) {
	inEachPlace(t, func(t *testing.T, s *Sandbox) {
		got := s.Run(t, "sh", "-c", "echo out; echo err >&2; echo kept >file; exit 7")
		if want := (Result{Code: 7, Stdout: "out\n", Stderr: "err\n"}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if data, err := os.ReadFile(filepath.Join(s.Dir, "file")); string(data) != "kept\n" {
			t.Errorf("file holds %q, error %v", data, err)
		}
	})
}

func TestUnprivilegedFirstProcessOnReadOnlyRoot(t *testing.T) {
	inEachPlace(t, func(t *testing.T, s *Sandbox) {
		s.PID1, s.User, s.ReadOnlyRoot = true, Nobody, true
		got := s.Run(t, "sh", "-c", "echo $$ $(id -u); touch here && mktemp")
		if got.Stdout != "1 65534\n" || !strings.Contains(got.Stderr, "mktemp") || !strings.Contains(got.Stderr, "Read-only") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestSignalReachesTheCommand(t *testing.T) {
	inEachPlace(t, func(t *testing.T, s *Sandbox) {
		process := s.Start(t, "sh", "-c", "echo ready; exec cat")
		process.Await(t, "ready")
		if err := process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		if got := process.Wait(t); got.Code != 143 {
			t.Errorf("got %+v, want status 143", got)
		}
	})
}

func TestKillEndsDescendants(t *testing.T) {
	inEachPlace(t, func(t *testing.T, s *Sandbox) {
		process := s.Start(t, "sh", "-c", "setsid sh -c 'echo ready; exec sleep 600' & wait")
		process.Await(t, "ready")
		tree := Tree(process.Pid())
		process.Kill()
		if len(tree) < 2 {
			t.Fatalf("tree is %v", tree)
		}
		for _, pid := range tree {
			awaitDeath(t, pid)
		}
	})
}

func TestTerminal(t *testing.T) {
	inEachPlace(t, func(t *testing.T, s *Sandbox) {
		s.Terminal = true
		process := s.Start(t, "sh", "-c", `test -t 0 && test -t 2 && echo ready && read word && echo "got $word" && exec cat`)
		process.Await(t, "ready")
		typeKeys := func(keys string) {
			if _, err := process.Terminal.WriteString(keys); err != nil {
				t.Fatal(err)
			}
		}
		typeKeys("this\n")
		process.Await(t, "got this")
		typeKeys("\x03")
		if got := process.Wait(t); got.Code != 130 {
			t.Errorf("after Ctrl-C got %+v, want status 130", got)
		}
	})
}

func TestRuncHasDockersRestrictions(t *testing.T) {
	s := &Sandbox{Place: Runc, Dir: Dir(t)}
	got := s.Run(t, "sh", "-c", `grep -E '^(CapEff|Seccomp):' /proc/self/status
		unshare --user true || echo no namespaces
		test -w /proc/sys/kernel/hostname || echo no sysctl
		test -c /proc/keys -o ! -e /proc/keys && echo masked`)
	want := "CapEff:\t00000000a80425fb\nSeccomp:\t2\nno namespaces\nno sysctl\nmasked\n"
	if got.Stdout != want {
		t.Errorf("got %+v, want %q", got, want)
	}
}

func awaitDeath(t *testing.T, pid int) {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return
		}
		if stat, err := process.Stat(); err != nil || stat.State == "Z" {
			return
		}
	}
	t.Errorf("process %d survived", pid)
}
