package node

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// trialProgram is one synchronous loop. It also ends with its parent, which may be a version manager's shim.
const trialProgram = `const parent = process.ppid;
(function doctor() { while (process.uptime() < 30 && process.ppid === parent) for (let i = 0; i < 1e6; i++); })()`

// Try runs a test program in a Node whose environment has the hook, until its stack and its heap have been reported.
func (r *Runtime) Try(node *exec.Cmd, patience time.Duration) error {
	if r.whyNot != nil {
		return r.whyNot
	}
	node.Args = append(node.Args, "-e", trialProgram)
	if err := node.Start(); err != nil {
		return fmt.Errorf("the test program could not be started: %w", err)
	}
	defer func() { _, _ = node.Process.Kill(), node.Wait() }()

	// Any connection will do, since a shim's child has another pid.
	var seen trial
	of := &reader{runtime: r}
	defer of.Close()
	for start := time.Now(); !seen.stack || !seen.heap; time.Sleep(readGap) {
		if r.accept(); of.link == nil && len(r.unclaimed) > 0 {
			of.link, r.unclaimed = r.unclaimed[0], r.unclaimed[1:]
		}
		_ = of.Collect(stacks.Moment{Now: time.Since(start)}, &seen)
		stat, err := r.fs.Stat(node.Process.Pid)
		if err != nil || stat.State == 'Z' || of.link == nil && stat.CPU >= 2*helloCPU || time.Since(start) > patience {
			return errors.New(node.Path + " gave no stack; " + needs)
		}
	}
	return nil
}

// trial is the stacks.Sink of Try.
type trial struct{ stack, heap bool }

func (t *trial) Seen(_ int, _ time.Duration, frames []*window.Frame) {
	t.stack = t.stack || slices.ContainsFunc(frames, func(f *window.Frame) bool { return f.Function == "doctor" })
}

func (t *trial) Heap(string, int64, int64)              { t.heap = true }
func (*trial) Used([]*window.Frame, int, time.Duration) {}
func (*trial) Allocated([]*window.Frame, int64)         {}
func (*trial) Note(window.Topic, string)                {}
