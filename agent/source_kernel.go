package agent

import (
	"errors"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/perf"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/platforms"
)

func (g *ground) feed() stacks.Feed {
	if g.config.NoPerf {
		return nil
	}
	return perf.New(perf.Config{FS: g.fs, Store: g.store, Sleepers: g.sleepers(), GVisor: g.gVisor, NoEBPF: g.config.NoEBPF})
}

func checkKernel(config Config) []check {
	kernel := perf.Config{FS: proc.New("/proc"), GVisor: here(&config).Tier == platforms.GVisor}
	try := func(name string, off bool, test func(perf.Config) (string, error)) check {
		if off {
			return checkOf(name, "", errors.New("switched off"))
		}
		how, err := test(kernel)
		return checkOf(name, how, err)
	}
	return []check{try("perf events", config.NoPerf, perf.CheckEvents), try("eBPF", config.NoPerf || config.NoEBPF, perf.CheckEBPF)}
}
