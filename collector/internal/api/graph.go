package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/web"
	"github.com/sandprof/sandprof/window"
)

var mediaTypes = map[flamegraph.Format]string{
	flamegraph.HTML: "text/html; charset=utf-8", flamegraph.SVG: "image/svg+xml", flamegraph.Folded: "text/plain; charset=utf-8",
	flamegraph.Pprof: "application/octet-stream", flamegraph.Speedscope: "application/json", web.DataFormat: "application/json",
}

var graphNames = append([]string{"format", "type", "tool", "phase", "branch", "lines"}, priceNames...)

func (a *API) flamegraph(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	options, err := graphOptions(query)
	if err = cmp.Or(checkNames(query, graphNames...), err); err != nil {
		return err
	}
	d, err := a.draw(ctx, query)
	if err != nil {
		return err
	}
	return d.write(w, options)
}

func graphOptions(query url.Values) (flamegraph.Options, error) {
	format := flamegraph.Format(cmp.Or(query.Get("format"), string(flamegraph.HTML)))
	lines, err := strconv.ParseBool(cmp.Or(query.Get("lines"), "false"))
	if mediaTypes[format] == "" || err != nil {
		err = badRequest("format must be html, svg, folded, pprof or speedscope, and lines true or false")
	}
	return flamegraph.Options{Format: format, Lines: lines}, err
}

// drawing is a graph, with the numbers of the sandboxes that it lacks for their size, and for want of a price.
type drawing struct {
	*flamegraph.Graph
	leftOut, unpriced int
}

func (a *API) draw(ctx context.Context, query url.Values) (d drawing, err error) {
	terms, err := a.terms(query)
	if err != nil {
		return d, err
	}
	s, err := a.narrow(ctx, query)
	if err != nil {
		return d, err
	}
	chosen := flamegraph.Selection{
		Type: flamegraph.Type(query.Get("type")), Tool: query.Get("tool"), Phase: query.Get("phase"), Branch: query.Get("branch"), Pricer: pricer(terms, &d.unpriced),
	}
	summed, err := a.sum(ctx, &s, chosen)
	if err == nil && summed == nil {
		err = a.list(ctx, query, &s)
	}
	if err == nil {
		d.Graph, err = a.graph(ctx, &s, chosen, summed)
	}
	d.leftOut = len(s.leftOut)
	return d, err
}

// sum has the store add up what it can of several sandboxes, and leaves in the selection those that must be read. It is nil if that is all of them.
func (a *API) sum(ctx context.Context, s *selection, chosen flamegraph.Selection) (*flamegraph.Graph, error) {
	summer, can := a.Store.(store.Summer)
	if kind := cmp.Or(chosen.Type, flamegraph.CPU); !can || s.Prefix != "" || chosen.Branch != "" || kind != flamegraph.CPU && kind != flamegraph.Wall {
		return nil, nil
	}
	query := store.StackQuery{Filter: s.Filter, Waits: chosen.Type == flamegraph.Wall}
	if chosen.Tool+chosen.Phase != "" {
		query.Admits = chosen.Admits
	}
	sum, err := summer.SumStacks(ctx, query)
	if errors.Is(err, window.ErrTooMuch) {
		return nil, badRequest("the sandboxes have over a century of CPU and waits; narrow them by label or time")
	} else if err != nil || len(sum.Sandboxes) == 0 || len(sum.Sandboxes)+len(sum.Others) == 1 {
		return nil, err // a lone sandbox's graph has a timeline
	}
	for i, id := range sum.Others {
		if i < mostSandboxes {
			s.sandboxes = append(s.sandboxes, store.Sandbox{Sandbox: window.Sandbox{ID: id}})
		} else {
			s.leftOut = append(s.leftOut, id)
		}
	}
	s.summed = len(sum.Sandboxes)
	return flamegraph.Summed(sum.Stacks, chosen, sum.Sandboxes, sum.Start, sum.End), nil
}

func (d drawing) write(w http.ResponseWriter, options flamegraph.Options) error {
	var rendered bytes.Buffer
	if err := d.Write(&rendered, options); err != nil {
		return badRequest("%w", err)
	}
	w.Header().Set("Content-Type", mediaTypes[options.Format])
	w.Header().Set(routes.LeftOutHeader, strconv.Itoa(d.leftOut))
	w.Header().Set(routes.UnpricedHeader, strconv.Itoa(d.unpriced))
	w.Header().Set(routes.TotalHeader, strconv.FormatInt(d.Total(), 10))
	_, _ = rendered.WriteTo(w) // the client has gone
	return nil
}

// mostOfOne, 18 years of CPU, keeps what one sandbox claims from filling a fleet's graph.
const mostOfOne = 1 << 59

// graph leaves out a sandbox that lacks the tool, the branch or the time, unless all do. It adds to summed, which may be nil.
func (a *API) graph(ctx context.Context, s *selection, chosen flamegraph.Selection, summed *flamegraph.Graph) (*flamegraph.Graph, error) {
	if !s.ByReceipt {
		chosen.From, chosen.To = s.from, s.to
	}
	inPart := func(w *window.Window) bool {
		return chosen.Branch != "" || !s.ByReceipt && (w.Start < s.From || s.To != 0 && w.End() > s.To)
	}
	var fleet flamegraph.Fleet
	if summed != nil {
		_ = fleet.Add(summed) // the first always fits
	}
	var whyNone error = errEmptyRange
	s.mayLeaveOut = true
	err := a.each(ctx, s, func(stored []window.Stored) error {
		streams, _, err := window.Gather(stored, inPart) // the report counts what is damaged
		if err != nil {
			return err
		}
		graph, err := flamegraph.Build(streams, chosen)
		if err != nil {
			whyNone = badRequest("%w", err)
		} else if s.several() && graph.Total() > mostOfOne || fleet.Add(graph) != nil {
			return window.ErrTooMuch
		}
		return nil
	})
	graph := fleet.Graph()
	if err == nil && graph == nil {
		err = whyNone
	}
	return graph, err
}
