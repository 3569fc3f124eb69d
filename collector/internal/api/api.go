// Package api answers queries. docs/api.md describes the routes.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/collector/internal/dashboard"
	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/routes"
)

const (
	// atOnce bounds the memory that queries take, and leaves ingest its share of the processors.
	atOnce = 2
	// longestAnswer frees the turn of a client that has stopped reading.
	longestAnswer = 5 * time.Minute
)

// API reads from one store.
type API struct {
	Store  store.Store
	Tokens access.Tokens
	// Refresh stores what the host has measured of a sandbox, and has not stored yet.
	Refresh func(ctx context.Context, id string) error
	Prices  *fleet.Prices
	// Version changes when a digest does.
	Version func() int64
	Now     func() time.Time
}

type route func(ctx context.Context, query url.Values, w http.ResponseWriter) error

// Routes adds the API's.
func (a *API) Routes(mux *http.ServeMux) {
	turns := make(chan struct{}, atOnce)
	for path, answer := range map[string]route{
		"/api/v1/sandboxes": a.sandboxes, routes.ReportPath: a.report, routes.FlamegraphPath: a.flamegraph, "/api/v1/windows": a.windows,
		// A reader of sources need not know a collector from an agent.
		routes.WindowsPath: a.windows,
		"/api/v1/diff":     a.diff, "/api/v1/costs": a.costs, fleetPath: a.fleet, routes.CardsPath: a.cards, changesPath: a.changes,
		dashboard.ViewPath: a.view, routes.JobPath: a.job,
	} {
		turns := turns
		if path == fleetPath || path == routes.JobPath || path == routes.CardsPath || path == changesPath {
			turns = make(chan struct{}, atOnce) // these read no windows, and need not wait for those that do
		}
		mux.Handle("GET "+path, a.Guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
			case <-r.Context().Done():
				return
			}
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(longestAnswer)) // without one it is only slower to free
			query, err := url.ParseQuery(r.URL.RawQuery)
			if err != nil {
				err = badRequest("%w", err)
			} else if err = a.resolveLast(query); err == nil && path != changesPath && path != routes.CardsPath {
				err = a.catchUp(r.Context(), w)
			}
			if err == nil {
				err = answer(r.Context(), query, w)
			}
			if own, ok := errors.AsType[problem](err); ok {
				fail(w, own.status, own.Error())
			} else if err != nil {
				fail(w, http.StatusServiceUnavailable, "the store cannot be read: "+err.Error())
			}
		})))
	}
}

func (a *API) catchUp(ctx context.Context, w http.ResponseWriter) error {
	partial, err := a.Store.CatchUp(ctx)
	if partial != "" {
		w.Header().Set(routes.PartialHeader, partial)
	}
	return err
}

// Guard lets through those who may read.
func (a *API) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set(routes.CollectorHeader, "1")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		_, refusal := a.Tokens.Allow(r, false)
		if refusal == nil {
			// The server's limit is on the arrival of a body, and would cancel a long query.
			_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
			next.ServeHTTP(w, r)
			return
		}
		if refusal.Status == http.StatusUnauthorized && r.Header.Get(dashboard.Header) == "" {
			header.Set("WWW-Authenticate", `Basic realm="sandprof collector"`)
		}
		fail(w, refusal.Status, refusal.Reason)
	})
}

type failure struct {
	Error string `json:"error"`
}

func fail(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(failure{reason}) // the client has gone
}

func writeJSON(w http.ResponseWriter, value any) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client has gone
	return nil
}
