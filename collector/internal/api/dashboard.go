package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/sandprof/sandprof/collector/internal/dashboard"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// view reads a sandbox's windows once for both its report and its graph.
func (a *API) view(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	terms, err := a.terms(query)
	if err = cmp.Or(checkNames(query, priceNames...), err); err != nil {
		return err
	} else if query.Get("sandbox") == "" {
		return badRequest("this route needs a sandbox")
	}
	s, err := a.choose(ctx, query)
	if err != nil {
		return err
	}
	var view *dashboard.View
	err = a.each(ctx, &s, func(stored []window.Stored) error {
		streams, corrupt, err := window.Gather(stored, func(*window.Window) bool { return false })
		if r := report.Metered(streams, corrupt); len(r.Sandboxes) > 0 {
			r.Price(terms)
			view = new(dashboard.ViewOf(&r.Sandboxes[0], streams, terms))
		}
		return err
	})
	if err != nil || view == nil {
		return cmp.Or[error](err, errEmptyRange)
	}
	return writeJSON(w, view)
}
