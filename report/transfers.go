package report

import (
	"math"

	"github.com/sandprof/sandprof/window"
)

// addedFlow sums bytes that each stream counts for its own processes.
func (h *history) addedFlow(pick func(*window.Window) *window.Flow) (total *Flow) {
	for _, p := range h.windows {
		if flow := pick(p.Window); flow != nil {
			if total == nil {
				total = &Flow{}
			}
			total.add(flow, 1)
		}
	}
	return total
}

// networkFlow counts once the bytes that every live stream saw. A window that
// speaks for part of its time gives that part of its bytes.
func (h *history) networkFlow() *Flow {
	var total, largest Flow
	known := false
	h.oneAtATime(func(w *window.Window) bool { return w.Transfers.Network != nil }, func(p placed, share float64) {
		flow := p.Transfers.Network
		total.add(flow, share)
		largest = Flow{max(largest.InBytes, flow.In), max(largest.OutBytes, flow.Out)}
		known = true
	})
	if !known {
		return nil
	}
	return &Flow{max(total.InBytes, largest.InBytes), max(total.OutBytes, largest.OutBytes)}
}

func (f *Flow) add(flow *window.Flow, share float64) {
	f.InBytes = plus(f.InBytes, int64(math.Round(share*float64(flow.In))))
	f.OutBytes = plus(f.OutBytes, int64(math.Round(share*float64(flow.Out))))
}
