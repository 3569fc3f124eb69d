package report

import (
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

func span(kind window.Kind, name string, offset, wall time.Duration) window.Span {
	return window.Span{Mark: window.Mark{Kind: kind, Name: name}, Offset: offset, Wall: wall, Calls: 1}
}

// spanning marks one call for each span.
func spanning(spans ...window.Span) edit {
	return func(w *window.Window) {
		sums := activitySums{}
		for _, s := range spans {
			call := calls(s.Kind, s.Name, 1, s.Wall, 0)
			call.Histograms.Wall.Observe(int64(s.Wall), 1)
			sums.add(&call, s.Mark)
		}
		var all []window.Activity
		for _, a := range sums {
			all = append(all, *a)
		}
		marking(all...)(w)
		w.Marks.Spans = window.CoarsenSpans(spans, window.MaxSpans)
	}
}

// A second costs 6 in these tests, and the memory is too full for a smaller tier.
func TestAdviceSavesNoTimeOnStandby(t *testing.T) {
	timeline, spans := []window.Slice{working(90*sec, 0, 4*gib)}, []window.Span{span(window.KindTool, "sleep", 0, 90*sec)}
	for i := range 6 {
		timeline = append(timeline, working(sec, 1, 4*gib), working(5*sec, 0, 4*gib))
		spans = append(spans, span(window.KindWait, "model", time.Duration(91+6*i)*sec, 5*sec))
	}
	timeline = append(timeline, working(sec, 1, 4*gib), working(8*sec, 0, 4*gib))
	w, terms := record(t, "a", 0).window(timeline, eachSecond(), spanning(spans...)), dollarEach(t, price.ActiveTime, "standby-after = 15s")
	advice := costOf(t, terms, w).Advice
	expect(t, "with standby", savings(advice), "pause model 180, blocking sleep 90, blocking  48")
	if !strings.Contains(advice[1].Message, "1m 30s in 1 call (1m 15s of it on standby)") {
		t.Error(advice[1].Message)
	}
	w.Sandbox.Provider = "blaxel"
	expect(t, "where it was seen to stay awake", savings(costOf(t, terms, w).Advice), "blocking sleep 540, pause model 180, blocking  48")

	long := span(window.KindWait, "model", 0, 90*sec)
	w = record(t, "a", 0).window([]window.Slice{working(90*sec, 0, 4*gib), working(sec, 1, 4*gib), working(8*sec, 0, 4*gib)}, eachSecond(), spanning(long, long))
	expect(t, "two long waits at once", savings(costOf(t, terms, w).Advice), "pause model 90, blocking  48")
}

func TestAPauseSavesOnlyIdleTimeAndOnlyOnce(t *testing.T) {
	wait, fetch := span(window.KindWait, "model", 0, 4*sec), span(window.KindTool, "fetch", 4*sec, 10*sec)
	busyWait := working(3*sec, 1, 4*gib)
	busyWait.BusyWait = busyWait.Wall
	idle, partlyBusy := []window.Slice{working(14*sec, 0, 4*gib)}, []window.Slice{busyWait, working(11*sec, 0, 4*gib)}
	for name, c := range map[string]struct {
		timeline []window.Slice
		edits    []edit
		want     string
	}{
		"waits that overlap": {idle, []edit{spanning(wait, wait, wait, wait, fetch)}, "blocking fetch 60, pause model 24"},
		"work in a wait":     {partlyBusy, []edit{spanning(wait, fetch)}, "blocking fetch 60, pause model 6"},
		"the same, without spans": {
			partlyBusy, []edit{spanning(wait, fetch), func(w *window.Window) { w.Marks.Spans = nil }}, "blocking fetch 60, pause model 6",
		},
		"a tool that works through a wait": {
			[]window.Slice{working(4*sec, 1, 4*gib), working(10*sec, 0, 4*gib)}, []edit{spanning(wait, fetch)}, "blocking fetch 60",
		},
	} {
		w := record(t, "a", 0).window(c.timeline, append(c.edits, eachSecond())...)
		expect(t, name, savings(costOf(t, dollarEach(t, price.Provisioned, ""), w).Advice), c.want)
	}
}

func TestAWideShareStandsApartFromItsAmount(t *testing.T) {
	for saves, want := range map[float64]string{50: "Save 50% $50.00. Do.", 99.9: "Save     >99% $99.90. Do.", 5.5: "Save     5.5% $5.50. Do."} {
		expect(t, "the line", adviceSection([]Advice{{Saves: price.Dollars(saves), Message: "Do."}}, price.Dollars(100))[0], want)
	}
}
