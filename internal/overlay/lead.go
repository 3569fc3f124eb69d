package overlay

import (
	"slices"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Lead divides the CPU of a window's first slice, which has all that was used since the last look
// before a break. It returns the time before the window in which the workload ran, and that time's share.
func Lead(w *window.Window, first window.Slice) (lead, cpu time.Duration) {
	if !w.AfterBreak {
		return 0, 0
	}
	// A light workload's stall is taken for a pause. What the processors cannot have done since was done in it, on one core.
	excess := float64(first.CPU) - float64(first.Wall+w.Unobserved)*max(float64(w.Sandbox.CPUs), 1)
	if lead = w.Unobserved + min(w.Paused, time.Duration(max(excess, 0))); lead <= 0 {
		return 0, 0
	}
	return lead, time.Duration(float64(first.CPU) * (float64(lead) / float64(lead+first.Wall)))
}

// Observed returns a window's slices without the CPU of its Lead, for drawing rates.
func Observed(w *window.Window) []window.Slice {
	all := w.Slices()
	if len(all) == 0 {
		return all
	}
	if _, cpu := Lead(w, all[0]); cpu > 0 {
		all = slices.Clone(all)
		all[0].CPU -= cpu
	}
	return all
}
