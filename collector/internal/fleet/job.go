package fleet

import (
	"context"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/job"
)

// Job answers a question about the sandboxes that a filter selects, from their summaries alone. The range is the filter's.
func Job(ctx context.Context, from store.Store, filter store.Filter, q job.Question) (*job.Answer, error) {
	_, latest, err := from.Extent(ctx, filter)
	if err != nil {
		return nil, err
	}
	q.From, q.To = filter.From, filter.To
	tally, pending := job.NewTally(q, latest), 0
	err = from.Survey(ctx, store.Survey{Filter: filter, By: store.Grouping{Label: q.TaskLabel}, NoStretches: true}, func(d *store.Digest) {
		if !d.Behind && !d.Rough {
			tally.Add(d.ID, d.Group, &d.Life)
		} else if pending++; !d.Life.IsZero() {
			tally.AddBehind(d.ID, d.Group, &d.Life)
		}
	})
	if err != nil {
		return nil, err
	}
	answer := tally.Answer()
	answer.Pending = pending
	return answer, nil
}
