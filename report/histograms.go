package report

import (
	"time"

	"github.com/sandprof/sandprof/window"
)

func (h *history) histograms(c course) Histograms {
	var sum window.Histograms
	for _, p := range h.windows {
		sum.CPUPerSecond.Add(p.Histograms.CPUPerSecond)
		sum.RSSPerSecond.Add(p.Histograms.RSSPerSecond)
		sum.IdleGaps.Add(p.Histograms.IdleGaps)
		sum.Lifetimes.Add(p.Histograms.Lifetimes)
		sum.ToolCalls.Add(p.Histograms.ToolCalls)
	}
	h.oneAtATime(func(w *window.Window) bool { return w.Memory.Sandbox != nil }, func(p placed, share float64) {
		if share > 0.5 {
			sum.SandboxPerSecond.Add(p.Histograms.SandboxPerSecond)
		}
	})

	const second = float64(time.Second)
	summary := Histograms{
		SandboxBytes:    summarise(sum.SandboxPerSecond, 1),
		LifetimeSeconds: summarise(sum.Lifetimes, second),
		ToolCallSeconds: summarise(sum.ToolCalls, second),
	}
	// An overlap of under 1% cannot move a quantile that is shown by much.
	if c.overlap <= c.wall/100 {
		summary.CPUCores = summarise(sum.CPUPerSecond, second)
		summary.RSSBytes = summarise(sum.RSSPerSecond, 1)
		summary.IdleGapSeconds = summarise(sum.IdleGaps, second)
	}
	return summary
}

func summarise(histogram window.Histogram, unit float64) *Distribution {
	count, sum := histogram.Total()
	if count <= 0 {
		return nil
	}
	quantile := func(q float64) float64 { return float64(histogram.Quantile(q)) / unit }
	return &Distribution{count, float64(sum/count) / unit, quantile(0.5), quantile(0.9), quantile(0.99)}
}
