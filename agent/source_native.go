package agent

import "github.com/sandprof/sandprof/agent/internal/stacks"

func (g *ground) ptrace() stacks.Runtime { return nil }

func (g *ground) sleepers() stacks.Sleepers { return nil }

func (g *ground) pythonWithNative(stacks.Runtime) stacks.Runtime { return nil }

func checkPtrace(Config) []check { return nil }
