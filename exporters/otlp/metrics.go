package otlp

import (
	"maps"
	"slices"

	metrics "go.opentelemetry.io/proto/slim/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/window"
)

// Counters are deltas, since a window knows only its own stretch of time.
const (
	delta      = metrics.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	cumulative = metrics.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
)

type metricSet struct {
	*subject
	all    []*metrics.Metric
	byName map[string]*metrics.Metric
}

func (s *subject) metrics() proto.Message {
	m := &metricSet{subject: s, byName: map[string]*metrics.Metric{}}
	m.addCPU()
	m.addMemory()
	m.addFlow("process.disk.io", "disk.io.direction", "read", "write", s.Transfers.Disk)
	m.addFlow("container.network.io", "network.io.direction", "receive", "transmit", s.Transfers.Network)
	m.addCalls()
	return &metrics.MetricsData{ResourceMetrics: []*metrics.ResourceMetrics{{
		Resource: s.resource, ScopeMetrics: []*metrics.ScopeMetrics{{Scope: s.scope, Metrics: m.all}},
	}}}
}

func (m *metricSet) addCPU() {
	for _, name := range slices.Sorted(maps.Keys(m.Programs)) {
		m.counter("process.cpu.time", "s", m.decimal(m.Programs[name].CPU.Seconds(), text("process.executable.name", name)))
	}
	if m.Wall > 0 && m.Sandbox.CPUs > 0 {
		m.gauge("process.cpu.utilization", "1", m.decimal(m.CPU().Seconds()/m.Wall.Seconds()/float64(m.Sandbox.CPUs)))
	}
	m.counter("sandprof.wall.time", "s", m.decimal(m.Wall.Seconds()))
	m.counter("sandprof.idle.time", "s", m.decimal(m.Idle.Seconds()))
	m.counter("sandprof.agent.cpu.time", "s", m.decimal(m.Agent.CPU.Seconds()))
	m.histogram("sandprof.cpu.per_second", "ns", m.Histograms.CPUPerSecond)
	m.histogram("sandprof.process.lifetime", "ns", m.Histograms.Lifetimes)
	m.histogram("sandprof.idle.gap", "ns", m.Histograms.IdleGaps)
}

func (m *metricSet) addMemory() {
	memory := &m.Memory
	for _, figure := range [...]struct {
		metric, name string
		gauge        *window.Gauge
	}{
		{"process.memory.usage", "rss", memory.RSS},
		{"sandprof.memory.pss", "pss", memory.PSS},
		{"sandprof.memory.heap.held", "heap", memory.Heap},
		{"sandprof.memory.heap.live", "live_heap", memory.Live},
		{"container.memory.usage", "sandbox", memory.Sandbox},
		{"container.memory.working_set", "working_set", memory.WorkingSet},
	} {
		if figure.gauge != nil {
			m.level(figure.metric, figure.gauge.Last)
			m.gauge("sandprof.memory.peak", "By", m.integer(figure.gauge.Peak, text("sandprof.memory.figure", figure.name)))
		}
	}
	if memory.Limit > 0 && memory.WorkingSet != nil {
		m.level("container.memory.available", max(memory.Limit-memory.WorkingSet.Last, 0))
	}
	var kills int64
	for _, kill := range m.OOMKills {
		kills += kill.Count
	}
	if kills > 0 {
		m.counter("sandprof.oom.kills", "{process}", m.integer(kills))
	}
	m.histogram("sandprof.memory.rss.per_second", "By", m.Histograms.RSSPerSecond)
	m.histogram("sandprof.memory.sandbox.per_second", "By", m.Histograms.SandboxPerSecond)
}

func (m *metricSet) addFlow(name, key, in, out string, flow *window.Flow) {
	if flow != nil {
		m.counter(name, "By", m.integer(flow.In, text(key, in)))
		m.counter(name, "By", m.integer(flow.Out, text(key, out)))
	}
}

func (m *metricSet) addCalls() {
	for i := range m.Marks.Activities {
		a := &m.Marks.Activities[i]
		mark := markAttributes(a.Mark)
		m.counter("sandprof.call.count", "{call}", m.integer(a.Calls, mark...))
		m.counter("sandprof.call.cpu.time", "s", m.decimal(a.CPU.Seconds(), mark...))
		m.histogram("sandprof.call.duration", "ns", a.Histograms.Wall, mark...)
		m.histogram("sandprof.call.memory.rise", "By", a.Histograms.Rise, mark...)
		m.histogram("sandprof.call.memory.kept", "By", a.Histograms.Kept, mark...)
	}
}

func (m *metricSet) decimal(value float64, attributes ...*attribute) *metrics.NumberDataPoint {
	return &metrics.NumberDataPoint{
		Attributes: attributes, StartTimeUnixNano: m.start, TimeUnixNano: m.end, Value: &metrics.NumberDataPoint_AsDouble{AsDouble: value},
	}
}

func (m *metricSet) integer(value int64, attributes ...*attribute) *metrics.NumberDataPoint {
	point := m.decimal(0, attributes...)
	point.Value = &metrics.NumberDataPoint_AsInt{AsInt: value}
	return point
}

// metric returns the one of that name so far, or else adds fresh.
func (m *metricSet) metric(fresh *metrics.Metric) *metrics.Metric {
	if m.byName[fresh.Name] == nil {
		m.byName[fresh.Name], m.all = fresh, append(m.all, fresh)
	}
	return m.byName[fresh.Name]
}

func (m *metricSet) sum(name, unit string, kind *metrics.Sum, point *metrics.NumberDataPoint) {
	sum := m.metric(&metrics.Metric{Name: name, Unit: unit, Data: &metrics.Metric_Sum{Sum: kind}}).GetSum()
	sum.DataPoints = append(sum.DataPoints, point)
}

func (m *metricSet) counter(name, unit string, point *metrics.NumberDataPoint) {
	m.sum(name, unit, &metrics.Sum{AggregationTemporality: delta, IsMonotonic: true}, point)
}

// level is an up-down counter of bytes.
func (m *metricSet) level(name string, bytes int64) {
	m.sum(name, "By", &metrics.Sum{AggregationTemporality: cumulative}, m.integer(bytes))
}

func (m *metricSet) gauge(name, unit string, point *metrics.NumberDataPoint) {
	gauge := m.metric(&metrics.Metric{Name: name, Unit: unit, Data: &metrics.Metric_Gauge{Gauge: &metrics.Gauge{}}}).GetGauge()
	gauge.DataPoints = append(gauge.DataPoints, point)
}

// histogram keeps a window's buckets, which are those of scale 2. In seconds they would not be.
func (m *metricSet) histogram(name, unit string, h window.Histogram, attributes ...*attribute) {
	const scale = 2
	count, sum := h.Total()
	if count == 0 {
		return
	}
	point := &metrics.ExponentialHistogramDataPoint{
		Attributes: attributes, StartTimeUnixNano: m.start, TimeUnixNano: m.end,
		Count: uint64(count), Sum: new(float64(sum)), Scale: scale, ZeroThreshold: 1, Positive: &metrics.ExponentialHistogramDataPoint_Buckets{},
	}
	if h[0].Index == 0 {
		point.ZeroCount, h = uint64(h[0].Count), h[1:]
	}
	if len(h) > 0 {
		// Ours are numbered by their upper bound, and OTLP's by their lower.
		point.Positive.Offset, point.Positive.BucketCounts = int32(h[0].Index-1), make([]uint64, h[len(h)-1].Index-h[0].Index+1)
	}
	for _, bucket := range h {
		point.Positive.BucketCounts[bucket.Index-h[0].Index] = uint64(bucket.Count)
	}
	kind := &metrics.Metric_ExponentialHistogram{ExponentialHistogram: &metrics.ExponentialHistogram{AggregationTemporality: delta}}
	all := m.metric(&metrics.Metric{Name: name, Unit: unit, Data: kind}).GetExponentialHistogram()
	all.DataPoints = append(all.DataPoints, point)
}
