// Package ingest takes windows in: it checks them, shares the collector fairly among their senders, and stores them.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/sandprof/sandprof/collector/internal/decode"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// HostStreams begins the names of the streams that the collector itself writes.
const HostStreams = "host-"

// mostHeld is how much memory a request's windows may take before those so far are stored.
const mostHeld = 2 << 20

// Error is a request's fate, as an HTTP status and a cause. With RetryAfter set, it may be sent again.
type Error struct {
	Status     int
	Reason     string
	RetryAfter time.Duration
}

func (f *Error) Error() string { return f.Reason }

// Sender is what the way in tells of whoever sent some records.
type Sender struct {
	// Sandbox, if set, is the id that they are filed under.
	Sandbox string
	// Direct means that they come straight from an agent: nothing can have held them, and no other sandbox's wait behind them.
	Direct bool
}

// Config connects a Gate.
type Config struct {
	Store store.Store
	Now   func() time.Time
	// Identify gives the host's id for the one that a guest claims.
	Identify func(ctx context.Context, claimed string) string
	// Stored is told of each new window, with its sandbox's id set, and Counted of what became of each: stored, repeated, invalid, limited or failed.
	Stored  func(ctx context.Context, head *window.Window)
	Counted func(outcome string, count int)
	// Broken is told each error of the store, and nil when it has worked.
	Broken func(error)
}

// Gate is the one way into the store for what guests send.
type Gate struct {
	Config
	shares *shares
	// working bounds the records that are inflated at once.
	working chan struct{}
}

// NewGate returns an open gate.
func NewGate(config Config) *Gate {
	return &Gate{config, newShares(), make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))}
}

// Admit returns once the valid records are durable. Those that are not valid are counted in the result,
// unless they are all that there is.
func (g *Gate) Admit(ctx context.Context, from Sender, found decode.Result) (decode.Result, *Error) {
	var entries []store.Entry
	var limited *Error
	invalid, held, begun := 0, 0, map[string]bool{}
	for _, item := range found.Items {
		entry, err := g.examine(ctx, from, item, begun)
		if failure, ok := errors.AsType[*Error](err); ok {
			// Other sandboxes' windows in the request are stored all the same.
			limited = failure
			g.Counted("limited", 1)
		} else if err != nil {
			invalid, found.Reason = invalid+1, cmp.Or(found.Reason, err.Error())
		} else {
			entries, held = append(entries, entry), held+entry.Weight()
		}
		if held > mostHeld {
			if failure := g.put(ctx, entries); failure != nil {
				return found, failure
			}
			entries, held = nil, 0
		}
	}
	g.Counted("invalid", invalid)
	if found.Rejected += int64(invalid); invalid > 0 && invalid == len(found.Items) {
		return found, &Error{Status: http.StatusBadRequest, Reason: found.Reason}
	}
	return found, cmp.Or(g.put(ctx, entries), limited)
}

func (g *Gate) put(ctx context.Context, entries []store.Entry) *Error {
	const pause = 2 * time.Second
	if len(entries) == 0 {
		return nil
	}
	fresh, err := g.Store.Put(ctx, entries)
	if ctx.Err() == nil {
		g.Broken(err)
	}
	if err != nil {
		g.Counted("failed", len(entries))
		return &Error{http.StatusServiceUnavailable, "the store cannot be written: " + err.Error(), pause}
	}
	for i, entry := range entries {
		if !fresh[i] {
			g.Counted("repeated", 1)
			continue
		}
		g.Counted("stored", 1)
		entry.Head.Sandbox.ID = entry.Sandbox
		g.Stored(ctx, entry.Head)
	}
	return nil
}

// examine notes in begun the sandboxes whose records it has let through.
func (g *Gate) examine(ctx context.Context, from Sender, item decode.Item, begun map[string]bool) (entry store.Entry, err error) {
	now := g.Now()
	fields, stacks, err := record.Inflated(item.Record)
	cost := len(item.Record) + (fields+stacks)/4 + leastCost
	if from.Sandbox != "" {
		if failure := g.shares.spend(from.Sandbox, cost, now, begun[from.Sandbox]); failure != nil {
			return entry, failure
		}
		begun[from.Sandbox] = true
	}
	if err != nil {
		return entry, err
	}
	g.working <- struct{}{}
	head, prepared, err := g.Store.Examine(item.Record)
	if err == nil {
		err = plausible(head)
		slim(head)
	}
	<-g.working
	if err != nil {
		return entry, err
	}
	id := from.Sandbox
	if id == "" {
		if id = g.Identify(ctx, head.Sandbox.ID); id == "" {
			return entry, errors.New("a window names no sandbox")
		}
		if failure := g.shares.spend(id, cost, now, begun[id]); failure != nil {
			return entry, failure
		}
		begun[id] = true
	}
	arrival := window.Arrival{Sandbox: id, Received: window.InstantOf(now), Skew: g.skew(id, head, item.Sent, from.Direct, now)}
	return store.Entry{Stored: window.Stored{Record: item.Record, Arrival: arrival}, Head: head, Patient: from.Direct, Prepared: prepared}, nil
}

// slim drops what neither the store nor the metrics look at, since hundreds of requests may wait for a commit.
func slim(w *window.Window) {
	w.Marks, w.Allocations, w.Timeline, w.Notes, w.Agent.StackSources = window.Marks{}, nil, nil, nil, nil
	for i := range w.OOMKills {
		w.OOMKills[i].Stack = nil
	}
}

// plausible refuses what no sandbox could have done, since one such window would drown a fleet's figures.
func plausible(w *window.Window) error {
	const longest, mostCores, mostBytes = 5 * 366 * 24 * time.Hour, 4096, 1 << 50
	covered := w.Wall + w.Paused + w.Unobserved
	switch {
	case w.Host != nil || strings.HasPrefix(w.Stream, HostStreams):
		return errors.New("a window claims to be a host's measurement, which only the collector makes")
	case w.Evicted != nil:
		return errors.New("a ring's ledger is no window")
	case w.Stream == "":
		return errors.New("a window names no stream")
	case covered > longest || w.Totals.Wall > longest:
		return errors.New("a window claims to cover more than five years")
	case max(w.CPU(), w.Agent.CPU)/mostCores > covered+time.Minute || max(w.Totals.CPU, w.Totals.AgentCPU)/mostCores > w.Totals.Wall+covered+time.Hour:
		return fmt.Errorf("a window claims the CPU of more than %d cores", mostCores)
	case max(w.CPU(), w.Totals.CPU) > 2*longest:
		return errors.New("a window claims more than ten years of CPU")
	}
	m := &w.Memory
	for _, gauge := range []*window.Gauge{m.RSS, m.PSS, m.Heap, m.Live, m.Sandbox, m.WorkingSet, m.Cache, m.Tmpfs} {
		if gauge != nil && max(gauge.Peak, gauge.Last) > mostBytes {
			return errors.New("a window claims more than a PiB of memory")
		}
	}
	return nil
}
