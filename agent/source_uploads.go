package agent

import "github.com/sandprof/sandprof/agent/internal/stacks"

func (g *ground) uploads() ([]stacks.Runtime, error) { return nil, nil }

func (c *Config) checkUploadSettings() error { return nil }

func checkUploads(Config) []check { return nil }
