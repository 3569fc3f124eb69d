package clickhouse

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/collector/internal/store/clickhouse/wire"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func TestFaultsLoseAndDoubleNothing(t *testing.T) {
	server := rig.StartClickHouse(t, 1)
	for name, run := range map[string]func(*testing.T, *world){
		"late_twin": aTwinThatWaitedInABuffer, "lost_terms": aServerThatLostItsLastInserts, "cut_roll_up": aRollUpThatIsCutShort, "outage": aLongOutage,
	} {
		t.Run(name, func(t *testing.T) { run(t, worldOn(t, server, server[0].URL+"/"+name)) })
	}
	t.Run("limits", func(t *testing.T) { limitsThatCutAnswersShort(t, server) })
}

// The clone has had its last pass when the template's copy, which was received first, is sent without asking.
func aTwinThatWaitedInABuffer(t *testing.T, w *world) {
	agent := windowtest.NewAgent(t, 1)
	first, shared := agent.Busy(3), agent.Busy(3, windowtest.Last)
	w.put("template", first)
	w.pass(time.Second)
	waiting := w.entry("template", w.Now(), shared)
	w.pass(time.Minute)
	w.put("clone", shared)
	w.settle()
	w.pass(time.Minute)
	must(t, w.send(waiting))
	if w.settle(); w.cpu("template", "clone") != first.CPU()+shared.CPU() {
		t.Errorf("they have %v, want %v", w.cpu("template", "clone"), first.CPU()+shared.CPU())
	}
	w.pass(2 * time.Hour)
	for range 2 {
		must(t, w.Maintain(t.Context(), w.Now()))
	}
	w.turn.Lock()
	defer w.turn.Unlock()
	if len(w.tracked) > 0 {
		t.Errorf("%d sandboxes are still followed", len(w.tracked))
	}
}

func aServerThatLostItsLastInserts(t *testing.T, w *world) {
	agent := windowtest.NewAgent(t, 1)
	waiting := func(function string) windowtest.Stored {
		return agent.Idle(time.Second, windowtest.Blocked(window.Frame{Function: "sh"}, window.Frame{Function: function}))
	}
	w.put("box", waiting("before"))
	w.exec("RENAME TABLE lost_terms.windows TO lost_terms.away")
	if w.send(w.entry("box", w.Now(), waiting("during"))) == nil {
		t.Fatal("the insert did not fail")
	}
	w.exec("TRUNCATE TABLE lost_terms.terms")
	w.exec("RENAME TABLE lost_terms.away TO lost_terms.windows")
	must(t, w.send())
	w.put("box", waiting("before"), waiting("during"))
	w.cpu("box")
}

// An old server takes a request that ends early, but between two rows, for a whole one.
func aRollUpThatIsCutShort(t *testing.T, w *world) {
	agent := windowtest.NewAgent(t, 1)
	w.put("box", agent.Busy(3), agent.Busy(3), agent.Busy(3), agent.Busy(3, windowtest.Last))
	want, c := w.cpu("box"), w.cluster.Load()
	r := &roller{Store: w.Store, cluster: c, terms: w.newTerms(c), windows: c.into(windowsTable)}
	must(t, r.rollRanges(t.Context(), "box", "1"))
	rows, err := c.read(t.Context(), []string{"box"}, "1", linksOnly)
	must(t, err)
	var gone wire.Rows
	rows[0].appendGone(&gone, 0)
	r.windows.rows[0] = r.windows.rows[0][:len(r.windows.rows[0])-len(gone)]
	if must(t, r.flush(t.Context())); w.cpu("box") != want {
		t.Errorf("it has %v, want %v", w.cpu("box"), want)
	}
}

func aLongOutage(t *testing.T, w *world) {
	partial := func() bool {
		must(t, w.Maintain(t.Context(), w.Now()))
		text, err := w.CatchUp(t.Context())
		must(t, err)
		return text != ""
	}
	now := window.InstantOf(w.Now())
	must(t, w.cluster.Load().tell(t.Context(), &peer{name: "other", version: 1, at: now, silentAt: now.Add(time.Minute), owes: now}))
	if partial() {
		t.Error("an answer is partial while all is well")
	}
	w.exec("RENAME TABLE outage.collectors TO outage.away")
	if _, err := w.CatchUp(t.Context()); err == nil {
		t.Fatal("the query did not fail")
	}
	w.pass(2 * orphanAfter)
	w.exec("RENAME TABLE outage.away TO outage.collectors")
	if atOnce, afterMaintenance := partial(), partial(); !atOnce || !afterMaintenance {
		t.Error("an answer passes for whole before the other collector could send its buffer")
	}
	if w.pass(inTouchFor); partial() {
		t.Error("the other collector is never given up")
	}
}

// The proxy does what a user's profile does: it gives the settings that a request has not.
func limitsThatCutAnswersShort(t *testing.T, server rig.ClickHouse) {
	address, err := url.Parse(server[0].URL)
	must(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(address)
		settings := r.Out.URL.Query()
		for name, value := range map[string]string{"max_result_rows": "20", "result_overflow_mode": "break"} {
			if !settings.Has(name) {
				settings.Set(name, value)
			}
		}
		r.Out.URL.RawQuery = settings.Encode()
	}})
	t.Cleanup(proxy.Close)
	w, agent := worldOn(t, server, proxy.URL+"/limits"), windowtest.NewAgent(t, 1)
	entries := make([]store.Entry, 1200)
	for i := range entries {
		entries[i] = w.entry("box", w.Now(), agent.Idle(time.Second))
	}
	must(t, w.send(entries...))
	if stored, err := w.Windows(t.Context(), "box", store.Range{}); err == nil && len(stored) != len(entries) {
		t.Errorf("%d windows of %d pass for all", len(stored), len(entries))
	}
}

func TestOnACurrentEngine(t *testing.T) {
	engine := rig.ClickHouse{rig.StartChdb(t)}
	w := worldOn(t, engine, engine[0].URL)
	lightStacksCountUnderTheirPrograms(t, w, 18)

	// The engine has one session, whose settings do what a profile's would. The retry is stored without asking, on another day.
	other, agent := worldOn(t, engine, engine[0].URL), windowtest.NewAgent(t, 9)
	first, second, third := agent.Busy(3), agent.Busy(3), agent.Busy(3)
	w.put("box", first)
	other.put("box", second)
	w.exec("SET max_partitions_per_insert_block = 1")
	must(t, w.send(w.entry("box", w.Now().Add(oneDay), second), w.entry("box", w.Now().Add(2*oneDay), third)))
	w.exec("SET do_not_merge_across_partitions_select_final = 1")
	if stored, err := w.Windows(t.Context(), "box", store.Range{}); err != nil || len(stored) != 3 {
		t.Errorf("there are %d windows of 3: %v", len(stored), err)
	}
}
