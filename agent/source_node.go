package agent

import "github.com/sandprof/sandprof/agent/internal/stacks"

func withNodeHook(_ Config, env []string, _ string) []string { return env }

func (g *ground) node() stacks.Runtime { return nil }

func checkNode(Config) []check { return nil }
