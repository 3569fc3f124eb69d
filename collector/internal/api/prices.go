package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

var priceNames = []string{"price", "vcpus", "memory", "disk"}

// terms are those that a query asks for, with the collector's defaults.
func (a *API) terms(query url.Values) (terms price.Terms, err error) {
	terms.Defaults = a.Prices.Defaults
	if terms.Size, err = price.ParseSize(query.Get("vcpus"), query.Get("memory"), query.Get("disk")); err == nil && query.Get("price") != "" {
		terms.Card, err = a.Prices.Card(query.Get("price"))
	}
	if err != nil {
		return terms, badRequest("%w", err)
	}
	return terms, nil
}

// pricer counts the sandboxes that it cannot price.
func pricer(terms price.Terms, unpriced *int) flamegraph.Pricer {
	return func(streams []*window.Stream) (map[string]int64, string, error) {
		lines, card, err := report.Pricer(terms)(streams)
		if err != nil {
			*unpriced++
		}
		return lines, card, err
	}
}

type cardList struct {
	Cards   []*price.Card `json:"cards"`
	Default string        `json:"default,omitempty"`
	Size    price.Size    `json:"size,omitzero"`
	// Files let a command price windows as the collector does.
	Files []price.File `json:"files,omitempty"`
}

func (a *API) cards(_ context.Context, query url.Values, w http.ResponseWriter) error {
	if len(query) > 0 {
		return badRequest("this route takes no parameters")
	}
	list := cardList{Cards: a.Prices.Cards(), Size: a.Prices.Size}
	if len(a.Prices.Own) > 0 {
		list.Default = a.Prices.Own[0].Name
	}
	for _, card := range a.Prices.Own {
		list.Files = append(list.Files, card.File())
	}
	return writeJSON(w, list)
}

func (a *API) costs(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	all, err := a.priced(ctx, query)
	if err != nil {
		return err
	} else if all.Cost == nil {
		return badRequest("%s", all.Sandboxes[0].CostUnknown)
	}
	header := w.Header()
	header.Set("Content-Type", "text/csv; charset=utf-8")
	header.Set("Content-Disposition", `attachment; filename="sandprof-costs.csv"`)
	header.Set(routes.LeftOutHeader, strconv.Itoa(len(all.LeftOut)))
	header.Set(routes.UnpricedHeader, strconv.Itoa(all.Cost.Unpriced))
	_ = all.WriteCSV(w) // the client has gone
	return nil
}
