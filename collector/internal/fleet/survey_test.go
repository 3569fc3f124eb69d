package fleet

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

func within(from, to time.Duration) Query {
	return Query{Filter: store.Filter{Range: store.Range{From: origin.Add(from), To: origin.Add(to)}}}
}

func TestOneRunInOrderNeedsNoFullPass(t *testing.T) {
	w, agent := newWorld(t), agentOf(t, 0, "box")
	for i := range 40 {
		if w.put(agent.Busy(3), agent.Idle(time.Minute)); i == 20 {
			w.restart()
		}
		w.follow()
	}
	if pending := w.survey(Query{}).Pending; pending != (Pending{Findings: 1}) {
		t.Errorf("pending: %+v", pending)
	}
	for _, name := range []string{"e2b", "vercel", "modal", "agentcore"} {
		terms := price.Terms{Card: card(t, name)}
		if got, want := *w.survey(Query{Terms: terms}).Totals.USD, w.report("box", terms).Cost.Total; !near(got.Dollars(), want.Dollars()) {
			t.Errorf("on %s it costs %d, want %d", name, got, want)
		}
	}
	w.settle()
	if got, want := w.spent["box"], w.report("box", price.Terms{}).Cost.Total; math.Abs(float64(got-want)) > 100 {
		t.Errorf("the metrics have %d, want %d", got, want)
	}
}

func TestNewPricesDoNotCountThePastAgain(t *testing.T) {
	text, err := price.Text("e2b")
	must(t, err)
	edited, err := price.Parse("e2b.card", bytes.Replace(text, []byte("0.000014"), []byte("0.00014"), 1))
	must(t, err)
	for name, change := range map[string]func(*Prices){
		"size": func(p *Prices) { p.Size.VCPUs *= 8 },
		"rate": func(p *Prices) { p.Own[0] = edited },
	} {
		w, agent := newWorld(t), agentOf(t, 0, "box")
		w.put(agent.Idle(time.Hour))
		w.settle()
		counted := w.spent["box"]
		change(w.prices)
		w.restart()
		w.put(agent.Idle(time.Second))
		if w.settle(); w.spent["box"] <= counted || w.spent["box"] > counted*11/10 {
			t.Errorf("a new %s took the metrics from %d to %d", name, counted, w.spent["box"])
		}
	}
}

func TestRangesAndChartsShowWhenThingsWereUsed(t *testing.T) {
	w, agent := newWorld(t), agentOf(t, 0, "box")
	var all []windowtest.Stored
	for range 9 * 60 {
		all = append(all, agent.Idle(time.Minute))
	}
	for range 30 {
		all = append(all, agent.Idle(10*time.Second, func(w *window.Window) {
			w.Idle, w.Programs = 0, map[string]window.Program{"cc1": {CPU: 15 * time.Second}}
		}))
	}
	const end = 9*time.Hour + 5*time.Minute
	w.put(all...)
	for _, step := range []func(){w.follow, w.settle} {
		step()
		for _, c := range []struct {
			query         Query
			step, seconds float64
		}{
			{Query{}, 600, end.Seconds()}, {within(end-15*time.Minute, end), 20, 900}, {within(7*time.Hour, 99*time.Hour), 600, 7500},
			// The store no longer has such short stretches of it.
			{within(61*time.Minute, 66*time.Minute), 5, 300},
		} {
			got := w.survey(c.query)
			if got.StepSeconds != c.step || !near(got.Totals.WallSeconds, c.seconds) {
				t.Errorf("%+v has steps of %v s, and %+v", c.query.Range, got.StepSeconds, got.Totals)
			}
		}
		recent := within(end-15*time.Minute, end)
		recent.Terms.Card = card(t, "vercel")
		series := w.survey(recent).Groups[0].Series
		if cores := series.CPUCores; len(cores) != 45 || slices.Max(cores[:30]) > 0.01 || math.Abs(slices.Min(cores[30:])-1.5) > 0.01 || series.USD[44] < 100*series.USD[0] {
			t.Errorf("the last 15 minutes are %+v", series)
		}
	}
}

func TestTimeThatOnlyTheHostSawStaysWhereItWas(t *testing.T) {
	w, agent := newWorld(t), agentOf(t, 0, "box")
	w.put(agent.Busy(2), agent.Busy(2)) // and then it is killed
	w.put(windowtest.Host(t, "box", window.SourceHost, origin, 100, 4*time.Second)...)
	w.settle()
	got := w.survey(within(650*time.Second, 1300*time.Second))
	tier := got.Tiers[0]
	if !near(got.Totals.WallSeconds, 650) || tier.Name != "gvisor" || !near(tier.Overhead.CPUSeconds, 50) || !near(tier.Overhead.CPUShare, 0.2) || !near(tier.Overhead.MemoryBytes, 20<<20) {
		t.Errorf("its second half has %+v and %+v", got.Totals, tier.Overhead)
	}
}

func TestManyValuesGiveABoundedAnswer(t *testing.T) {
	w := newWorld(t)
	const count = 120
	var all []windowtest.Stored
	for i := range count {
		agent := agentOf(t, uint64(i), fmt.Sprint("box-", i))
		agent.Sandbox.Tier = fmt.Sprint("tier", i)
		agent.Sandbox.Labels = map[string]string{`a "b".c`: fmt.Sprint(i % 60), fmt.Sprint("key", i): "x"}
		all = append(all, agent.Idle(time.Duration(1+i%60)*time.Second))
	}
	w.put(all...)
	w.follow()
	got := w.survey(Query{By: store.Grouping{Label: `a "b".c`}})
	var total price.USD
	var chart float64
	for _, g := range got.Groups {
		total, chart = total+*g.USD, chart+sum(g.Series.USD)
	}
	best, other := got.Groups[0], got.Groups[len(got.Groups)-1]
	if len(got.Groups) != mostGroups+1 || best.Name != "59" || best.Sandboxes != 2 || !other.Other || other.Sandboxes != count-2*mostGroups || total != *got.Totals.USD || !near(chart, total.Dollars()) {
		t.Errorf("of %d groups the first is %+v, and the last %+v", len(got.Groups), best, other)
	}
	if first := got.Labels[0]; len(got.Labels) != mostKeys || first.Sandboxes != count || len(first.Values) != mostValues || !first.More || len(got.Tiers) != mostTiers+1 {
		t.Errorf("%d tiers, and %d labels, first %+v", len(got.Tiers), len(got.Labels), first)
	}
	if len(got.Dearest) != mostRanked || got.Dearest[0].WallSeconds != 60 || got.Wasteful[0].WallSeconds != 60 {
		t.Errorf("the dearest are %+v", got.Dearest)
	}
}

func TestFullPassesKeepToTheirShareOfTheTime(t *testing.T) {
	w := newWorld(t)
	var all []windowtest.Stored
	for i := range uint64(30) {
		all = append(all, agentOf(t, i, fmt.Sprint("box-", i)).Busy(1, windowtest.Last))
	}
	w.put(all...)
	w.follow()
	// Each pass now takes a tenth of a second.
	w.keeper.now = func() time.Time {
		w.now = w.now.Add(100 * time.Millisecond)
		return w.now
	}
	for range 5 {
		_, err := w.keeper.Round(t.Context())
		must(t, err)
	}
	if left := w.survey(Query{}).Pending.Findings; left < 24 || left == 30 {
		t.Errorf("%d of 30 are left", left)
	}
}
