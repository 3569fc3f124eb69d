package agent

import (
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/jvm"
)

func (g *ground) jvm() stacks.Runtime {
	if g.config.NoJVM {
		return nil
	}
	return jvm.New(g.fs, g.gVisor)
}

func checkJVM(config Config) []check {
	const name = "Java"
	if config.NoJVM {
		return []check{{name, false, "turned off by --no-jvm"}}
	}
	how, err := jvm.Check()
	return []check{checkOf(name, how, err)}
}
