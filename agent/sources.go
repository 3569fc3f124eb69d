package agent

import (
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/internal/proc"
)

// ground is what the sources of stacks are built on.
type ground struct {
	config Config
	fs     *proc.FS
	gVisor bool
	// address is the agent's control socket. Wrapping means that the agent set the workload's environment.
	address  string
	wrapping bool
	store    *native.Store
	// closers run when the session ends, after every Reader has been closed.
	closers []func()
}
