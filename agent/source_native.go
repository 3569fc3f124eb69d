package agent

import (
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/extension"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/ptrace"
)

func (g *ground) ptrace() stacks.Runtime {
	if !g.config.Ptrace {
		return nil
	}
	runtime := ptrace.New(g.fs.Root(), g.store)
	g.closers = append(g.closers, runtime.Close)
	return runtime
}

func (g *ground) sleepers() stacks.Sleepers {
	if g.gVisor {
		return nil
	}
	return g.store.Sleepers()
}

func (g *ground) pythonWithNative(python stacks.Runtime) stacks.Runtime {
	if g.config.NoPerf || g.gVisor {
		return nil
	}
	return extension.New(python, g.store)
}

func checkPtrace(config Config) []check {
	how := "stops a running thread for each sample, where there are no perf events"
	err := tryPtrace()
	if err == nil && !config.Ptrace {
		err = errors.New("it works here, but pauses the program; --ptrace turns it on where there are no perf events")
	}
	return []check{checkOf("native, by ptrace", how, err)}
}

// tryPtrace reads a stack of the test program, while that waits for its input to end.
func tryPtrace() error {
	child := exec.Command("/proc/self/exe")
	child.Args = []string{probeName}
	_, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return fmt.Errorf("the test program could not be started: %w", err)
	}
	defer func() {
		_ = child.Process.Kill()
		_ = child.Wait() // Its status is that it was killed.
	}()
	store := native.NewStore("/proc")
	defer store.Release()
	runtime := ptrace.New("/proc", store)
	defer runtime.Close()
	reader, err := runtime.Attach(child.Process.Pid)
	if err != nil {
		return err
	}
	defer reader.Close()
	for start := time.Now(); time.Since(start) < probePatience; time.Sleep(50 * time.Millisecond) {
		if frames, err := reader.Stack(child.Process.Pid, nil); len(frames) > 0 {
			return nil
		} else if !errors.Is(err, stacks.ErrPending) {
			break
		}
	}
	return errors.New("the test program could not be stopped: grant the agent CAP_SYS_PTRACE, and do not run it under a debugger")
}
