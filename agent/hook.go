package agent

import (
	"errors"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/agent/internal/monitor"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// hookEnvironment returns the workload's environment with the Python hook added.
func hookEnvironment(_ Config, env []string, _ string) []string { return env }

// pythonHook is the agent's side of the hook.
type pythonHook struct {
	// rings says that serve has work.
	rings <-chan struct{}
	// inputs are the descriptors behind rings.
	inputs []syscall.Conn
}

func newPythonHook(Config, target, *proc.FS) *pythonHook { return &pythonHook{} }

// runtime reads stacks from outside, and through the hook where that is denied.
func (h *pythonHook) runtime(outside stacks.Runtime) stacks.Runtime { return outside }

// serve takes what the hooks have sent.
func (h *pythonHook) serve(*monitor.Monitor, time.Duration) {}

// looked follows each look.
func (h *pythonHook) looked(*monitor.Monitor, time.Duration, *tree.Changes) {}

// trace serves a request to trace allocations.
func (h *pythonHook) trace(*monitor.Monitor, time.Duration, string) error {
	return errors.New("no Python process has the hook")
}

// Drain implements monitor.Source.
func (h *pythonHook) Drain(*window.Window) {}

// finish comes before the last window is closed.
func (h *pythonHook) finish(*monitor.Monitor, time.Duration) {}
