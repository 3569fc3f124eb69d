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
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

var errEmptyRange = problem{http.StatusNotFound, errors.New("no windows lie in this time range")}

func (a *API) report(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	const mostReported = 5000
	if err := checkNames(query); err != nil {
		return err
	}
	s, err := a.choose(ctx, query)
	if err != nil {
		return err
	} else if len(s.sandboxes) > mostReported {
		return badRequest("a report has at most %d sandboxes; narrow them by label or time", mostReported)
	}
	var all report.Report
	s.mayLeaveOut = true
	err = a.each(ctx, &s, func(stored []window.Stored) error {
		streams, corrupt, err := window.Gather(stored, func(*window.Window) bool { return false })
		all.Sandboxes = append(all.Sandboxes, report.OfStreams(streams, corrupt).Sandboxes...)
		return err
	})
	if err != nil {
		return err
	} else if len(all.Sandboxes) == 0 {
		return errEmptyRange
	}
	all.Sort()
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
	if names, _ := json.Marshal(s.leftOut); s.leftOut != nil {
		end = append([]byte(`],"left_out":`), names...)
	}
	_, _ = w.Write(append(end, "}\n"...))
	return nil
}

var mediaTypes = map[flamegraph.Format]string{
	flamegraph.HTML: "text/html; charset=utf-8", flamegraph.SVG: "image/svg+xml", flamegraph.Folded: "text/plain; charset=utf-8",
	flamegraph.Pprof: "application/octet-stream", flamegraph.Speedscope: "application/json",
}

func (a *API) flamegraph(ctx context.Context, query url.Values, w http.ResponseWriter) error {
	if err := checkNames(query, "format", "type", "tool", "phase", "branch", "lines"); err != nil {
		return err
	}
	format := flamegraph.Format(cmp.Or(query.Get("format"), string(flamegraph.HTML)))
	lines, err := strconv.ParseBool(cmp.Or(query.Get("lines"), "false"))
	if mediaTypes[format] == "" || err != nil {
		return badRequest("format must be html, svg, folded, pprof or speedscope, and lines true or false")
	}
	s, err := a.choose(ctx, query)
	if err != nil {
		return err
	}
	graph, err := a.graph(ctx, &s, flamegraph.Selection{
		Type: flamegraph.Type(query.Get("type")), Tool: query.Get("tool"), Phase: query.Get("phase"), Branch: query.Get("branch"),
	})
	if err != nil {
		return err
	}
	var rendered bytes.Buffer
	if err := graph.Write(&rendered, flamegraph.Options{Format: format, Lines: lines}); err != nil {
		return badRequest("%w", err)
	}
	w.Header().Set("Content-Type", mediaTypes[format])
	w.Header().Set(pull.LeftOutHeader, strconv.Itoa(len(s.leftOut)))
	w.Header().Set(pull.TotalHeader, strconv.FormatInt(graph.Total(), 10))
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
