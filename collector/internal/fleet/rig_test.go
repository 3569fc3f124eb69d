package fleet

import (
	"math"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/sqlite"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// origin is where windowtest's first agent starts, on a whole hour.
const origin = window.Instant(1.8e18)

var size = price.Size{VCPUs: 0.25, MemoryBytes: 34 << 20}

// world is a store and its keeper, on a clock that only the test moves.
type world struct {
	t      *testing.T
	dir    string
	now    time.Time
	store  *sqlite.Store
	prices *Prices
	keeper *Keeper
	// spent is what the metrics have been told, by sandbox.
	spent map[string]price.USD
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, dir: t.TempDir(), now: origin.Time().Add(30 * 24 * time.Hour), prices: NewPrices([]*price.Card{card(t, "e2b")}, size), spent: map[string]price.USD{}}
	w.restart()
	t.Cleanup(func() { must(t, w.store.Close()) })
	return w
}

func (w *world) restart() {
	if w.store != nil {
		must(w.t, w.store.Close())
	}
	var err error
	w.store, err = sqlite.Open(w.dir, store.Limits{Detail: time.Hour, Retention: 24 * time.Hour, MaxBytes: 1 << 30})
	must(w.t, err)
	w.keep(w.store)
}

func (w *world) keep(digests store.Digests) {
	w.keeper = NewKeeper(digests, w.prices, func(s *window.Sandbox, lines []price.Line, _ float64) {
		for _, line := range lines {
			w.spent[s.ID] += line.USD
		}
	}, func() time.Time { return w.now })
}

func (w *world) put(all ...windowtest.Stored) {
	var entries []store.Entry
	for _, s := range all {
		arrival := window.Arrival{Sandbox: s.Sandbox.ID, Received: window.InstantOf(w.now)}
		entries = append(entries, store.Entry{Head: s.Window, Stored: window.Stored{Record: s.Record, Arrival: arrival}})
	}
	_, err := w.store.Put(w.t.Context(), entries)
	must(w.t, err)
}

// follow takes in the fresh windows, and makes no full pass.
func (w *world) follow() {
	for more := true; more; {
		var err error
		more, err = w.keeper.followFresh(w.t.Context())
		must(w.t, err)
	}
}

func (w *world) settle() {
	w.t.Helper()
	for range 100 {
		w.now = w.now.Add(leastRoutineRest)
		_, err := w.keeper.Round(w.t.Context())
		if must(w.t, err); w.survey(Query{}).Pending == (Pending{}) {
			return
		}
	}
	w.t.Fatalf("still pending: %+v", w.survey(Query{}).Pending)
}

func (w *world) survey(query Query) *Overview {
	w.t.Helper()
	o, err := Survey(w.t.Context(), w.store, w.prices, query)
	must(w.t, err)
	return o
}

// report is as the API makes it.
func (w *world) report(id string, terms price.Terms) *report.Sandbox {
	stored, err := w.store.Windows(w.t.Context(), id, store.Range{})
	must(w.t, err)
	streams, _, err := window.Gather(stored, func(*window.Window) bool { return false })
	must(w.t, err)
	r := report.Metered(streams, 0)
	terms.Defaults = w.prices.Defaults
	r.Price(terms)
	return &r.Sandboxes[0]
}

func agentOf(t *testing.T, seed uint64, id string) *windowtest.Agent {
	agent := windowtest.NewAgent(t, seed)
	agent.Sandbox.ID = id
	return agent
}

func card(t *testing.T, name string) *price.Card {
	c, err := price.Load(name)
	must(t, err)
	return c
}

// near allows for rounding to billionths of a dollar.
func near(got, want float64) bool { return math.Abs(got-want) <= 5e-9+1e-9*math.Abs(want) }

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
