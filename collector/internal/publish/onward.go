package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/sandprof/sandprof/window"
)

const (
	// mostPending bounds the sandboxes whose figures wait through an outage.
	mostPending = 20_000
	// A request has so many sandboxes, each with so many of its labels, which keeps it within gRPC's usual 4 MiB.
	batchSandboxes, mostOnwardLabels, longestOnwardLabel = 100, 16, 128
)

// Onward sends each sandbox's figures over OTLP, as deltas. It is safe for concurrent use.
type Onward struct {
	exporter metric.Exporter

	mu      sync.Mutex
	pending map[string]*pending
	// lost counts the windows that found no room since the last Send.
	lost int
}

type pending struct {
	window.Sandbox
	figures
	since time.Time
}

// NewOnward makes no connection. The exporters read the other OTEL_EXPORTER_OTLP_* variables themselves.
func NewOnward(ctx context.Context, endpoint string, grpc bool) (o *Onward, err error) {
	address, err := url.Parse(endpoint)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" || address.User != nil {
		return nil, errors.New("it must look like https://HOST[:PORT] or http://HOST[:PORT]; credentials go in OTEL_EXPORTER_OTLP_HEADERS")
	}
	o = &Onward{pending: map[string]*pending{}}
	// What fails is sent with the next interval's figures.
	if grpc {
		o.exporter, err = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithEndpointURL(endpoint), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig{}))
	} else {
		o.exporter, err = otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(strings.TrimSuffix(endpoint, "/")+"/v1/metrics"), otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{}))
	}
	return o, err
}

// Observe takes a window that is new.
func (o *Onward) Observe(w *window.Window, now time.Time) {
	f, ok := figuresOf(w)
	if !ok {
		return
	}
	s := w.Sandbox
	s.Labels = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(w.Sandbox.Labels)) {
		if value := w.Sandbox.Labels[name]; len(s.Labels) < mostOnwardLabels && len(name)+len(value) <= longestOnwardLabel {
			s.Labels[name] = value
		}
	}
	o.add(&pending{s, f, now}, true)
}

func (o *Onward) add(p *pending, isLater bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier := o.pending[p.ID]
	if earlier == nil && len(o.pending) >= mostPending {
		o.lost++
		return
	}
	if earlier != nil {
		if !isLater {
			earlier, p = p, earlier
		}
		for part, cpu := range p.cpu {
			earlier.cpu[part] += cpu
		}
		maps.Copy(earlier.memory, p.memory)
		earlier.Tier, earlier.Provider, earlier.kills = cmp.Or(p.Tier, earlier.Tier), cmp.Or(p.Provider, earlier.Provider), earlier.kills+p.kills
		if len(p.Labels) > 0 {
			earlier.Labels = p.Labels
		}
		p = earlier
	}
	o.pending[p.ID] = p
}

// Send sends what has come since the last call that worked.
func (o *Onward) Send(ctx context.Context, now time.Time) (err error) {
	o.mu.Lock()
	all, lost := slices.Collect(maps.Values(o.pending)), o.lost
	o.pending, o.lost = map[string]*pending{}, 0
	o.mu.Unlock()
	for batch := range slices.Chunk(all, batchSandboxes) {
		if err == nil {
			err = o.exporter.Export(ctx, metricsOf(batch, now))
		}
		// A server that took some of a batch must not be sent it again.
		if err != nil && strings.Contains(err.Error(), "partial success") {
			err, lost = nil, lost+len(batch)
		}
		for i := 0; err != nil && i < len(batch); i++ {
			o.add(batch[i], false)
		}
	}
	if lost > 0 {
		return errors.Join(err, fmt.Errorf("figures of up to %d sandboxes were rejected, or could not wait", lost))
	}
	return err
}

// Close sends nothing more.
func (o *Onward) Close(ctx context.Context) error { return o.exporter.Shutdown(ctx) }

func metricsOf(batch []*pending, now time.Time) *metricdata.ResourceMetrics {
	cpu := metricdata.Sum[float64]{Temporality: metricdata.DeltaTemporality, IsMonotonic: true}
	kills := metricdata.Sum[int64]{Temporality: metricdata.DeltaTemporality, IsMonotonic: true}
	var memory metricdata.Gauge[int64]
	for _, p := range batch {
		own := []attribute.KeyValue{
			attribute.String("sandprof.sandbox.id", p.ID), attribute.String("sandprof.sandbox.tier", p.Tier), attribute.String("sandprof.sandbox.provider", p.Provider),
		}
		for name, value := range p.Labels {
			own = append(own, attribute.String("sandprof.label."+name, value))
		}
		with := func(part string) attribute.Set {
			return attribute.NewSet(append(slices.Clip(own), attribute.String("sandprof.part", part))...)
		}
		for part, used := range p.cpu {
			cpu.DataPoints = append(cpu.DataPoints, metricdata.DataPoint[float64]{Attributes: with(part), StartTime: p.since, Time: now, Value: used.Seconds()})
		}
		for part, bytes := range p.memory {
			memory.DataPoints = append(memory.DataPoints, metricdata.DataPoint[int64]{Attributes: with(part), Time: now, Value: bytes})
		}
		if p.kills > 0 {
			kills.DataPoints = append(kills.DataPoints, metricdata.DataPoint[int64]{Attributes: with(partWorkload), StartTime: p.since, Time: now, Value: p.kills})
		}
	}
	metrics := []metricdata.Metrics{{Name: "sandprof.sandbox.cpu.time", Unit: "s", Data: cpu}}
	if len(memory.DataPoints) > 0 {
		metrics = append(metrics, metricdata.Metrics{Name: "sandprof.sandbox.memory.usage", Unit: "By", Data: memory})
	}
	if len(kills.DataPoints) > 0 {
		metrics = append(metrics, metricdata.Metrics{Name: "sandprof.sandbox.oom.kills", Unit: "{process}", Data: kills})
	}
	own, _ := resource.Merge(resource.NewSchemaless(attribute.String("service.name", "sandprof-collector")), resource.Environment()) // neither has a schema
	return &metricdata.ResourceMetrics{Resource: own, ScopeMetrics: []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: "sandprof"}, Metrics: metrics}}}
}
