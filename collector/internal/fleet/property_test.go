package fleet

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
)

// crashing loses the work that it is given.
type crashing struct{ store.Digests }

func (crashing) Save(context.Context, []store.Work) error { return errors.New("killed") }

func (w *world) wantReportsBills(when string) {
	w.t.Helper()
	listed, err := w.store.Sandboxes(w.t.Context(), store.Filter{})
	must(w.t, err)
	for _, card := range price.Builtins() {
		terms, total := price.Terms{Card: card}, 0.0
		for _, one := range listed {
			got, want := w.survey(Query{Filter: store.Filter{Prefix: one.ID}, Terms: terms}), w.report(one.ID, terms)
			where := fmt.Sprintf("%s, %s on %s", when, one.ID, card.Name)
			if want.Cost == nil || got.Totals.USD == nil {
				w.t.Fatalf("%s: %q, and %+v", where, want.CostUnknown, got.Unpriced)
			}
			bill, chart := price.Bill{Lines: got.Lines}, sum(got.Groups[0].Series.USD)
			if total += want.Cost.Total.Dollars(); !near(got.Totals.USD.Dollars(), want.Cost.Total.Dollars()) || !near(chart, want.Cost.Total.Dollars()) {
				w.t.Errorf("%s: the total is %v and the chart has %v, want %v", where, got.Totals.USD.Dollars(), chart, want.Cost.Total.Dollars())
			}
			for _, line := range slices.Concat(got.Lines, want.Cost.Lines) {
				if !near(bill.Line(line.Name).Dollars(), want.Cost.Line(line.Name).Dollars()) {
					w.t.Errorf("%s: the lines are %v, want %v", where, got.Lines, want.Cost.Lines)
				}
			}
			if got.Gaps.Missing != want.Delivery.Missing || !near(got.Totals.IdleSeconds, want.IdleSeconds) {
				w.t.Errorf("%s: %+v and %+v, want %+v and %v s idle", where, got.Gaps, got.Totals, want.Delivery, want.IdleSeconds)
			}
		}
		if all := w.survey(Query{Terms: terms}).Totals; all.Sandboxes != len(listed) || len(listed) > 0 && !near(all.USD.Dollars()/10, total/10) {
			w.t.Errorf("%s, on %s: the fleet has %+v, want %d sandboxes for %v", when, card.Name, all, len(listed), total)
		}
	}
}

func TestASandboxsSumIsItsReportsBill(t *testing.T) {
	for seed := range uint64(6) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 7))
		var all []windowtest.Stored
		for i := range 3 {
			all = append(all, windowtest.Life(t, random, fmt.Sprintf("seed-%d-box-%d", seed, i))...)
		}
		slices.SortStableFunc(all, func(a, b windowtest.Stored) int { return int(a.End() - b.End()) })
		for range len(all) / 10 {
			i, j := random.IntN(len(all)), random.IntN(len(all))
			all[i], all[j] = all[j], all[i]
			all = slices.Insert(all, random.IntN(len(all)), all[i])
		}
		began := w.now
		for batch := range slices.Chunk(all, 25) {
			w.put(batch...)
			w.now = w.now.Add(time.Duration(random.IntN(40)) * time.Minute)
			switch random.IntN(6) {
			case 0:
				must(t, w.store.Maintain(t.Context(), w.now))
			case 1:
				w.keep(crashing{w.store})
				if _, err := w.keeper.Round(t.Context()); err == nil {
					w.follow() // only repeats had come
				}
				w.restart()
			case 2:
				w.follow()
			default:
				_, err := w.keeper.Round(t.Context())
				must(t, err)
			}
		}
		w.settle()
		w.wantReportsBills("when all has come")
		for id, spent := range w.spent {
			if bill := w.report(id, price.Terms{}).Cost.Total; spent+5 < bill {
				t.Errorf("%s: the metrics have %d of %d", id, spent, bill)
			}
		}
		// What came in the first half expires, and the rest is rolled up.
		w.now = began.Add(24*time.Hour + w.now.Sub(began)/2)
		must(t, w.store.Maintain(t.Context(), w.now))
		if status, _ := w.store.Status(t.Context()); status.Expired == 0 {
			t.Errorf("seed %d: nothing has expired", seed)
		}
		w.settle()
		w.wantReportsBills("after expiry")
	}
}

// A figure that is added to price.Usage needs a key.
func TestAUsageSurvivesItsStretch(t *testing.T) {
	var usage, back price.Usage
	var fill func(reflect.Value)
	next := 99.0
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field)
			}
		case reflect.Float64:
			next--
			v.SetFloat(next)
		case reflect.Slice:
			next--
			v.Set(reflect.ValueOf(price.Histogram{{Count: next, Sum: 1}}))
		default:
		}
	}
	fill(reflect.ValueOf(&usage).Elem())
	var f figures
	f.addUsage(&usage, 1)
	restore(&back, f.appendTo(nil), "")
	for _, histogram := range histograms(&back) {
		(*histogram)[0].High = 0
	}
	if !reflect.DeepEqual(usage, back) {
		t.Errorf("got  %+v\nwant %+v", back, usage)
	}
}
