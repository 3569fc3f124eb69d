package dashboard

import (
	"io"
	"slices"
	"sync"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/web"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// A file lists mostListed sandboxes, and has the views of the first mostViews.
const mostListed, mostViews = 1000, 20

// recording is what a file holds in place of a collector. Recording in recording.js is its twin.
type recording struct {
	Sandboxes int            `json:"sandboxes"`
	Cost      *price.USD     `json:"usd,omitempty"`
	Listed    []listed       `json:"listed"`
	Views     []recordedView `json:"views"`
}

type listed struct {
	ID          string            `json:"id"`
	Tier        string            `json:"tier,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	WallSeconds float64           `json:"wall_seconds"`
	CPUSeconds  float64           `json:"cpu_seconds"`
	Cost        *price.USD        `json:"usd,omitempty"`
}

type recordedView struct {
	View
	// Others has the graphs of the other types. Slices has each type's weights in equal steps of the timeline.
	Others map[flamegraph.Type]drawing `json:"others"`
	Slices map[flamegraph.Type][]slice `json:"slices"`
}

// WriteFile writes one page that needs no collector. The report is that of the streams, priced on terms.
func WriteFile(w io.Writer, r *report.Report, streams []*window.Stream, terms price.Terms) error {
	all := recording{Sandboxes: len(r.Sandboxes), Listed: []listed{}, Views: []recordedView{}}
	if r.Cost != nil {
		all.Cost = &r.Cost.Total
	}
	for i := range min(len(r.Sandboxes), mostListed) {
		s := &r.Sandboxes[i]
		all.Listed = append(all.Listed, listed{ID: s.ID, Tier: s.Tier, Labels: s.Labels, WallSeconds: s.WallSeconds, CPUSeconds: s.CPU.TotalSeconds})
		if s.Cost != nil {
			all.Listed[i].Cost = &s.Cost.Total
		}
		if i >= mostViews {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(streams), func(stream *window.Stream) bool { return stream.Sandbox.ID != s.ID })
		view, err := record(s, own, terms, mostWeights/min(len(r.Sandboxes), mostViews))
		if err != nil {
			return err
		}
		all.Views = append(all.Views, view)
	}
	return web.WriteDashboard(w, all)
}

func record(s *report.Sandbox, streams []*window.Stream, terms price.Terms, weights int) (recordedView, error) {
	view := recordedView{ViewOf(s, streams, terms), map[flamegraph.Type]drawing{}, map[flamegraph.Type][]slice{}}
	cpu, err := parseOutline(view.CPU)
	if err != nil {
		return view, err
	}
	edges, pricer := cpu.edges(weights), pricedOnce(report.Pricer(terms))
	for _, kind := range []flamegraph.Type{flamegraph.CPU, flamegraph.Wall, flamegraph.Alloc, flamegraph.Cost} {
		selection, whole := flamegraph.Selection{Type: kind, Pricer: pricer}, view.CPU
		if kind != flamegraph.CPU {
			whole = draw(streams, selection)
			view.Others[kind] = whole
		}
		if view.Slices[kind], err = slicesOf(whole, streams, selection, edges); err != nil {
			return view, err
		}
	}
	return view, nil
}

// pricedOnce is for the graphs of one sandbox, whose bill is the same whatever part of it is drawn.
func pricedOnce(pricer flamegraph.Pricer) flamegraph.Pricer {
	var (
		once  sync.Once
		lines map[string]int64
		card  string
		err   error
	)
	return func(streams []*window.Stream) (map[string]int64, string, error) {
		once.Do(func() { lines, card, err = pricer(streams) })
		return lines, card, err
	}
}
