package collector

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// overview waits until all that was sent is in it.
func (s served) overview(query string) (o fleet.Overview) {
	s.t.Helper()
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		o = fleet.Overview{}
		if must(s.t, json.Unmarshal([]byte(s.get("/api/v1/fleet?"+query)), &o)); o.Pending == (fleet.Pending{}) {
			return o
		}
	}
	s.t.Fatalf("still pending: %+v", o.Pending)
	return o
}

// awaitMetric waits for the series that start with a text to sum to want.
func (s served) awaitMetric(start string, want float64) {
	s.t.Helper()
	var got float64
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if got = sumOfLines(s.get("/metrics"), start); math.Abs(got-want) < 1e-6 {
			return
		}
	}
	s.t.Fatalf("%s is %v, want %v", start, got, want)
}

// sumOfLines adds the last word of each line that starts with a text.
func sumOfLines(text, start string) (sum float64) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, start) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

// ourCard costs a dollar for each second of a vCPU, and ten for each of a GiB.
func ourCard(t *testing.T) *price.Card {
	card, err := price.Parse("ours.card", []byte("model = provisioned\ndate = 2027-01-01\ncpu = $1 per vCPU-second\nmemory = $10 per GiB-second\n"))
	must(t, err)
	return card
}

// sendTwo sends 100 seconds each of a sandbox on E2B that shows its size, and of one that shows nothing and ran out of memory.
func sendTwo(t *testing.T, s served) {
	hosted, bare := agentOf(t, 1, "hosted", "team", "=ml"), agentOf(t, 2, "bare", "team", "web")
	hosted.Sandbox.Provider, hosted.Sandbox.CPULimit = "e2b", 2000
	limit := func(w *window.Window) { w.Memory.Limit = 4 << 30 }
	killed := func(w *window.Window) { w.OOMKills = []window.OOMKill{{At: w.Start, Count: 1}} }
	s.send(hosted.Busy(3, limit), hosted.Idle(90*time.Second, limit, windowtest.Last), bare.Busy(3, killed), bare.Idle(90*time.Second, windowtest.Last))
}

func TestEveryRoutePricesARequestThenTheSandboxThenTheDefault(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{Cards: []*price.Card{ourCard(t)}, Size: price.Size{VCPUs: 1, MemoryBytes: 1 << 30}})
	sendTwo(t, s)
	const onE2B = 100 * (2*0.000014 + 4*0.0000045)
	for query, want := range map[string]float64{
		"": onE2B + 100*11, "price=ours": 100*42 + 100*11, "price=OURS&vcpus=3": 100*43 + 100*13, "label=team%3Dweb&memory=2GiB": 100 * 21,
		"sandbox=bare&price=daytona&disk=15GiB": 100 * (0.0504 + 0.0162 + 10*0.000108) / 3600,
	} {
		var r report.Report
		must(t, json.Unmarshal([]byte(s.get("/api/v1/report?"+query)), &r))
		got := map[string]float64{"fleet": s.overview(query).Totals.USD.Dollars(), "report": r.Cost.Total.Dollars()}
		rows, err := csv.NewReader(strings.NewReader(s.get("/api/v1/costs?" + query))).ReadAll()
		must(t, err)
		for _, row := range rows[1:] {
			amount, _ := strconv.ParseFloat(row[slices.Index(rows[0], "BilledCost")], 64)
			got["costs"] += amount
		}
		got["flamegraph"] = sumOfLines(s.get("/api/v1/flamegraph?type=cost&format=folded&"+query), "")
		for _, route := range []string{"fleet", "report", "costs", "flamegraph"} {
			if math.Abs(got[route]-want) > 1e-6 {
				t.Errorf("%s?%s costs %v, want %v", route, query, got[route], want)
			}
		}
	}
	if cards := s.get("/api/v1/cards"); !strings.HasPrefix(cards, `{"cards":[{"card":"ours"`) || !strings.Contains(cards, `"card":"modal"`) || !strings.Contains(cards, `"default":"ours"`) {
		t.Errorf("the cards are %s", cards)
	}
}

func TestWhatIfHasTheCollectorsCardsInPlaceOfBuiltInOnes(t *testing.T) {
	t.Parallel()
	e2b := ourCard(t)
	e2b.Name = "e2b"
	s := serve(t, Config{Cards: []*price.Card{ourCard(t), e2b}})
	sendTwo(t, s)
	view := s.get("/dashboard/sandbox?sandbox=hosted")
	_, quotes, _ := strings.Cut(view, `"quotes":`)
	if strings.Count(quotes, `"card":"e2b"`) != 1 || strings.Count(quotes, `"total_usd":4200,`) != 2 {
		t.Errorf("the quotes are %.3000s", quotes)
	}
}

func TestTheOverviewSaysWhatItLacksAndWhenItHasChanged(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{})
	if empty := s.get("/api/v1/fleet?from=-1h"); strings.Contains(empty, "null") || strings.Contains(empty, "usd") || !strings.Contains(empty, `"sandboxes":0`) {
		t.Errorf("an empty collector answers %s", empty)
	}
	before, ofOne := s.get("/api/v1/changes"), s.get("/api/v1/changes?sandbox=bare")
	sendTwo(t, s)
	got := s.overview("by=label:team")
	if after := s.get("/api/v1/changes"); after == before || s.get("/api/v1/changes?sandbox=bare") == ofOne {
		t.Errorf("the version went from %s to %s", before, after)
	}
	if len(got.Groups) != 2 || got.Groups[0].Name != "=ml" || got.Groups[1].USD != nil || got.Groups[1].Series.USD != nil || got.Dearest[1].ID != "bare" {
		t.Errorf("the groups are %+v", got.Groups)
	}
	sameJSON(t, "the findings", got.Findings, []fleet.FindingKind{{Kind: "oom", Sandboxes: 1, Examples: []fleet.Finding{{Sandbox: "bare", Summary: "out of memory"}}}})
	for query, need := range map[string]string{"by=provider": "price", "price=e2b": "vcpus", "price=e2b&vcpus=1": "memory"} {
		if got := s.overview(query).Unpriced; len(got) != 1 || got[0].Needs != need || got[0].Example != "bare" {
			t.Errorf("%s leaves %+v unpriced", query, got)
		}
	}
	for path, want := range map[string]string{
		"fleet?by=team": "400 by must", "fleet?price=/etc/hostname": "400 no price card", "report?price=./ours.card": "400 no price card", "fleet?vcpus=-1": "400 vcpus",
		"flamegraph?type=cost&memory=4": "400 add a unit", "fleet?clock=received": "400 only by", "fleet?from=9s&to=1s": "400 ends before", "fleet?group=x": "400 unknown",
		"costs?sandbox=bare": "400 --price", "flamegraph?type=cost&sandbox=bare": "400 --price", "cards?x=1": "400 no parameters", "changes?label=a": "400 only sandbox",
		"fleet?last=1h": `200 "sandboxes":0`, "fleet?last=90d": `200 "sandboxes":2`, "fleet?last=-1h": "400 last must", "report?last=1h&from=0s": "400 last must",
		"diff?sandbox=bare": "400 needs a base", "diff?base-sandbox=z": "404 the base", "diff?base-to=5s&normalize=maybe": "400 normalize",
	} {
		if code, answer := s.do(http.MethodGet, "/api/v1/"+path, nil); fmt.Sprint(code) != want[:3] || !strings.Contains(answer, want[4:]) {
			t.Errorf("%s gives %d and %s, want %s", path, code, answer, want)
		}
	}
}

func TestTheMetricsCountEachBillOnce(t *testing.T) {
	t.Parallel()
	s := serve(t, Config{MetricsLabel: "team"})
	sendTwo(t, s)
	sendTwo(t, s)
	s.overview("") // which outlasts the full passes
	const perSecond = 2*0.000014 + 4*0.0000045
	s.awaitMetric("sandprof_cost_dollars_total", 100*perSecond)
	s.awaitMetric(`sandprof_cost_dollars_total{group="=ml",line="waiting",provider="e2b",tier="container"}`, 90*perSecond)
	s.awaitMetric("sandprof_unpriced_seconds_total", 100)
	s.awaitMetric(`sandprof_unpriced_seconds_total{group="web",provider="",tier="container"}`, 100)
}

func TestADiffIsOfTwoSelections(t *testing.T) {
	s := serve(t, Config{})
	windows := sendFleet(t, s)
	bound, _ := flamegraph.ParseBound("100s")
	graph := func(windows []*window.Window, selection flamegraph.Selection) *flamegraph.Graph {
		g, err := flamegraph.Build(window.Resolve(windows), selection)
		must(t, err)
		return g
	}
	whole := flamegraph.Selection{}
	for query, sides := range map[string][2]*flamegraph.Graph{
		"sandbox=web&base-sandbox=ml-1":                  {graph(windows[:20], whole), graph(windows[40:], whole)},
		"label=team=web&base-label=team=ml":              {graph(windows[:40], whole), graph(windows[40:], whole)},
		"sandbox=ml-1&from=100s&base-from=&base-to=100s": {graph(windows[:20], flamegraph.Selection{To: bound}), graph(windows[:20], flamegraph.Selection{From: bound})},
	} {
		diff, err := flamegraph.Diff(sides[0], sides[1], false)
		must(t, err)
		var want strings.Builder
		must(t, diff.Write(&want, flamegraph.Options{Format: flamegraph.Folded}))
		if got := s.get("/api/v1/diff?format=folded&" + query); got != want.String() {
			t.Errorf("%s gives %d bytes that differ from the %d wanted", query, len(got), want.Len())
		}
	}
}
