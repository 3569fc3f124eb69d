package extension

import (
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/python"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

func TestNativeFramesInsideTheInterpreter(t *testing.T) {
	files := map[byte]string{'_': "/opt/app", 'p': "/opt/app#12ab", 'c': "/lib/libc.so.6", 'e': "/site-packages/python_ext.so"}
	for stack, want := range map[string]string{
		"c1 e2 e1 c0 p1 _PyEval_EvalFrameDefault e0 _PyEval_EvalFrameDefault p0": "c1 e2 e1",
		"p2 e1 p1 _PyEval_EvalFrameDefault":                                      "p2 e1",
		"c1 p1 _PyEval_EvalFrameDefault e0":                                      "",
		"e2 e1 [truncated]":                                                      "e2 e1 [truncated]",
		"c1 [truncated]":                                                         "",
	} {
		var frames []*window.Frame
		for name := range strings.FieldsSeq(stack) {
			frames = append(frames, &window.Frame{Function: name, File: files[name[0]]})
		}
		if got := names((&reader{}).insideInterpreter(frames)); got != want {
			t.Errorf("of %q there remains %q, want %q", stack, got, want)
		}
	}
}

func names(frames []*window.Frame) string {
	var all []string
	for _, frame := range frames {
		all = append(all, frame.Function)
	}
	return strings.Join(all, " ")
}

type seenSink struct {
	stacks.Sink
	seen map[string]bool
}

func (s seenSink) Seen(_ int, _ time.Duration, frames []*window.Frame) { s.seen[names(frames)] = true }

func TestLibraryIsSeenOnItsOwnThreadAndUnderPython(t *testing.T) {
	const script = `
import ctypes, sys, time
while time.process_time() < 0.05: pass
print(flush=True)
input()
def caller(): ctypes.CDLL(sys.argv[1]).start()
caller()`
	library := t.TempDir() + "/spin.abi3.so"
	if output, err := exec.Command(rig.Need(t, "gcc"), "-O2", "-shared", "-fPIC", "-pthread", "-o", library, "testdata/spin.c").CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, output)
	}
	cmd := exec.Command(rig.Need(t, "/usr/bin/python3"), "-c", script, library)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	store := native.NewStore("/proc")
	r, pid := New(python.New("/proc"), store), cmd.Process.Pid
	if trial, err := r.(*runtime).sampler.Shot(pid); err != nil {
		rig.Missing(t, "perf events")
	} else {
		trial.Close()
	}
	_, _ = output.Read(make([]byte, 1))
	if _, err := r.Attach(pid); !errors.Is(err, stacks.ErrOtherRuntime) {
		t.Fatalf("Python with only its standard library gives %v", err)
	}
	_, _ = input.Write([]byte("\n"))

	var reader stacks.Reader
	sink, now := seenSink{seen: map[string]bool{}}, time.Duration(0)
	has := func(prefix, suffix string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(sink.seen)), func(s string) bool { return strings.HasPrefix(s, prefix) && strings.HasSuffix(s, suffix) })
	}
	for start := time.Now(); !has("spin start ", " caller <module>") || !has("spin worker ", ""); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("only these were seen: %v", sink.seen)
		}
		if reader == nil {
			reader, _ = r.Attach(pid)
			continue
		}
		now += 5 * time.Millisecond
		_ = reader.Collect(stacks.Moment{Now: now}, sink)
		tids, _ := proc.New("/proc").Threads(pid, nil)
		for _, tid := range tids {
			_, _ = reader.Stack(tid, nil)
		}
	}
	defer reader.Close()
	if store.Release(); store.Held() == 0 {
		t.Error("the rings are not counted")
	}
	_ = reader.Collect(stacks.Moment{Now: now + quietTime}, sink)
	if store.Release(); store.Held() != 0 {
		t.Errorf("a quiet process keeps %d bytes", store.Held())
	}
}
