// Package otlp sends windows over OTLP, and finds them again in what a Collector
// has written. The record travels whole, as one log record. The metrics, spans and
// profiles that are derived from it are for other back ends.
package otlp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/window"
)

type signal struct {
	name, path, method string
	// request is nil if the window has nothing for the signal.
	request func(*subject) proto.Message
}

var signals = [...]*signal{
	{SignalLogs, "/v1/logs", "/opentelemetry.proto.collector.logs.v1.LogsService/Export", (*subject).logs},
	{SignalMetrics, "/v1/metrics", "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", (*subject).metrics},
	{SignalTraces, "/v1/traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export", (*subject).traces},
	{
		SignalProfiles, "/v1development/profiles",
		"/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export", (*subject).profiles,
	},
}

// Exporter is for one goroutine.
type Exporter struct {
	routes     []*route
	attributes [][2]string
	zipper     zipper

	// The window of this id has been through so many routes, of which one has taken it if taken is set.
	id    window.ID
	done  int
	taken bool
	// retried means that a later signal has already held the window up.
	retried bool
	reached bool
}

// A signal that fails after the first has gone through may hold up the next windows once, for
// longestHold. If it fails again it is left out for outagePause.
const longestHold, outagePause = 5 * time.Second, 30 * time.Second

// Reached reports whether a server has ever accepted a request.
func (e *Exporter) Reached() bool { return e.reached }

// New checks a configuration, and makes no connection.
func New(config Config) (*Exporter, error) {
	routes, err := config.routes()
	if err != nil {
		return nil, err
	}
	// The variable is also the workload's, and an SDK would only discard it.
	attributes, _ := splitPairs(config.get("OTEL_RESOURCE_ATTRIBUTES"))
	if name := config.get("OTEL_SERVICE_NAME"); name != "" {
		attributes = append(attributes, [2]string{"service.name", name})
	}
	return &Exporter{routes: routes, attributes: attributes}, nil
}

// Traces reports whether calls should be kept as spans.
func (e *Exporter) Traces() bool {
	return slices.ContainsFunc(e.routes, func(r *route) bool { return r.name == SignalTraces })
}

// Endpoints returns each server's address once, without what may be secret.
func (e *Exporter) Endpoints() (all []string) {
	for _, r := range e.routes {
		if !slices.Contains(all, r.endpoint.String()) {
			all = append(all, r.endpoint.String())
		}
	}
	return all
}

// Send sends a window's signals. The first decides its fate; a later one that is refused
// is passed to refused. After a temporary error, the same record goes on where it stopped.
func (e *Exporter) Send(ctx context.Context, record []byte, refused func(signal string, err error)) error {
	w, err := window.Decode(record)
	if err != nil {
		return fmt.Errorf("reading a stored window: %w", err)
	}
	if w.ID != e.id || e.done == len(e.routes) {
		e.id, e.done, e.taken, e.retried = w.ID, 0, false, false
	}
	s := newSubject(w, record, e.attributes)
	for ; e.done < len(e.routes); e.done++ {
		r := e.routes[e.done]
		request := r.request(s)
		if request == nil {
			continue
		}
		if e.taken && r.failure != nil && (r.retryAt.IsZero() || time.Now().Before(r.retryAt)) {
			refused(r.name, r.failure)
			continue
		}
		switch onlyRecords, err := r.send(ctx, request, &e.zipper); {
		case err == nil && onlyRecords && r.name == SignalLogs:
			e.routes = slices.DeleteFunc(e.routes, func(other *route) bool { return other != r && other.client == r.client })
			fallthrough
		case err == nil:
			e.taken, e.reached, r.failure = true, true, nil
		case !e.taken || e.holdsFor(ctx, r, err):
			return err
		default:
			refused(r.name, r.giveUp(err))
		}
	}
	return nil
}

func (e *Exporter) holdsFor(ctx context.Context, r *route, err error) bool {
	failure, _ := errors.AsType[*transport.Error](err)
	holds := failure != nil && failure.Temporary && failure.RetryAfter <= longestHold && !e.retried && r.failure == nil && ctx.Err() == nil
	e.retried = e.retried || holds
	return holds
}

// giveUp returns the error as one that is not tried again.
func (r *route) giveUp(err error) error {
	failure, ok := errors.AsType[*transport.Error](err)
	if !ok || !failure.Temporary && !failure.Unserved {
		return err
	}
	final := *failure
	if r.failure, r.retryAt, final.Temporary = &final, (time.Time{}), false; failure.Temporary {
		r.retryAt = time.Now().Add(min(max(failure.RetryAfter, outagePause), time.Hour))
	}
	return &final
}

// HangUp closes the connections, and lets go of the memory that sending takes.
func (e *Exporter) HangUp() {
	e.zipper = zipper{}
	for _, r := range e.routes {
		r.client.HangUp()
	}
}
