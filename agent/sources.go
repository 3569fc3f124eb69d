package agent

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/agent/internal/profiler"
	"github.com/sandprof/sandprof/agent/internal/pyhook"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/native"
	"github.com/sandprof/sandprof/agent/internal/stacks/python"
	"github.com/sandprof/sandprof/agent/internal/waits"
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

// waitsShare is the part of the CPU budget that reading the stacks of waiting threads may take.
const waitsShare = 0.1

func newGround(config Config, fs *proc.FS, gVisor bool, target target) *ground {
	return &ground{config: config, fs: fs, gVisor: gVisor, address: target.address, wrapping: target.wrapping, store: native.NewStore(fs.Root())}
}

// runtimes returns those that are switched on, the best first. After an error one is missing.
func (g *ground) runtimes(hooks *pyhook.Hooks) ([]stacks.Runtime, error) {
	cpython := python.New(g.fs.Root())
	uploads, err := g.uploads()
	all := append([]stacks.Runtime{g.pythonWithNative(cpython), hooks.Fallback(cpython), g.node(), g.jvm()}, uploads...)
	return slices.DeleteFunc(all, func(r stacks.Runtime) bool { return r == nil }), err
}

func (g *ground) waits(p *profiler.Profiler, budget float64, epoch time.Duration) *waits.Watcher {
	return waits.New(waits.Config{
		Threads: waits.NewProcThreads(g.fs), ReaderOf: p.ReaderOf, Sleepers: g.sleepers(), Counted: p.CountsWaits, IsOurs: pyhook.HasFrame,
		Add: p.Waited, Epoch: epoch, Share: waitsShare * budget, DearCalls: g.gVisor,
	})
}

func (g *ground) close() {
	for _, closer := range g.closers {
		closer()
	}
}
