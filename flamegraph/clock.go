package flamegraph

import (
	"slices"

	"github.com/sandprof/sandprof/internal/guestclock"
	"github.com/sandprof/sandprof/window"
)

// clockDoubts judges a lone sandbox by all its windows, whatever part of them is drawn. Several are not judged, since a store that sums them could not do the same.
func clockDoubts(guests, hosts []*window.Stream) guestclock.Doubts {
	var f guestclock.Figures
	all := slices.Concat(guests, hosts)
	for i, stream := range all {
		if stream.Sandbox.ID != all[0].Sandbox.ID {
			return guestclock.Doubts{}
		}
		if stream.Sandbox.Tier != "" {
			f.Tier = stream.Sandbox.Tier // a host's word comes last
		}
		if i < len(guests) {
			addGuest(&f, stream)
		} else {
			addHost(&f, stream)
		}
	}
	return guestclock.Judge(f)
}

func addGuest(f *guestclock.Figures, stream *window.Stream) {
	f.Runs++
	for _, w := range stream.Windows {
		f.Elapsed += w.Wall.Seconds() + w.Unobserved.Seconds()
		f.Workload, f.Agent = f.Workload+w.CPU().Seconds(), f.Agent+w.Agent.CPU.Seconds()
	}
}

func addHost(f *guestclock.Figures, stream *window.Stream) {
	for _, w := range stream.Windows {
		// A provider may list a sandbox and give no CPU for it.
		if w.Host == nil || w.Host.Guest.CPU == 0 && w.Host.Counts[window.CountUnmeasured] > 0 {
			continue
		}
		if f.Host == nil {
			f.Host = new(0.0)
		}
		*f.Host += w.Host.Guest.CPU.Seconds() + w.Host.OverheadCPU().Seconds()
	}
}
