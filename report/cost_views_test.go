package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// agentTask searches for 30 s, installs three times in 12 s, is blocked for 18 s in a fetch, and waits 40 s for a model.
func agentTask(t *testing.T, sandbox string, peak int64) *window.Window {
	r := record(t, sandbox, 0)
	r.sandbox = window.Sandbox{ID: sandbox, Labels: map[string]string{"team": "ml"}}
	model := calls(window.KindWait, "model", 4, 40*sec, 0)
	model.Cost = int64(price.Dollars(0.04))
	return r.window([]window.Slice{working(30*sec, 1, peak), working(12*sec, 0.5, peak/2), working(58*sec, 0, peak/2)}, eachSecond(), exits(0),
		running(stack{30 * sec, "python3", in("rank", "search.py", 7)}, stack{6 * sec, "pip", in("resolve", "pip.py", 3)}),
		marking(model, calls(window.KindTool, "search", 5, 30*sec, 30*sec), calls(window.KindTool, "fetch", 2, 18*sec, 0),
			calls(window.KindInstall, "pip install", 3, 12*sec, 6*sec), calls(window.KindPhase, "act", 1, 60*sec, 36*sec)))
}

func savings(advice []Advice) string {
	var words []string
	for _, a := range advice {
		words = append(words, fmt.Sprintf("%s %s %.4g", a.Kind, a.Name, a.Saves.Dollars()))
	}
	return strings.Join(words, ", ")
}

func TestAdviceFitsTheModelAndIsRankedByMoney(t *testing.T) {
	task := agentTask(t, "box", 800*mib)
	for model, want := range map[price.Model]string{
		// A second costs 6, and 3 GiB for 100 s cost 300. Less CPU saves nothing.
		price.Provisioned: "memory_tier  300, pause model 240, blocking fetch 108, bake_installs pip install 72",
		// A second costs 4, and the 6 s of the installs' CPU 6.
		price.ActiveCPU: "memory_tier  300, pause model 160, blocking fetch 72, bake_installs pip install 54, hot_code rank (search.py) 15",
		// A second costs 800/1024, whatever the size.
		price.PeakMemory: "pause model 31.25, bake_installs pip install 15.38, hot_code rank (search.py) 15, blocking fetch 14.06, hot_code resolve (pip.py) 3",
	} {
		expect(t, string(model), savings(costOf(t, dollarEach(t, model, ""), task).Advice), want)
	}
	busy := record(t, "a", 0).of(working(100*sec, 2, 3*gib))
	expect(t, "advice where nothing can be saved", savings(costOf(t, dollarEach(t, price.Provisioned, ""), busy).Advice), "")
}

func TestATierHoldsThePeaksOfAllRuns(t *testing.T) {
	terms := dollarEach(t, price.ActiveCPU, "memory-sizes = 1 GiB, 1.5 GiB, 3 GiB, 4 GiB")
	windows := []*window.Window{agentTask(t, "a", 600*mib), agentTask(t, "b", 800*mib), agentTask(t, "c", 1000*mib)}
	// 1 GiB would leave under 10%. The mean is 800 and the deviation 200, so the risk is at most 200² / (200² + 736²).
	best := priceOf(t, terms, windows...).Cost.Advice[0]
	expect(t, "the advice", best.Message, "Use 1.50 GiB of memory, not 4.00 GiB: that is 54% above the peak of 0.98 GiB in 3 runs, whose spread puts the OOM risk at 6.9% at most.")
	expectUSD(t, "its saving", best.Saves, 3*100*2.5)

	windows[0].OOMKills = []window.OOMKill{{Count: 1}}
	expect(t, "the advice after an OOM kill", priceOf(t, terms, windows...).Cost.Advice[0].Kind, AdvicePause)
}

func TestAnInstallThatEverySandboxRunsOnceIsWorthBaking(t *testing.T) {
	once := func(sandbox string) *window.Window {
		r := record(t, sandbox, 0)
		r.sandbox.ID = sandbox
		return r.window([]window.Slice{working(10*sec, 1, 4*gib)}, marking(calls(window.KindInstall, "npm ci", 1, 5*sec, 5*sec)))
	}
	r := priceOf(t, dollarEach(t, price.Provisioned, ""), once("a"), once("b"))
	expect(t, "for one", savings(r.Sandboxes[0].Cost.Advice), "")
	expect(t, "for both", savings(r.Cost.Advice), "bake_installs npm ci 60")
}

func onE2B() price.Terms {
	card, _ := price.Load("e2b")
	size, _ := price.ParseSize("2", "4GiB", "")
	return price.Terms{Card: card, Size: size}
}

func TestWhatIfPricesAMonthOnEveryCard(t *testing.T) {
	r := priceOf(t, price.Terms{}, agentTask(t, "a", gib), agentTask(t, "b", gib))
	r.Project(price.Terms{Size: price.Size{MemoryBytes: 4 * gib}}, 50)
	quotes := r.WhatIf.Quotes
	if len(quotes) != 8 || quotes[0].Name != "agentcore" || !strings.HasSuffix(quotes[7].Unknown, "give --vcpus N") || quotes[7].Month != nil {
		t.Errorf("the quotes are %+v", quotes)
	}
	r.Project(onE2B(), 50)
	e2b := r.WhatIf.Quotes[slices.IndexFunc(r.WhatIf.Quotes, func(q Quote) bool { return q.Name == "e2b" })]
	expectUSD(t, "a month", *e2b.Month, 50*730*(2*0.0504+4*0.0162))
}

func TestCostScreens(t *testing.T) {
	one, many := priceOf(t, onE2B(), agentTask(t, "box", 800*mib)), priceOf(t, onE2B(), agentTask(t, "a", 600*mib), agentTask(t, "b", 800*mib))
	one.Project(onE2B(), 100)
	var text bytes.Buffer
	for _, write := range []func(io.Writer) error{one.WriteText, one.WriteBill, one.WriteWhatIf, many.WriteText, many.WriteBill} {
		var screen bytes.Buffer
		if err := write(&screen); err != nil || bytes.Count(screen.Bytes(), []byte("\n")) > screenLines {
			t.Errorf("%v:\n%s", err, &screen)
		}
		fmt.Fprintf(&text, "%s%s\n", &screen, strings.Repeat("-", screenColumns))
	}
	const path = "testdata/cost.txt"
	if *update {
		if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || !bytes.Equal(text.Bytes(), want) {
		t.Errorf("%s differs (%v); go test -update rewrites it. Got:\n%s", path, err, &text)
	}
}

func TestBudgets(t *testing.T) {
	r := priceOf(t, onE2B(), agentTask(t, "a", 600*mib), agentTask(t, "b", 800*mib))
	for want, budget := range map[string]Budget{
		"": {CPU: 72 * sec, Cost: price.Dollars(0.0092), SandboxBytes: 800 * mib},
		"over budget: CPU is 1m 12s, which is 12.0 s above the limit of 1m 00s":                                 {CPU: time.Minute},
		"over budget: the estimated cost is $0.00920, which is $0.000200 above the limit of $0.00900":           {Cost: price.Dollars(0.009)},
		"over budget: peak sandbox memory is 800 MiB in sandbox b, which is 100 MiB above the limit of 700 MiB": {SandboxBytes: 700 * mib},
		"cannot check the budget of 1.00 GiB for peak RSS: it was not measured in sandbox a":                    {RSSBytes: gib},
	} {
		expect(t, "the verdict", strings.Join(r.Exceeds(budget), "\n"), want)
	}
}

func rowsOfCSV(t *testing.T, r *Report) (rows []map[string]string) {
	t.Helper()
	var text bytes.Buffer
	err := r.WriteCSV(&text)
	records, unread := csv.NewReader(&text).ReadAll()
	if err := errors.Join(err, unread); err != nil {
		t.Fatal(err)
	}
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, name := range records[0] {
			row[name] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func sumOfCSV(t *testing.T, r *Report) (sum price.USD) {
	for _, row := range rowsOfCSV(t, r) {
		var amount price.USD
		if err := json.Unmarshal([]byte(row["BilledCost"]), &amount); err != nil {
			t.Fatal(err)
		}
		sum += amount
	}
	return sum
}

func TestNamesStayTextInCSVAndSVG(t *testing.T) {
	for name, want := range map[string]string{
		`=HYPERLINK("x","y")`: `'=HYPERLINK("x","y")`, " +1": "' +1", "-2+3": "'-2+3", "@SUM(A1)": "'@SUM(A1)", "a;=1": "a;'=1",
		`<script>alert("'&")</script>, ]]>`: `<script>alert("'&")</script>, ]]>`,
	} {
		r := record(t, "a", 0)
		r.sandbox = window.Sandbox{ID: name, Labels: map[string]string{"team": strings.ReplaceAll(name, ";", "")}}
		w := r.window([]window.Slice{working(10*sec, 1, gib)}, running(stack{10 * sec, name, in(name, name, 1)}), marking(calls(window.KindTool, name, 1, 10*sec, 10*sec)))
		terms := dollarEach(t, price.Provisioned, "")
		terms.Card.Name = name
		row := rowsOfCSV(t, priceOf(t, terms, w))[0]
		var tags map[string]string
		if err := json.Unmarshal([]byte(row["Tags"]), &tags); err != nil || tags["team"] != r.sandbox.Labels["team"] || row["ResourceId"] != want || row["x_Tool"] != want || row["ProviderName"] != want {
			t.Errorf("%s: %v in %q", name, err, row)
		}

		var svg bytes.Buffer
		graph, err := flamegraph.Build(window.Resolve([]*window.Window{w}), flamegraph.Selection{Type: flamegraph.Cost, Pricer: Pricer(terms)})
		if err != nil || graph.Write(&svg, flamegraph.Options{Format: flamegraph.SVG}) != nil {
			t.Fatal(err)
		}
		var words strings.Builder
		for in := xml.NewDecoder(&svg); ; {
			token, err := in.Token()
			if text, isText := token.(xml.CharData); isText {
				words.Write(text)
			} else if element, _ := token.(xml.StartElement); element.Name.Local == "script" || err != nil && !errors.Is(err, io.EOF) {
				t.Fatalf("%s: %v, at %v", name, err, token)
			} else if err != nil {
				break
			}
		}
		if !strings.Contains(words.String(), name+", rates of 2026-10") || !strings.Contains(words.String(), "$60.00") {
			t.Errorf("%s: the SVG says %s", name, &words)
		}
	}
}
