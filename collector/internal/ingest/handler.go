package ingest

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/collector/internal/decode"
	"github.com/sandprof/sandprof/internal/routes"
)

// protocol is one way of framing a request and its answer.
type protocol interface {
	read(r *http.Request, s *seat) (decode.Request, *Error)
	answer(w http.ResponseWriter, r *http.Request, result decode.Result, failure *Error)
}

type decoder func(*http.Request, decode.Request) (decode.Result, error)

// Routes adds OTLP over HTTP and gRPC, and Pyroscope's route.
func (g *Gate) Routes(mux *http.ServeMux, tokens access.Tokens) {
	h := &handler{g, tokens, newRoom()}
	for _, signal := range []struct {
		path, service, rejected string
		decode                  func(decode.Request) (decode.Result, error)
	}{
		{"/v1/logs", "logs.v1.LogsService", "rejectedLogRecords", decode.Logs},
		{"/v1/metrics", "metrics.v1.MetricsService", "rejectedDataPoints", decode.Metrics},
		{"/v1/traces", "trace.v1.TraceService", "rejectedSpans", decode.Traces},
		{"/v1development/profiles", "profiles.v1development.ProfilesService", "rejectedProfiles", decode.Profiles},
	} {
		read := func(_ *http.Request, request decode.Request) (decode.Result, error) { return signal.decode(request) }
		dear := signal.path != "/v1/logs"
		mux.Handle("POST "+signal.path, h.route(overHTTP{signal.rejected}, read, dear))
		mux.Handle("POST /opentelemetry.proto.collector."+signal.service+"/Export", h.route(overGRPC{}, read, dear))
	}
	mux.Handle("POST /ingest", h.route(pyroscope{}, func(r *http.Request, request decode.Request) (decode.Result, error) {
		return decode.Pyroscope(request, r.URL.Query(), r.Header.Get("Content-Type"))
	}, true))
}

type handler struct {
	*Gate
	tokens access.Tokens
	room   *room
}

// route takes dear to mean that a small body may decode to much, as a profile that is gzipped inside it does.
func (h *handler) route(p protocol, read decoder, dear bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(routes.WantsHeader, "records")
		r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
		result, failure := h.take(r, p, read, dear)
		p.answer(w, r, result, failure)
	}
}

func (h *handler) take(r *http.Request, p protocol, read decoder, dear bool) (result decode.Result, failure *Error) {
	grant, refusal := h.tokens.Allow(r, true)
	switch {
	case refusal != nil:
		return result, &Error{Status: refusal.Status, Reason: refusal.Reason}
	case r.ContentLength > MaxBody:
		return result, errTooLarge
	case grant.Sandbox != "":
		if failure := h.shares.spend(grant.Sandbox, 0, h.Now(), false); failure != nil {
			h.Counted("limited", 1)
			return result, failure
		}
	}
	seat, failure := h.room.enter(cmp.Or(grant.Sandbox, access.PeerOf(r).Name))
	if failure != nil {
		return result, failure
	}
	defer seat.leave()
	request, failure := p.read(r, seat)
	if failure == nil && dear {
		failure = seat.enlarge(r.Context())
	}
	var err error
	if request.Sandbox, request.Now = grant.Sandbox, h.Now(); failure == nil {
		result, err = read(r, request)
	}
	if grant.Sandbox != "" && (len(result.Items) == 0 || len(request.Body) > smallBody) {
		// What gives no window costs time all the same.
		cost := len(request.Body) + leastCost
		if failure == errTooLarge || errors.Is(err, decode.ErrTooLarge) {
			cost = MaxBody
		}
		_ = h.shares.spend(grant.Sandbox, cost, request.Now, true) // its next request is told
	}
	switch {
	case failure != nil:
		return result, failure
	case errors.Is(err, decode.ErrTooLarge):
		return result, &Error{Status: http.StatusRequestEntityTooLarge, Reason: err.Error()}
	case err != nil:
		return result, &Error{Status: http.StatusBadRequest, Reason: err.Error()}
	}
	return h.Admit(r.Context(), Sender{grant.Sandbox, strings.HasPrefix(r.UserAgent(), "sandprof")}, result)
}
