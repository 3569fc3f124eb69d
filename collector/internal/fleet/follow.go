package fleet

import (
	"cmp"
	"strings"

	"github.com/sandprof/sandprof/collector/internal/ingest"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// mostTips bounds the streams of a sandbox that can be followed. The others' windows each ask for a full pass.
const mostTips = 32

// carry is what is remembered of a sandbox's earlier windows.
type carry struct {
	// Tips has the next sequence number of each stream that has not ended.
	Tips map[string]uint64 `json:"tips,omitempty"`
	// Covered is the instant up to which its time has been counted.
	Covered window.Instant `json:"covered,omitempty"`
	// Peak is its highest memory, and Floor what that was when its latest run began.
	Peak  int64 `json:"peak,omitempty"`
	Floor int64 `json:"floor,omitempty"`
	// Profiled means that it has an agent, Hosted that it is measured from outside, and Probed that this is by our own probes.
	Profiled bool `json:"profiled,omitempty"`
	Hosted   bool `json:"hosted,omitempty"`
	Probed   bool `json:"probed,omitempty"`
	// Earliest is when it may have its next full pass, however urgent that is.
	Earliest int64 `json:"earliest,omitempty"`
	// Counted is what the metrics have been told of each line of its bill, on the collector's settings CountedOn.
	Counted   map[string]price.USD `json:"counted,omitempty"`
	CountedOn string               `json:"counted_on,omitempty"`
}

// tally turns a sandbox's windows into stretches, one at a time. For one stream in order, that is all that its bill needs.
type tally struct {
	carry
	*store.Work
	scratch *figures
}

// follow adds a window that has just arrived. It reports whether only a full pass can give that its right weight, or its findings are now final.
func (t *tally) follow(w *window.Window) (urgent bool) {
	tip, probe := t.Tips[w.Stream], w.Host != nil && w.Host.Source == window.SourceHost
	t.Summary.Rough = t.Summary.Rough || w.Foreign != "" || w.Seq != tip
	switch {
	case w.Foreign != "" || w.Seq < tip:
		return true // it may be in the sums already, as a gap or inside another
	case w.Host != nil && t.Probed && !probe:
		return false
	}
	// One side may take the place of another.
	urgent = w.Seq > tip || w.Last || len(w.OOMKills) > 0 || w.Host == nil && t.Hosted && !t.Profiled || probe && t.Hosted && !t.Probed
	t.Profiled, t.Hosted, t.Probed = t.Profiled || w.Host == nil, t.Hosted || w.Host != nil, t.Probed || probe
	t.Summary.Life.AddWindow(w)
	return !t.add(w, w.Last) || urgent
}

// add reports whether the window had its time to itself.
func (t *tally) add(w *window.Window, last bool) (alone bool) {
	f := t.scratch
	f.reset()
	stretch := store.Stretch{Start: w.Start.Add(-w.Unobserved), End: w.End()}
	if w.Host != nil {
		addOverhead(f, w)
	}
	if w.Seq == 0 && w.Host == nil {
		t.Floor = t.Peak
	}
	floor := t.Floor
	if len(w.Histograms.PeakPerSecond) == 0 {
		floor = t.Peak // within a run, that histogram carries the peak on
	}
	m := report.Meter([]*window.Stream{{Sandbox: w.Sandbox, ID: w.Stream, Windows: []*window.Window{w}, Branches: 1}}, floor)
	t.describe(m, w.Host != nil)
	if alone = true; w.Host != nil && t.Profiled {
		t.addHost(f, w, stretch)
	} else {
		share := t.claim(stretch, w)
		f.addUsage(&m.Usage, share)
		f.add(keyIdleSeconds, w.Idle.Seconds()*share)
		t.Peak, t.Summary.MemoryBasis, alone = max(t.Peak, m.PeakBytes), cmp.Or(m.Usage.Memory.Basis, t.Summary.MemoryBasis), share == 1
	}
	stretch.Sums = f.appendTo(nil)
	t.Stretches = append(t.Stretches, stretch)

	if delete(t.Tips, w.Stream); !last && len(t.Tips) < mostTips {
		t.Tips[w.Stream] = w.NextSeq()
	}
	return alone
}

// describe believes the host over the guest.
func (t *tally) describe(m *report.Metering, outside bool) {
	if s := &t.Summary; outside || !t.Hosted {
		s.Provider, s.Size = cmp.Or(m.Provider, s.Provider), m.Size.Or(s.Size)
	} else {
		s.Provider, s.Size = cmp.Or(s.Provider, m.Provider), s.Size.Or(m.Size)
	}
}

// claim returns the share of a stretch that has not been counted. A clock that is ahead must not hide what follows.
func (t *tally) claim(s store.Stretch, w *window.Window) float64 {
	from := max(s.Start, t.Covered)
	t.Covered = max(t.Covered, min(s.End, w.Arrival.Received))
	if from == s.Start {
		return 1
	} else if from >= s.End {
		return 0
	}
	return float64(s.End-from) / float64(s.End-s.Start)
}

// addHost adds the machinery's CPU, and the guest's time while no agent counts it.
func (t *tally) addHost(f *figures, w *window.Window, s store.Stretch) {
	guest, overhead := w.Host.Guest.CPU.Seconds(), w.Host.OverheadCPU().Seconds()
	f.add(keyOverheadCPU, overhead)
	f.add(keyHostCPU, guest+overhead)
	for stream := range t.Tips {
		if !strings.HasPrefix(stream, ingest.HostStreams) {
			return
		}
	}
	share := t.claim(s, w)
	f.add(keySeconds, share*w.Wall.Seconds())
	f.add(keyUnprofiledSeconds, share*w.Wall.Seconds())
	f.add(keyUnprofiledCPU, share*guest)
}

func addOverhead(f *figures, w *window.Window) {
	measured := false
	for _, part := range w.Host.Overhead {
		if part.Memory != nil {
			f.add(keyOverheadByteSeconds, float64(part.Memory.ByteSeconds))
			measured = true
		}
	}
	if measured {
		f.add(keyOverheadSeconds, w.Wall.Seconds())
	}
}
