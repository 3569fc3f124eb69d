package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// wantOnlyTheLeak checks a profile of leak.py, in which nothing may be printed.
func wantOnlyTheLeak(t *testing.T, s *rig.Sandbox, result rig.Result) *report.Sandbox {
	t.Helper()
	got, all := reportOf(t, s, "out"), stacksOf(t, s, "--type", "alloc", "out")
	if result.Stdout+result.Stderr != "" || len(got.GrowingSites) != 1 {
		t.Fatalf("it printed %q and %q, and the growing sites are %s", result.Stdout, result.Stderr, asJSON(got.GrowingSites))
	}
	if stack := got.GrowingSites[0].Stack; stack[len(stack)-1].Function != "Cache.remember" || stack[len(stack)-1].Line != 17 {
		t.Errorf("the growing site is %s", asJSON(stack))
	}
	wantBetween(t, "the leak's part of the flame graph", all.under("Cache.remember")/all.under("work"), 0.9, 1)
	for stack := range stacksOf(t, s, "--type", "wall", "out") {
		if strings.Contains(stack, "Session.serve") && strings.HasSuffix(stack, window.FrameWaiting) {
			t.Errorf("the hook's wait counts as the workload's: %s", stack)
		}
	}
	return got
}

func TestTracingOnRequestNamesTheSiteThatOnlyGrows(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"plain", "fork", "thread", "own"} {
		t.Run(mode, func(t *testing.T) {
			s := rig.New(t, rig.Native)
			addWorkloads(t, s)
			wantOnlyTheLeak(t, s, succeed(t, s, profiled("", "python3", "-X", "dev", "leak.py", "1.5", "trace", mode)...))
		})
	}
	t.Run("runsc", func(t *testing.T) {
		s := rig.New(t, rig.Runsc)
		addWorkloads(t, s)
		wantOnlyTheLeak(t, s, succeed(t, s, profiled("", "python3", "leak.py", "2", "trace")...))
	})
}

func TestEveryPythonCanBeTracedThroughAFork(t *testing.T) {
	t.Parallel()
	for _, python := range rig.Pythons(t) {
		t.Run(python.String(), func(t *testing.T) {
			s := rig.New(t, rig.Native)
			addWorkloads(t, s)
			wantOnlyTheLeak(t, s, succeed(t, s, profiled("--trace always", python.Path, "-W", "error", "leak.py", "1.5", "fork")...))
		})
	}
}

func TestACallDuringAForkStartsNoSession(t *testing.T) {
	t.Parallel()
	// Handlers that were registered earlier run between the hook's and the fork, on both sides of it.
	const program = `
import os, signal, sys
def call():
    signal.raise_signal(signal.SIGURG)
    assert not vars_of_hook["session"]
os.register_at_fork(before=call, after_in_child=call)
handler = signal.getsignal(signal.SIGURG)
vars_of_hook = next(cell.cell_contents for cell in handler.__closure__ if isinstance(cell.cell_contents, dict))
handler()
if os.fork():
    sys.exit(os.wait()[1])
`
	s := rig.New(t, rig.Native)
	if result := succeed(t, s, profiled("", "python3", "-c", program)...); result.Stderr != "" {
		t.Errorf("it printed %s", result.Stderr)
	}
}

func TestGrowthBringsABoundedBurst(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	got := wantOnlyTheLeak(t, s, succeed(t, s, profiled("", "python3", "leak.py", "18")...))
	growth := findingOf(got, report.FindingGrowth)
	if growth == nil || !strings.Contains(growth.Message, "Cache.remember") || growth.Evidence.SecondsToLimit == nil {
		t.Fatalf("the findings are %s", asJSON(got.Findings))
	}
	wantBetween(t, "the traced part of the leak", float64(got.GrowingSites[0].Bytes)/float64(got.Memory.HeapHeldBytes), 0, 0.5)
}

func TestTheAgentsSignalDoesNotEndAPause(t *testing.T) {
	t.Parallel()
	const program = `
import signal, subprocess
alarms = []
signal.signal(signal.SIGALRM, lambda *_: alarms.append(1))
subprocess.Popen("sleep 0.5; sandprof-agent trace --for 1s; kill -ALRM $PPID", shell=True)
signal.pause()
assert alarms and not signal.pthread_sigmask(signal.SIG_BLOCK, [])`
	s := rig.New(t, rig.Native)
	succeed(t, s, profiled("", "python3", "-c", program)...)
}

func TestAPythonWithoutTheHookIsNamed(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	succeed(t, s, profiled("--trace always", "python3", "-I", "-c", "import os, time; time.sleep(1.5); os.system('sandprof-agent flush')")...)
	if got := asJSON(reportOf(t, s, "out")); !strings.Contains(got, "the hook is not loaded") {
		t.Errorf("the report is %s", got)
	}
}

func TestTheHookGivesStacksWhereMemoryCannotBeRead(t *testing.T) {
	t.Parallel()
	const program = `
import ctypes, threading, burn
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
def first(): burn.burn(1.5)
def second(): burn.burn(0.75)
first()
thread = threading.Thread(target=second)
thread.start()
thread.join()`
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		dropPrivileges(t, s)
		succeed(t, s, profiled("--rate 50", "python3", "-c", program)...)
		got, all := reportOf(t, s, "out"), stacksOf(t, s)
		wantNear(t, "seconds under first", all.under("first"), 1.5, 0.25)
		wantNear(t, "seconds under second", all.under("second"), 0.75, 0.35)
		// gVisor keeps to what it allowed when the memory file was opened.
		if source := got.Programs[0].StackSource; s.Place != rig.Runsc && !strings.Contains(source, "through the hook") {
			t.Errorf("the stacks are from %q", source)
		}
	})
}

func TestTheHookLeavesPythonAsItWas(t *testing.T) {
	t.Parallel()
	const probe = `
import os, sys
own = sys.modules.get("sitecustomize")
print(sys.path, getattr(own, "__file__", None), getattr(own, "RUNS", 0), len(os.listdir("/proc/self/task")))`
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	for folder, text := range map[string]string{"own": "RUNS = globals().get('RUNS', 0) + 1", "broken": "import absent_module"} {
		must(t, os.Mkdir(filepath.Join(s.Dir, folder), 0o755))
		must(t, os.WriteFile(filepath.Join(s.Dir, folder, "sitecustomize.py"), []byte(text), 0o644))
	}
	succeed(t, s, "python3", "-m", "venv", "--without-pip", "venv")
	commands := [][]string{{"python3"}, {"python3", "-I"}, {"python3", "-X", "dev"}, {"venv/bin/python"}}
	for _, python := range append(rig.Pythons(t), rig.OldPythons()...) {
		commands = append(commands, []string{python.Path})
	}
	for i, command := range commands {
		paths := []string{"own", "", "broken"}
		for _, path := range paths[:max(3-i/2, 1)] {
			s.Env = []string{"PYTHONPATH=" + path}
			argv := slices.Concat(command, []string{"-c", probe})
			if plain, hooked := s.Run(t, argv...), s.Run(t, profiled("", argv...)...); plain != hooked || plain.Code != 0 {
				t.Errorf("%v with PYTHONPATH=%s gives\n%+v, and without the agent\n%+v", command, path, hooked, plain)
			}
		}
	}
}

func TestTheHookWorksInAVenvAndCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	succeed(t, s, "python3", "-m", "venv", "--without-pip", "venv")
	wantOnlyTheLeak(t, s, succeed(t, s, profiled("", "venv/bin/python", "leak.py", "1.5", "trace")...))

	result := wantStatus(t, s.Run(t, profiled("--no-python-hook", "sh", "-c", `echo "${PYTHONPATH-unset}"; sandprof-agent trace`)...), 1)
	if result.Stdout != "unset\n" || !strings.Contains(result.Stderr, "the Python hook is switched off") {
		t.Errorf("it printed %q and %q", result.Stdout, result.Stderr)
	}
}
