// Package dashboard serves the pages, and gathers what the view of one sandbox shows, live or in a file.
// The scripts are in internal/web/dashboard. The routes under /dashboard/ are theirs alone, and change with them.
package dashboard

import (
	"encoding/json"
	"net/http"

	"github.com/sandprof/sandprof/collector/internal/access"
	"github.com/sandprof/sandprof/internal/web"
)

// ViewPath is the route that answers with a View.
const ViewPath = "/dashboard/sandbox"

// Header is on the pages' requests. They have a sign-in of their own, so the browser must not be told to show its.
const Header = "Sandprof-Dashboard"

// Routes adds the page, which holds no data and so needs no token, and the sign-in.
func Routes(mux *http.ServeMux, tokens access.Tokens) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if peer := access.PeerOf(r); peer.WriteOnly || peer.Sandbox != "" {
			http.Error(w, "this address is only for writing", http.StatusForbidden)
			return
		}
		setHeaders(w, "text/html; charset=utf-8")
		_ = web.WriteDashboard(w, nil) // the client has gone
	})
	// No cookie is set, so another site's page has nothing to borrow.
	mux.HandleFunc("POST /dashboard/session", func(w http.ResponseWriter, r *http.Request) {
		session, refusal := tokens.SignIn(r)
		answer := map[string]any{"tokens": tokens.Any(), "session": session}
		if refusal != nil {
			answer["refused"] = refusal.Reason
		}
		setHeaders(w, "application/json")
		_ = json.NewEncoder(w).Encode(answer) // the client has gone
	})
}

func setHeaders(w http.ResponseWriter, mediaType string) {
	header := w.Header()
	header.Set("Content-Type", mediaType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// The page holds the rest of its policy. This part counts only in a header.
	header.Set("Content-Security-Policy", "frame-ancestors 'none'")
}
