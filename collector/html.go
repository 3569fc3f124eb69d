package collector

import (
	"io"

	"github.com/sandprof/sandprof/collector/internal/dashboard"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// WriteHTML writes the dashboard's views of sandboxes as one page that needs no collector.
// The streams are as window.Resolve gives them, and r is their report, priced on terms.
func WriteHTML(w io.Writer, r *report.Report, streams []*window.Stream, terms price.Terms) error {
	return dashboard.WriteFile(w, r, streams, terms)
}
