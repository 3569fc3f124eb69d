package agent

import "github.com/sandprof/sandprof/agent/internal/stacks"

func (g *ground) feed() stacks.Feed { return nil }

func checkKernel(Config) []check { return nil }
