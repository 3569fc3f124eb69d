package collector

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// sendFleet sends three sandboxes, of which one has a fork and a gap, and returns their windows.
func sendFleet(t *testing.T, s served) (windows []*window.Window) {
	send := func(stored windowtest.Stored) {
		s.send(stored)
		w, err := window.Decode(stored.Record)
		must(t, err)
		windows = append(windows, w)
	}
	for i, id := range []string{"ml-1", "ml-10", "web"} {
		team, _, _ := strings.Cut(id, "-")
		agent := agentOf(t, uint64(i), id, "team", team)
		for seq := range 20 {
			if id == "web" && seq == 9 {
				send(agent.Clone(7).Busy(20))
			}
			if stored := agent.Busy(20); id != "web" || seq != 3 {
				send(stored)
			}
		}
	}
	return windows
}

func priced(windows []*window.Window) []report.Sandbox {
	r := report.Metered(window.Resolve(windows), 0)
	r.Price(price.Terms{})
	return r.Sandboxes
}

func foldedOf(t *testing.T, windows []*window.Window, selection flamegraph.Selection) string {
	graph, err := flamegraph.Build(window.Resolve(windows), selection)
	must(t, err)
	var text strings.Builder
	must(t, graph.Write(&text, flamegraph.Options{Format: flamegraph.Folded}))
	return text.String()
}

func TestQueriesGiveWhatTheWindowsThemselvesWould(t *testing.T) {
	s := serve(t, Config{})
	windows := sendFleet(t, s)
	sameJSON(t, "the fleet", s.report(""), priced(windows))
	sameJSON(t, "a label", s.report("label=team=ml"), priced(windows[:40]))
	sameJSON(t, "an id that starts another", s.report("sandbox=ml-1"), priced(windows[:20]))
	contents, err := source.Reader{Query: url.Values{"sandbox": {"w"}}}.Read([]string{s.url})
	must(t, err)
	sameJSON(t, "the download", report.Build(contents.Windows, 0), report.Build(windows[40:], 0))

	from, _ := flamegraph.ParseBound("25s")
	to, _ := flamegraph.ParseBound("-33s")
	for query, want := range map[string]string{
		"":                               foldedOf(t, windows, flamegraph.Selection{}),
		"type=wall":                      foldedOf(t, windows, flamegraph.Selection{Type: flamegraph.Wall}),
		"sandbox=ml-1&from=25s&to=-33s":  foldedOf(t, windows[:20], flamegraph.Selection{From: from, To: to}),
		"label=team=ml&from=25s&to=-33s": foldedOf(t, windows[:40], flamegraph.Selection{From: from, To: to}),
	} {
		if got := s.get("/api/v1/flamegraph?format=folded&" + query); got != want {
			t.Errorf("%q gives %d bytes of stacks that differ from the %d wanted", query, len(got), len(want))
		}
	}
}

func TestPagesAndMistakes(t *testing.T) {
	s := serve(t, Config{})
	if code, answer := s.do(http.MethodGet, "/api/v1/report", nil); code != http.StatusNotFound || !strings.Contains(answer, "--endpoint") {
		t.Errorf("an empty collector answers %d: %s", code, answer)
	}
	for i, id := range []string{"a<b>", "a'; --", "c"} {
		s.send(agentOf(t, uint64(i), id).Busy(2))
	}
	var ids []string
	for next := ""; len(ids) == 0 || next != ""; {
		var page struct {
			Sandboxes []struct{ ID string }
			Next      string
		}
		must(t, json.Unmarshal([]byte(s.get("/api/v1/sandboxes?limit=2&after="+url.QueryEscape(next))), &page))
		for _, one := range page.Sandboxes {
			ids = append(ids, one.ID)
		}
		next = page.Next
	}
	sameJSON(t, "the pages", ids, []string{"a'; --", "a<b>", "c"})
	for path, want := range map[string]string{
		"report?sandbox=a": "400 ambiguous", "report?sandbox=z": "404 no sandbox", "report?labels=x": "400 unknown parameter", "report?label=x": "400 KEY=VALUE",
		"report?from=soon": "400 not an offset", "report?from=9s&to=1s": "400 ends before", "windows?from=9h": "404 no sandbox", "report?clock=sun": "400 clock must",
		"flamegraph?format=png": "400 format must", "flamegraph?tool=none": "400 no tool", "sandboxes?limit=0": "400 limit must", "sandboxes?from=-5m": "400 no offsets",
	} {
		if code, answer := s.do(http.MethodGet, "/api/v1/"+path, nil); fmt.Sprint(code) != want[:3] || !strings.Contains(answer, want[4:]) {
			t.Errorf("%s gives %d and %s, want %s", path, code, answer, want)
		}
	}
}

func TestOneSandboxCannotBendAnothersQuery(t *testing.T) {
	s := serve(t, Config{})
	ending := func(before time.Duration) func(*window.Window) {
		return func(w *window.Window) { w.Start = window.InstantOf(today.Add(-before - w.Wall)) }
	}
	s.send(agentOf(t, 1, "job-1").Busy(2, ending(9*time.Hour)), agentOf(t, 2, "job-10").Busy(2, ending(0)), agentOf(t, 3, "future").Busy(2, ending(-48*time.Hour)))
	if got := s.report("from=-1h"); len(got) != 2 {
		t.Errorf("the last hour has %d sandboxes", len(got))
	}
	if code, answer := s.do(http.MethodGet, "/api/v1/report?sandbox=job-1&from=2027-02-28T23:00:00Z", nil); code != http.StatusNotFound {
		t.Errorf("a sandbox that had ended gives %d: %.99s", code, answer)
	}
	want, liar := s.get("/api/v1/flamegraph?format=folded"), agentOf(t, 4, "a-liar")
	for seed := range uint64(3) {
		liar = agentOf(t, 4+seed, liar.Sandbox.ID)
		s.send(liar.Idle(24*time.Hour, func(w *window.Window) { w.Programs = map[string]window.Program{"x": {CPU: 9 * 365 * 24 * time.Hour}} }))
	}
	if got := s.get("/api/v1/flamegraph?format=folded"); got != want {
		t.Error("27 years of CPU are in the fleet's graph")
	}
}

func TestADefaultIDIsJoinedToItsContainer(t *testing.T) {
	s := serve(t, Config{})
	for _, id := range []string{"0123456789abcdef", "localhost-box"} {
		s.record(t.Context(), []host.Reading{{Sandbox: window.Sandbox{ID: id}, Source: window.SourceHost, Life: id, Since: today, At: today, Ended: true}}, false)
	}
	s.send(agentOf(t, 1, "0123456789ab-0011aaff").Busy(2), agentOf(t, 2, "localhost-0011aaff").Busy(2))
	if joined := s.report("sandbox=0123456789ab")[0]; joined.Runs != 1 || joined.Host == nil || len(s.report("")) != 3 {
		t.Errorf("the container has %d runs, among %d sandboxes", joined.Runs, len(s.report("")))
	}
}

func TestOverheadIsInTheGraphAndTheMetrics(t *testing.T) {
	s := serve(t, Config{MetricsLabel: "team"})
	stored := agentOf(t, 1, "box", "team", "a\"b\n").Busy(5)
	s.send(stored, stored)
	s.record(t.Context(), []host.Reading{{
		Sandbox: window.Sandbox{ID: "box", Tier: "gvisor"}, Source: window.SourceHost, Since: stored.Start.Time(), At: stored.End().Time(),
		Guest: host.Usage{CPU: time.Second}, Overhead: map[string]host.Usage{"Sentry": {CPU: 2 * time.Second, Memory: 99, MemorySource: "test"}},
	}}, false)
	if folded := s.get("/api/v1/flamegraph?format=folded"); !strings.Contains(folded, "[sandbox overhead];Sentry 2000000000\n") {
		t.Errorf("the graph is %s", folded)
	}
	var many []windowtest.Stored
	for i := range 150 {
		many = append(many, agentOf(t, uint64(i), fmt.Sprint("many", i), "team", fmt.Sprint(i)).Idle(time.Second))
	}
	s.send(many...)
	metrics := s.get("/metrics")
	for _, want := range []string{
		`sandprof_windows_total{outcome="repeated"} 1`, `sandprof_windows_total{outcome="stored"} 151`, `group="a\"b\n",part="workload"`,
		`sandprof_cpu_seconds_total{group="a\"b\n",part="overhead",provider="",tier="gvisor"} 2`, `sandprof_memory_bytes{group="a\"b\n",part="overhead",provider="",tier="gvisor"} 99`,
		`sandprof_sandboxes{group="other",provider="other",tier="other"} 52`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
