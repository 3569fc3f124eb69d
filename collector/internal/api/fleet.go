package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/store"
)

const fleetPath, changesPath = "/api/v1/fleet", "/api/v1/changes"

func (a *API) fleet(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	by := cmp.Or(query.Get("by"), "tier")
	filter, from, to, filterErr := parseFilter(query)
	grouping, groupingErr := parseGrouping(by)
	terms, termsErr := a.terms(query)
	if err := cmp.Or(checkNames(query, append([]string{"by"}, priceNames...)...), filterErr, groupingErr, termsErr); err != nil {
		return err
	}
	version, err := a.version(ctx)
	if err != nil {
		return err
	}
	if filter, err = a.digestRange(ctx, filter, from, to); err != nil {
		return err
	}
	overview, err := fleet.Survey(ctx, a.Store, a.Prices, fleet.Query{Filter: filter, By: grouping, Terms: terms})
	if err != nil {
		return err
	}
	overview.Version, overview.By = version, by
	return writeJSON(w, overview)
}

func parseGrouping(text string) (store.Grouping, error) {
	if key, isLabel := strings.CutPrefix(text, "label:"); isLabel && key != "" {
		return store.Grouping{Label: key}, nil
	} else if text != "tier" && text != "provider" {
		return store.Grouping{}, badRequest("by must be tier, provider or label:KEY")
	}
	return store.Grouping{Provider: text == "provider"}, nil
}

// version also counts deletions, which take a sandbox's digest with them.
func (a *API) version(ctx context.Context) (string, error) {
	status, err := a.Store.Status(ctx)
	return fmt.Sprintf("%x-%x", a.Version(), status.Expired+status.Evicted+status.Revision), err
}

type change struct {
	Version string `json:"version"`
}

func (a *API) changes(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	id := query.Get("sandbox")
	if query.Del("sandbox"); len(query) > 0 {
		return badRequest("this route takes only sandbox")
	}
	version, err := a.version(ctx)
	if id != "" && err == nil {
		var found []store.Sandbox
		// The one with this very id comes first.
		found, err = a.Store.Sandboxes(ctx, store.Filter{Prefix: id, Limit: 1})
		if version = "none"; len(found) > 0 {
			version = fmt.Sprintf("%x-%x", found[0].LastReceived, found[0].Bytes)
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(w, change{version})
}
