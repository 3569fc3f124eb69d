package outside

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"github.com/sandprof/sandprof/collector/internal/ingest"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

const (
	// A window closes after about so long, as an agent's does.
	busyWindow, idleWindow = 9 * time.Second, 55 * time.Second
	// idleShare is the part of a core below which a sandbox is idle.
	idleShare = 50
)

// account turns one sandbox's readings into a stream of windows.
type account struct {
	id string
	// link is that of the next window, and running the counters as they stood at.
	link    window.Link
	running map[string]int64
	at      window.Instant
	// resumed holds until the first reading after a restart.
	resumed bool

	open *window.Window
	// closed is yet to be stored. Until it is, the open one grows.
	closed *store.Entry
	ended  bool
}

func streamOf(r *host.Reading) string {
	sum := sha256.Sum256([]byte(r.Source + "\x00" + r.Life))
	return fmt.Sprintf("%s%x", ingest.HostStreams, sum[:12])
}

// newAccount goes on from the last window that was stored, if there is one, so that a restart counts nothing twice.
func newAccount(r *host.Reading, last *window.Window) *account {
	a := &account{id: r.Sandbox.ID, link: window.Link{Stream: streamOf(r)}, running: map[string]int64{}, at: window.InstantOf(r.Since)}
	if last != nil && last.Host != nil {
		a.follow(last)
		// A reading may be overtaken by the one that ends its sandbox.
		a.resumed, a.ended = !last.Last, last.Last
		maps.Copy(a.running, last.Host.Running)
	}
	return a
}

func (a *account) follow(w *window.Window) {
	a.link, a.at = window.Link{Stream: w.Stream, Seq: w.NextSeq(), Parent: w.LastID(), Totals: w.Totals}, w.End()
}

// gain returns how far a counter has risen.
func (a *account) gain(name string, value int64) int64 {
	gained := max(value-a.running[name], 0)
	a.running[name] += gained
	return gained
}

func (a *account) add(r *host.Reading) {
	if a.open == nil {
		a.open = &window.Window{Link: a.link, Start: a.at, Host: &window.Host{Overhead: map[string]window.Part{}, Counts: map[string]int64{}}}
	}
	w, wall := a.open, max(window.InstantOf(r.At).Sub(a.at), 0)
	h := w.Host
	w.Sandbox, h.Source, h.Levels, a.ended = r.Sandbox, r.Source, r.Levels, a.ended || r.Ended
	if !r.Started.IsZero() {
		h.Started = window.InstantOf(r.Started)
	}
	before := h.Guest.CPU
	h.Guest = a.use(h.Guest, "guest", r.Guest, wall)
	slice := window.Slice{Wall: wall}
	if h.Guest.CPU-before < wall/idleShare && r.Counts[window.CountUnmeasured] <= a.running[window.CountUnmeasured] {
		slice.Idle = wall
	}
	for name, usage := range r.Overhead {
		h.Overhead[name] = a.use(h.Overhead[name], "cpu "+name, usage, wall)
	}
	for name, count := range r.Counts {
		// What eBPF counts starts again with the collector. CPU is the kernel's own, and a first reading of it may be incomplete.
		if a.resumed {
			a.running[name] = min(a.running[name], count)
		}
		h.Counts[name] += a.gain(name, count)
	}
	w.Notes, a.resumed = w.Notes[:0], false
	for _, note := range r.Notes {
		w.Notes = append(w.Notes, window.Note{Topic: window.TopicHost, Reason: note})
	}
	if last := len(w.Timeline) - 1; last >= 0 && (w.Timeline[last].Idle > 0) == (slice.Idle > 0) {
		w.Timeline[last] = w.Timeline[last].Join(slice)
	} else {
		w.Timeline = window.Coarsen(append(w.Timeline, slice))
	}
	w.Wall, w.Idle, a.at = w.Wall+wall, w.Idle+slice.Idle, a.at.Add(wall)
}

// use takes a reading of memory to have held since the one before it.
func (a *account) use(part window.Part, counter string, usage host.Usage, wall time.Duration) window.Part {
	part.CPU += time.Duration(a.gain(counter, int64(usage.CPU)))
	if usage.MemorySource == "" {
		return part
	}
	if part.Memory == nil {
		part.Memory = &window.Gauge{}
	}
	g := part.Memory
	g.Source, g.Last, g.Peak = usage.MemorySource, usage.Memory, max(g.Peak, usage.Memory)
	g.ByteSeconds += int64(float64(usage.Memory) * wall.Seconds())
	return part
}

// due closes a stream's first window at once, so that a new sandbox shows.
func (a *account) due() bool {
	w := a.open
	return w != nil && (a.ended || w.Seq == 0 || w.Wall >= idleWindow || w.Wall >= busyWindow && w.Idle < w.Wall)
}

func (a *account) close(now time.Time) error {
	w := a.open
	if w == nil || a.closed != nil {
		return nil
	}
	w.Last, w.Host.Running = a.ended, maps.Clone(a.running)
	if w.Totals.Wall += w.Wall; len(w.Timeline) == 1 {
		w.Timeline = nil
	}
	record, err := window.Encode(w)
	if a.open = nil; err != nil {
		return err
	}
	a.follow(w)
	a.closed = &store.Entry{Head: w, Stored: window.Stored{Record: record, Arrival: window.Arrival{Sandbox: a.id, Received: window.InstantOf(now)}}}
	return nil
}
