package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/internal/job"
)

func (a *API) job(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	filter, from, to, filterErr := parseFilter(query)
	question, err := job.ParseQuestion(query.Get)
	if err != nil {
		err = badRequest("%w", err)
	}
	if err := cmp.Or(checkNames(query, job.MemoryName, job.CoresName, job.RiskName, job.TaskName, job.BasisName), filterErr, err); err != nil {
		return err
	}
	if filter, err = a.digestRange(ctx, filter, from, to); err != nil {
		return err
	}
	answer, err := fleet.Job(ctx, a.Store, filter, question)
	if err != nil {
		return err
	}
	return writeJSON(w, answer)
}
