package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/platforms/price"
)

func TestARunIsPricedWithItsModelCalls(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	const script = `
		python3 billed.py
		sandprof-agent mark begin wait model; sandprof-agent mark end --cost '$1.25' wait model
		sandprof-agent mark begin wait model; sandprof-agent mark end --cost null wait model`
	if result := succeed(t, s, profiled("--provider vercel", "sh", "-ec", script)...); !strings.Contains(result.Stderr, "--cost is left out") {
		t.Errorf("a cost that is no amount gives %q", result.Stderr)
	}
	got := reportOf(t, s, "--memory", "2GB", "out")
	cost := got.Cost
	if cost == nil || cost.Name != "vercel" || cost.Models == nil || cost.Models.Calls != 2*price.Dollar || toolOf(t, got, "model").Unclosed != 0 {
		t.Fatalf("the cost is %s %s, with the waits %s", asJSON(cost), got.CostUnknown, asJSON(got.Waits))
	}
	cpu, seconds := got.CPU.TotalSeconds+got.CPU.AgentSeconds, got.WallSeconds+got.UnobservedSeconds
	wantNear(t, "the bill", cost.Total.Dollars(), (cpu*0.128+seconds*2*0.0212)/3600, 1e-3)
	wantNear(t, "the sandbox's share", cost.Models.SandboxShare, cost.Total.Dollars()/(2+cost.Total.Dollars()), 1e-6)
	of := func(tool string) float64 {
		return cost.ByTool[slices.IndexFunc(cost.ByTool, func(l price.Line) bool { return l.Name == tool })].USD.Dollars()
	}
	wantNear(t, "the dear tool over the cheap one", of("dear")/of("cheap"), 3, 0.2)

	var drawn price.USD
	for line := range strings.Lines(string(sandprof(t, s, "flamegraph", "--type", "cost", "--memory", "2GB", "--format", "folded", "out"))) {
		var amount price.USD
		must(t, amount.UnmarshalJSON([]byte(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]))))
		drawn += amount
	}
	if drawn != cost.Total {
		t.Errorf("the flame graph has %d of %d", drawn, cost.Total)
	}

	memory := got.Metering.Usage.Memory
	var peaks float64
	for _, bucket := range memory.PeakSoFar {
		peaks += bucket.Sum
	}
	wantBetween(t, "the mean of the running peak", peaks/seconds, 0.9*memory.ByteSeconds/seconds, float64(got.Metering.PeakBytes)*1.001)
}
