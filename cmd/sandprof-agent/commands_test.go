package main

import (
	"flag"
	"testing"

	"github.com/sandprof/sandprof/agent"
	"github.com/sandprof/sandprof/internal/settings"
)

func TestEveryFlagIsAConfigKey(t *testing.T) {
	profilingFlags("run", &agent.Config{}).VisitAll(func(f *flag.Flag) {
		if !settings.IsKey(f.Name) {
			t.Errorf("a config file may not hold %s", f.Name)
		}
	})
}
