package profiler

import (
	"maps"
	"slices"
	"time"
)

type estimate struct {
	samples int
	cpu     time.Duration
}

// estimates holds stacks that a sampler has weighed by itself, until they are fitted to the CPU that was measured.
type estimates struct {
	nodes map[nodeID]estimate
	total estimate
}

func (e *estimates) add(id nodeID, samples int, cpu time.Duration) {
	const longest = 24 * time.Hour
	if cpu = min(cpu, longest); cpu <= 0 || e.total.cpu > 1<<60 {
		return
	}
	if e.nodes == nil {
		e.nodes = map[nodeID]estimate{}
	}
	samples = min(max(samples, 1), 1<<20)
	e.nodes[id] = estimate{e.nodes[id].samples + samples, e.nodes[id].cpu + cpu}
	e.total = estimate{e.total.samples + samples, e.total.cpu + cpu}
}

// divide shares all of cpu among the stacks.
func (e *estimates) divide(cpu time.Duration, take func(id nodeID, samples int, part time.Duration)) {
	weight := e.total.cpu
	for _, id := range slices.Sorted(maps.Keys(e.nodes)) {
		n, part := e.nodes[id], cpu // the last takes all that is left
		if n.cpu < weight {
			part = min(time.Duration(float64(cpu)*float64(n.cpu)/float64(weight)), cpu)
		}
		cpu, weight = cpu-part, weight-n.cpu
		take(id, n.samples, part)
	}
}
