package agent

import "github.com/sandprof/sandprof/agent/internal/stacks"

func (g *ground) jvm() stacks.Runtime { return nil }

func checkJVM(Config) []check { return nil }
