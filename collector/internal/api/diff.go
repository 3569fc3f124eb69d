package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/flamegraph"
)

var baseNames = []string{"base-sandbox", "base-label", "base-from", "base-to", "base-tool", "base-phase", "base-branch"}

func (a *API) diff(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	options, err := graphOptions(query)
	if err = cmp.Or(checkNames(query, slices.Concat(graphNames, baseNames, []string{"normalize"})...), err); err != nil {
		return err
	}
	normalize, err := strconv.ParseBool(cmp.Or(query.Get("normalize"), "false"))
	if err != nil {
		return badRequest("normalize must be true or false")
	} else if !slices.ContainsFunc(baseNames, query.Has) {
		return badRequest("a diff needs a base: give one of %s", strings.Join(baseNames, ", "))
	}
	current, err := a.draw(ctx, query)
	if err != nil {
		return err
	}
	base, err := a.draw(ctx, baseOf(query))
	if own, ok := errors.AsType[problem](err); ok {
		return problem{own.status, fmt.Errorf("the base: %w", err)}
	} else if err != nil {
		return err
	}
	graph, err := flamegraph.Diff(base.Graph, current.Graph, normalize)
	if err != nil {
		return badRequest("%w", err)
	}
	return drawing{graph, base.leftOut + current.leftOut, base.unpriced + current.unpriced}.write(w, options)
}

// baseOf takes an empty value to lift the selection's.
func baseOf(query url.Values) url.Values {
	base := maps.Clone(query)
	for _, name := range baseNames {
		if own := strings.TrimPrefix(name, "base-"); query.Get(name) != "" {
			base[own] = query[name]
		} else if query.Has(name) {
			base.Del(own)
		}
	}
	return base
}
