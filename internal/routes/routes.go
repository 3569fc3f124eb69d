// Package routes has the paths and headers on which sandprof's own servers and clients must agree.
package routes

// An agent's paths. A collector serves the first too.
const (
	// WindowsPath gives an agent's output folder as a tar file.
	WindowsPath = "/v1/windows"
	// ProfilePath gives the CPU profile as pprof: of the run so far or, with ?seconds=N, of the time to come.
	ProfilePath = "/debug/pprof/profile"
)

// The paths of a collector that the commands ask.
const (
	ReportPath     = "/api/v1/report"
	FlamegraphPath = "/api/v1/flamegraph"
	JobPath        = "/api/v1/job"
	CardsPath      = "/api/v1/cards"
)

// The headers of a collector's answers.
const (
	// CollectorHeader is on each answer to a query, TotalHeader has the weight of a flame graph,
	// and LeftOutHeader the number of sandboxes that were too large to add to it.
	CollectorHeader = "Sandprof-Collector"
	TotalHeader     = "Sandprof-Total"
	LeftOutHeader   = "Sandprof-Left-Out"
	// UnpricedHeader has the number of sandboxes that a graph of cost lacks for want of a card or a size.
	UnpricedHeader = "Sandprof-Unpriced"
	// PartialHeader may be on any answer, with one sentence that says which windows it may lack.
	PartialHeader = "Sandprof-Partial"
	// WantsHeader tells an agent, with the value "records", that the server needs no other OTLP signal.
	WantsHeader = "Sandprof-Wants"
)
