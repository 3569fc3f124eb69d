package window

import "time"

// Arrival is what a collector knows of a window beyond its record, which never changes.
type Arrival struct {
	// Sandbox is the id under which it was filed, whatever it claims.
	Sandbox string `json:"sandbox"`
	// Received is by the collector's clock, and Skew what has to be added to the guest's to get that.
	Received Instant       `json:"received"`
	Skew     time.Duration `json:"skew,omitempty"`
	// Opens means that the earlier windows of its stream are not lost but left out: they have
	// expired, lie before the range that was asked for, or belong to the sandbox that this one was cloned from.
	Opens bool `json:"opens,omitempty"`
}

// Place applies each window's Arrival to it, once. The windows are then for viewing, not for storing.
func Place(windows []*Window) {
	type key struct{ sandbox, stream string }
	type origin struct {
		seq    uint64
		totals Totals
	}
	origins := map[key]origin{}
	for _, w := range windows {
		if w.Arrival.Sandbox == "" {
			continue
		}
		shifted := func(at Instant) Instant { return min(max(at.Add(w.Arrival.Skew), 0), maxValue) }
		w.Sandbox.ID, w.Start = w.Arrival.Sandbox, shifted(w.Start)
		for i := range w.OOMKills {
			w.OOMKills[i].At = shifted(w.OOMKills[i].At)
		}
		k := key{w.Sandbox.ID, w.Stream}
		if first, known := origins[k]; w.Arrival.Opens && (!known || w.Seq < first.seq) {
			origins[k] = origin{w.Seq, w.totalsBefore()}
		}
	}
	// Another source may have what the collector left out.
	for _, w := range windows {
		if k := (key{w.Sandbox.ID, w.Stream}); w.Seq < origins[k].seq {
			delete(origins, k)
		}
	}
	for _, w := range windows {
		if first, clipped := origins[key{w.Sandbox.ID, w.Stream}]; clipped {
			t := &w.Totals
			w.Seq -= first.seq
			t.Wall, t.CPU, t.AgentCPU = max(t.Wall-first.totals.Wall, 0), max(t.CPU-first.totals.CPU, 0), max(t.AgentCPU-first.totals.AgentCPU, 0)
			w.Arrival.Opens = true
		}
	}
}
