package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/web"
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
		return nil, badRequest("a report has at most %d sandboxes; narrow them by label or time", mostReported)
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
	s, err := a.choose(ctx, query)
	if err != nil {
		return d, err
	}
	d.Graph, err = a.graph(ctx, &s, flamegraph.Selection{
		Type: flamegraph.Type(query.Get("type")), Tool: query.Get("tool"), Phase: query.Get("phase"), Branch: query.Get("branch"), Pricer: pricer(terms, &d.unpriced),
	})
	d.leftOut = len(s.leftOut)
	return d, err
}

func (d drawing) write(w http.ResponseWriter, options flamegraph.Options) error {
	var rendered bytes.Buffer
	if err := d.Write(&rendered, options); err != nil {
		return badRequest("%w", err)
	}
	w.Header().Set("Content-Type", mediaTypes[options.Format])
	w.Header().Set(pull.LeftOutHeader, strconv.Itoa(d.leftOut))
	w.Header().Set(pull.UnpricedHeader, strconv.Itoa(d.unpriced))
	w.Header().Set(pull.TotalHeader, strconv.FormatInt(d.Total(), 10))
	_, _ = rendered.WriteTo(w) // the client has gone
	return nil
}

// mostOfOne, 18 years of CPU, keeps what one sandbox claims from filling a fleet's graph.
const mostOfOne = 1 << 59

// graph leaves out a sandbox that lacks the tool, the branch or the time, unless all do.
func (a *API) graph(ctx context.Context, s *selection, chosen flamegraph.Selection) (*flamegraph.Graph, error) {
	if !s.ByReceipt {
		chosen.From, chosen.To = s.from, s.to
	}
	inPart := func(w *window.Window) bool {
		return chosen.Branch != "" || !s.ByReceipt && (w.Start < s.From || s.To != 0 && w.End() > s.To)
	}
	var fleet flamegraph.Fleet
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
		} else if len(s.sandboxes) > 1 && graph.Total() > mostOfOne || fleet.Add(graph) != nil {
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
