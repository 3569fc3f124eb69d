package flamegraph_test

import (
	"testing"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/window"
)

func TestCostIsDrawnInDollars(t *testing.T) {
	const cent = 10_000_000
	windows := waitingRecording(t)
	cost := flamegraph.Selection{Type: flamegraph.Cost, Pricer: func([]*window.Stream) (map[string]int64, string, error) {
		return map[string]int64{"workload": 4 * cent, "[waiting]": 26 * cent, "[profiler]": 2 * cent}, "own, rates of 2026-10", nil
	}}
	graph := build(t, windows, cost)
	// The threads waited for 6, 10 and 10 s.
	wantWords(t, graph, flamegraph.Folded, "\npython3;fetch 0.04\n", "[waiting];python3;fetch 0.06\n", "[waiting];python3;nap 0.1\n", "[waiting];sh 0.1\n", "[profiler] 0.02\n")
	wantWords(t, graph, flamegraph.SVG, "Estimated cost", "$0.320", "own, rates of 2026-10")
	wantWords(t, graph, flamegraph.HTML, `"unit":"nanodollars"`)
	wantWords(t, graph, flamegraph.Pprof, "cost/nanodollars", "An estimate on own")
	wantWords(t, graph, flamegraph.Speedscope, `"unit":"none"`, `"endValue":0.32,`)

	ofTool := cost
	ofTool.Tool = search.Name
	if got := build(t, windows, ofTool).Total(); got != 6*cent {
		t.Errorf("the tool costs %d", got)
	}
	var parts int64
	for _, bounds := range [][2]string{{"", "2s"}, {"2s", "13s"}, {"13s", ""}} {
		part := between(t, bounds[0], bounds[1])
		part.Type, part.Pricer = cost.Type, cost.Pricer
		parts += build(t, windows, part).Total()
	}
	if left := graph.Total() - parts; left < 0 || left > 10 {
		t.Errorf("three stretches cost %d of %d", parts, graph.Total())
	}
}
