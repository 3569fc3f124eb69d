package dashboard

import (
	"bytes"
	"encoding/json"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/web"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// View is what the page of one sandbox shows at first. SandboxView in types.js is its twin.
type View struct {
	Sandbox *report.Sandbox `json:"sandbox"`
	// WhatIf is for one sandbox at a time.
	WhatIf *report.WhatIf `json:"whatIf,omitempty"`
	Unseen []string       `json:"unseen,omitempty"`
	// CPU is the graph of its whole life, with the timeline.
	CPU drawing `json:"cpu"`
}

// drawing is a graph's data, or why there is none.
type drawing struct {
	Data  json.RawMessage `json:"data,omitempty"`
	Error string          `json:"error,omitempty"`
}

// ViewOf takes a sandbox that has been priced on terms, and its streams.
func ViewOf(s *report.Sandbox, streams []*window.Stream, terms price.Terms) View {
	alone := report.Report{Sandboxes: []report.Sandbox{*s}}
	alone.Project(terms, 1)
	return View{Sandbox: s, WhatIf: alone.WhatIf, Unseen: s.Unseen(), CPU: draw(streams, flamegraph.Selection{})}
}

func draw(streams []*window.Stream, selection flamegraph.Selection) drawing {
	var data bytes.Buffer
	graph, err := flamegraph.Build(streams, selection)
	if err == nil {
		err = graph.Write(&data, flamegraph.Options{Format: web.DataFormat})
	}
	if err != nil {
		return drawing{Error: err.Error()}
	}
	return drawing{Data: data.Bytes()}
}
