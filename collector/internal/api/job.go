package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/window"
)

func (a *API) job(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	filter, from, to, filterErr := parseFilter(query)
	question, err := job.ParseQuestion(query.Get)
	if err != nil {
		err = badRequest("%w", err)
	}
	if err := cmp.Or(checkNames(query, job.MemoryName, job.CoresName, job.RiskName, job.TaskName, job.BasisName), filterErr, err); err != nil {
		return err
	} else if filter.ByReceipt {
		return badRequest("this route selects only by the time that windows cover, and not by clock=received")
	}
	var start, end window.Instant
	hasOffset := query.Get("from") != "" && from.Fixed() == 0 || query.Get("to") != "" && to.Fixed() == 0
	if hasOffset {
		if start, end, err = a.Store.Extent(ctx, filter); err != nil {
			return err
		}
	}
	_, filter.From = from.Within(start, max(start, end))
	if _, filter.To = to.Within(start, max(start, end)); filter.To != 0 && filter.From >= filter.To && (!hasOffset || end != 0) {
		return badRequest("the time range ends before it starts")
	}
	answer, err := fleet.Job(ctx, a.Store, filter, question)
	if err != nil {
		return err
	}
	return writeJSON(w, answer)
}
