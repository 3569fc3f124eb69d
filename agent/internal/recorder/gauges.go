package recorder

import (
	"cmp"
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/window"
)

const gaugeCount = 8

func levels(r *memory.Reading) [gaugeCount]*memory.Level {
	return [...]*memory.Level{&r.RSS, &r.PSS, &r.Heap, &r.Live, &r.Sandbox, &r.WorkingSet, &r.Cache, &r.Tmpfs}
}

func places(m *window.Memory) [gaugeCount]**window.Gauge {
	return [...]**window.Gauge{&m.RSS, &m.PSS, &m.Heap, &m.Live, &m.Sandbox, &m.WorkingSet, &m.Cache, &m.Tmpfs}
}

// gauges sums the memory readings of one window.
type gauges struct {
	last        memory.Reading
	open        [gaugeCount]window.Gauge
	byteSeconds [gaugeCount]float64
}

// begin starts a window at the levels at which the last one ended.
func (g *gauges) begin() {
	for i, level := range levels(&g.last) {
		g.open[i] = window.Gauge{Source: level.Source, Peak: level.Value, PeakProgram: level.Program, Last: level.Value}
		g.byteSeconds[i] = 0
	}
}

func (g *gauges) add(elapsed time.Duration, reading *memory.Reading) {
	for i, level := range levels(reading) {
		gauge := &g.open[i]
		if gauge.Source == "" {
			gauge.Last = level.Value // the first reading stands for the moment before it too
		}
		g.byteSeconds[i] += float64(gauge.Last) * elapsed.Seconds()
		gauge.Source, gauge.Last = cmp.Or(level.Source, gauge.Source), level.Value
		if level.Peak > gauge.Peak {
			gauge.Peak, gauge.PeakProgram = level.Peak, level.Program
		}
	}
	g.last = *reading
}

func (g *gauges) fill(m *window.Memory) {
	for i, place := range places(m) {
		if gauge := g.open[i]; gauge.Source != "" {
			gauge.ByteSeconds = int64(g.byteSeconds[i])
			*place = &gauge
		}
	}
	standing := g.last.Standing
	if m.Classes, m.Allocators = standing.Classes, standing.Allocators; m.Classes != nil && m.Heap != nil {
		m.Heap.Last, m.Heap.Peak = standing.Heap, max(m.Heap.Peak, standing.Heap)
	}
	if !standing.LiveKnown || m.Heap == nil {
		m.Live = nil
		return
	}
	m.Live = cmp.Or(m.Live, &window.Gauge{Source: memory.LiveSource})
	m.Live.Last, m.Live.Peak = standing.Live, max(m.Live.Peak, standing.Live)
}

// waiting sums the byte-seconds held while the workload waits.
type waiting struct{ rss, sandbox float64 }

func (w *waiting) add(waited time.Duration, held *memory.Reading) {
	w.rss += waited.Seconds() * float64(held.RSS.Value)
	w.sandbox += waited.Seconds() * float64(held.Sandbox.Value)
}
