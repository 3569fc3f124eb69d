package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sandprof/sandprof/window"
)

const mostListed = 1000

type sandboxPage struct {
	Sandboxes []listed `json:"sandboxes"`
	Next      string   `json:"next,omitempty"`
}

type listed struct {
	window.Sandbox
	Start         time.Time `json:"start"`
	End           time.Time `json:"end"`
	FirstReceived time.Time `json:"first_received"`
	LastReceived  time.Time `json:"last_received"`
	StoredBytes   int64     `json:"stored_bytes"`
}

func (a *API) sandboxes(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	if err := checkNames(query, "limit", "after"); err != nil {
		return err
	}
	filter, from, to, err := parseFilter(query)
	if err != nil {
		return err
	}
	if filter.From, filter.To = from.Fixed(), to.Fixed(); filter.From == 0 && query.Get("from") != "" || filter.To == 0 && query.Get("to") != "" {
		return badRequest("this route takes times such as 2027-01-31T09:30:00Z, and no offsets")
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(mostListed)))
	if err != nil || limit < 1 || limit > mostListed {
		return badRequest("limit must be from 1 to %d", mostListed)
	}
	filter.After, filter.Limit = query.Get("after"), limit+1
	found, err := a.Store.Sandboxes(ctx, filter)
	if err != nil {
		return err
	}
	page := sandboxPage{Sandboxes: []listed{}}
	if len(found) > limit {
		found, page.Next = found[:limit], found[limit-1].ID
	}
	utc := func(at window.Instant) time.Time { return at.Time().UTC() }
	for _, s := range found {
		page.Sandboxes = append(page.Sandboxes, listed{s.Sandbox, utc(s.Start), utc(s.End), utc(s.FirstReceived), utc(s.LastReceived), s.Bytes})
	}
	return writeJSON(w, page)
}
