package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

var errEmptyRange = problem{http.StatusNotFound, errors.New("no windows lie in this time range")}

// priced returns the report on what a query selects.
func (a *API) priced(ctx context.Context, query url.Values) (*report.Report, error) {
	const mostReported = 5000
	terms, err := a.terms(query)
	if err = cmp.Or(checkNames(query, priceNames...), err); err != nil {
		return nil, err
	}
	s, err := a.choose(ctx, query)
	if err != nil {
		return nil, err
	} else if len(s.sandboxes) > mostReported {
		return nil, badRequest("a report has at most %d sandboxes; narrow them by label or time, or ask about them as one job with report --fleet", mostReported)
	}
	var all report.Report
	s.mayLeaveOut = true
	err = a.each(ctx, &s, func(stored []window.Stored) error {
		streams, corrupt, err := window.Gather(stored, func(*window.Window) bool { return false })
		all.Sandboxes = append(all.Sandboxes, report.Metered(streams, corrupt).Sandboxes...)
		return err
	})
	if err != nil {
		return nil, err
	} else if len(all.Sandboxes) == 0 {
		return nil, errEmptyRange
	}
	all.Sort()
	all.LeftOut = s.leftOut
	all.Price(terms)
	return &all, nil
}

func (a *API) report(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	all, err := a.priced(ctx, query)
	if err != nil {
		return err
	}
	// One at a time, so that the text is never in memory whole.
	w.Header().Set("Content-Type", "application/json")
	before := `{"sandboxes":[`
	for i := range all.Sandboxes {
		text, err := json.Marshal(&all.Sandboxes[i])
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write(append([]byte(before), text...)) // the client has gone
		before = ","
	}
	end := []byte("]")
	if spend, _ := json.Marshal(all.Cost); all.Cost != nil {
		end = append(append(end, `,"cost":`...), spend...)
	}
	if names, _ := json.Marshal(all.LeftOut); all.LeftOut != nil {
		end = append(append(end, `,"left_out":`...), names...)
	}
	_, _ = w.Write(append(end, "}\n"...))
	return nil
}

func (a *API) windows(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	if err := checkNames(query); err != nil {
		return err
	}
	s, err := a.choose(ctx, query)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	out, began := json.NewEncoder(w), false
	err = a.each(ctx, &s, func(stored []window.Stored) (err error) {
		for i := 0; i < len(stored) && err == nil; i++ {
			err, began = out.Encode(&stored[i]), true
		}
		return err
	})
	if err != nil && began {
		panic(http.ErrAbortHandler) // so that the client sees that it is cut short
	} else if err == nil && !began {
		return errEmptyRange
	}
	return err
}
