package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/supervise"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/window"
)

const (
	probeName = "sandprof-probe"
	// probeProgram holds some memory, works, and rests so that its heap is read. Its status tells whether it has the hook.
	probeProgram = `
import signal, sys, time
held = [str(i) * 9 for i in range(200000)]
def doctor():
    end = time.time() + 0.5
    while time.time() < end:
        sum(range(1000))
doctor()
time.sleep(0.5)
sys.exit(0 if callable(signal.getsignal(signal.SIGURG)) else 3)
`
	probeUnhooked = 3
	probePatience = 20 * time.Second
)

// runProbe returns at once, unless this process is the test program that probe started.
func runProbe() {
	if len(os.Args) == 0 || os.Args[0] != probeName {
		return
	}
	_, _ = io.Copy(io.Discard, os.Stdin) // until the session is ready
	if len(os.Args) > 1 {
		supervise.Exec(supervise.Workload{Args: os.Args[1:], Env: os.Environ()})
	}
	held := bytes.Repeat([]byte{1}, 16<<20)
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
		runtime.KeepAlive(held)
	}
	time.Sleep(300 * time.Millisecond)
	os.Exit(0)
}

// probed is what profiling the test program gave.
type probed struct {
	*window.Window
	// python is the interpreter that it ran in, if there is one.
	python    string
	whyNoHook string
}

// probePatiently tries again for Python's heap, since on a busy machine the program may be gone before that is read.
func probePatiently(config Config) (p probed, err error) {
	for range 3 {
		if p, err = probe(config); err != nil || p.python == "" || p.Memory.Live != nil {
			break
		}
	}
	return p, err
}

// probe profiles a short program, in Python if there is one.
func probe(config Config) (p probed, err error) {
	child := exec.Command("/proc/self/exe")
	child.Args = []string{probeName}
	for _, name := range []string{"python3", "python"} {
		if path, err := exec.LookPath(name); err == nil && p.python == "" {
			p.python, child.Args = path, append(child.Args, path, "-c", probeProgram)
		}
	}
	address := control.WellKnown + "/" + randomName()
	child.Env, p.whyNoHook = withHook(config, withVariable(withoutSecrets(os.Environ()), control.Variable, address))
	gate, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return p, fmt.Errorf("the test program could not be started: %w", err)
	}
	limit := time.AfterFunc(probePatience, func() { _ = child.Process.Kill() })
	defer limit.Stop()

	lines := stdout.NewScanner(func(record []byte) {
		if w, err := window.Decode(record); err == nil {
			p.Window = window.Fold(p.Window, w, summaryStacks)
		}
	})
	s, err := newSession(
		Config{Exports: []string{ExportStdout}, Rate: 50, NoCPUTimers: config.NoCPUTimers, NoPerf: true, Quiet: true},
		target{scope: tree.Scope{Root: child.Process.Pid}, address: address, stdout: lines, stderr: io.Discard, whyNoHook: p.whyNoHook})
	if err == nil {
		root := s.monitor.Tree.Member(child.Process.Pid)
		_ = gate.Close()
		s.loop(func() bool { return root == nil || s.hasEnded(root) })
		s.finish(nil)
		s.close()
	} else {
		_ = child.Process.Kill()
	}
	if _ = child.Wait(); child.ProcessState.ExitCode() == probeUnhooked && p.whyNoHook == "" {
		p.whyNoHook = p.python + " did not load it; it needs CPython 3.8, and PYTHONPATH as the agent sets it"
	}
	if lines.Finish(); err == nil && p.Window == nil {
		err = errors.New("the test program gave no window")
	}
	return p, err
}

// whyNot returns what the profile's notes say on a topic.
func (p probed) whyNot(topic window.Topic, otherwise string) string {
	if at := slices.IndexFunc(p.Notes, func(n window.Note) bool { return n.Topic == topic }); at >= 0 {
		return p.Notes[at].Reason
	}
	return otherwise
}
