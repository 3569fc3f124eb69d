package publish

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

const (
	// mostGroups bounds the series, whatever guests call themselves. Later groups count as otherGroup.
	mostGroups, groupsOfOne = 100, 3
	otherGroup              = "other"
	// A sandbox that has been silent for so long is no longer live. An idle one reports every minute.
	silence  = 3 * time.Minute
	mostLive = 1 << 16
)

// group is a tier, a provider and the value of the chosen label.
type group [3]string

var groupNames = []string{"tier", "provider", "group"}

// Metrics is the collector's own, and the fleet's. It is safe for concurrent use.
type Metrics struct {
	label string
	store store.Store
	now   func() time.Time

	registry            *prometheus.Registry
	windows, cpu, kills *prometheus.CounterVec
	cost, unpriced      *prometheus.CounterVec

	mu     sync.Mutex
	groups map[group]bool
	// founders counts the groups that each sandbox was the first of.
	founders map[string]int
	// live is keyed by a sandbox's id, and whether its host or its agent is speaking.
	live map[liveKey]liveSandbox
}

type liveKey struct {
	id      string
	outside bool
}

type liveSandbox struct {
	group group
	// inside is the workload's or the guest's memory, and is negative where that is unknown, as is overhead.
	inside, overhead int64
	seen             time.Time
}

// NewMetrics groups sandboxes by a label too, unless that is empty.
func NewMetrics(label string, s store.Store, now func() time.Time) *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		label: label, store: s, now: now, registry: prometheus.NewRegistry(), groups: map[group]bool{}, founders: map[string]int{}, live: map[liveKey]liveSandbox{},
		windows: counter("sandprof_windows_total", "Windows that were offered, by what became of them.", "outcome"),
		cpu:     counter("sandprof_cpu_seconds_total", "CPU time: workload and agent as guests count it, guest and overhead as hosts do.", append(groupNames, "part")...),
		kills:   counter("sandprof_oom_kills_total", "Processes killed for want of memory.", groupNames...),

		cost:     counter("sandprof_cost_dollars_total", "Estimated cost in US dollars, by line of the bill.", append(groupNames, "line")...),
		unpriced: counter("sandprof_unpriced_seconds_total", "Time of sandboxes whose card or size was unknown.", groupNames...),
	}
	m.registry.MustRegister(m.windows, m.cpu, m.kills, m.cost, m.unpriced, m, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, outcome := range []string{"stored", "repeated", "invalid", "limited", "failed"} {
		m.Count(outcome, 0)
	}
	return m
}

// Handler serves them.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Count counts windows by their outcome.
func (m *Metrics) Count(outcome string, count int) {
	m.windows.WithLabelValues(outcome).Add(float64(count))
}

// Observe takes a window that is new.
func (m *Metrics) Observe(w *window.Window) {
	f, ok := figuresOf(w)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.groupOf(&w.Sandbox)
	for part, cpu := range f.cpu {
		m.cpu.WithLabelValues(g[0], g[1], g[2], part).Add(cpu.Seconds())
	}
	m.kills.WithLabelValues(g[:]...).Add(float64(f.kills))

	now, key := m.now(), liveKey{w.Sandbox.ID, w.Host != nil}
	if len(m.live) >= mostLive {
		clear(m.live) // those that live are back within a minute
	}
	if delete(m.live, key); !w.Last {
		live := liveSandbox{g, -1, -1, now}
		for part, bytes := range f.memory {
			if part == partOverhead {
				live.overhead = bytes
			} else {
				live.inside = bytes
			}
		}
		m.live[key] = live
	}
}

// Spend takes a part of a sandbox's bill, and the time that could not be priced.
func (m *Metrics) Spend(s *window.Sandbox, lines []price.Line, unpricedSeconds float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, line := range lines {
		if line.USD > 0 {
			g := m.groupOf(s)
			m.cost.WithLabelValues(g[0], g[1], g[2], strings.Trim(line.Name, "[]")).Add(line.USD.Dollars())
		}
	}
	if unpricedSeconds > 0 {
		g := m.groupOf(s)
		m.unpriced.WithLabelValues(g[:]...).Add(unpricedSeconds)
	}
}

func (m *Metrics) groupOf(s *window.Sandbox) group {
	const longestValue = 128
	g := group{s.Tier, s.Provider}
	if value := s.Labels[m.label]; m.label != "" {
		// A host does not see the labels that an agent was given.
		g[2] = cmp.Or(strings.ToValidUTF8(value[:min(len(value), longestValue)], ""), m.live[liveKey{s.ID, false}].group[2])
	}
	if !m.groups[g] {
		if len(m.groups) >= mostGroups || m.founders[s.ID] >= groupsOfOne {
			return group{otherGroup, otherGroup, otherGroup}
		}
		m.groups[g] = true
		m.founders[s.ID]++
	}
	return g
}

var (
	sandboxesDesc = prometheus.NewDesc("sandprof_sandboxes", "Sandboxes that are live.", groupNames, nil)
	memoryDesc    = prometheus.NewDesc("sandprof_memory_bytes", "Memory of live sandboxes: the workload's RSS, and the guest's and the overhead's as hosts count them.", append(groupNames, "part"), nil)
	storeDesc     = prometheus.NewDesc("sandprof_store_bytes", "Room that the store uses.", nil, nil)
	bufferDesc    = prometheus.NewDesc("sandprof_buffer_bytes", "Windows on disk that wait for ClickHouse.", nil, nil)
	removedDesc   = prometheus.NewDesc("sandprof_store_removed_total", "Records that were rolled up, expired, or evicted for room.", []string{"reason"}, nil)
)

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(into chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{sandboxesDesc, memoryDesc, storeDesc, bufferDesc, removedDesc} {
		into <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(into chan<- prometheus.Metric) {
	counts, memory := m.levels()
	for g, count := range counts {
		into <- prometheus.MustNewConstMetric(sandboxesDesc, prometheus.GaugeValue, count, g[:]...)
	}
	for key, bytes := range memory {
		into <- prometheus.MustNewConstMetric(memoryDesc, prometheus.GaugeValue, bytes, key[:]...)
	}
	status, err := m.store.Status(context.Background())
	if into <- prometheus.MustNewConstMetric(bufferDesc, prometheus.GaugeValue, float64(status.Buffered)); err == nil {
		into <- prometheus.MustNewConstMetric(storeDesc, prometheus.GaugeValue, float64(status.Bytes))
		for reason, count := range map[string]int64{"rolled_up": status.RolledUp, "expired": status.Expired, "evicted": status.Evicted} {
			into <- prometheus.MustNewConstMetric(removedDesc, prometheus.CounterValue, float64(count), reason)
		}
	}
}

func (m *Metrics) levels() (counts map[group]float64, memory map[[4]string]float64) {
	counts, memory = map[group]float64{}, map[[4]string]float64{}
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	maps.DeleteFunc(m.live, func(_ liveKey, live liveSandbox) bool { return now.Sub(live.seen) > silence })
	for key, live := range m.live {
		g, inside := live.group, partGuest
		if !key.outside {
			inside = partWorkload
		}
		if _, profiled := m.live[liveKey{key.id, false}]; !key.outside || !profiled {
			counts[g]++
		}
		for part, bytes := range map[string]int64{inside: live.inside, partOverhead: live.overhead} {
			if bytes >= 0 {
				memory[[4]string{g[0], g[1], g[2], part}] += float64(bytes)
			}
		}
	}
	return counts, memory
}
