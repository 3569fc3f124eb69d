package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// withoutWindows fails whoever reads them.
type withoutWindows struct {
	store.Store
	t *testing.T
}

func (s withoutWindows) Windows(context.Context, string, store.Range) ([]window.Stored, error) {
	s.t.Error("windows were read")
	return nil, nil
}

var question = job.Question{Node: job.Node{MemoryBytes: 1 << 30, Cores: 8, Risk: 0.05}, TaskLabel: "task"}

func (w *world) job(within store.Range) *job.Answer {
	a, err := Job(w.t.Context(), withoutWindows{w.store, w.t}, store.Filter{Range: within}, question)
	must(w.t, err)
	return a
}

// wantFoldersAnswer allows only for the order in which fractions are added.
func (w *world) wantFoldersAnswer(when string, all []windowtest.Stored) {
	w.t.Helper()
	var windows []*window.Window
	for _, s := range all {
		windows = append(windows, s.Window)
	}
	text := func(a *job.Answer) string {
		text, err := json.Marshal(a)
		must(w.t, err)
		return regexp.MustCompile(`\d+\.\d+`).ReplaceAllStringFunc(string(text), func(number string) string {
			value, _ := strconv.ParseFloat(number, 64)
			return strconv.FormatFloat(math.Round(value*1e4)/1e4, 'f', -1, 64)
		})
	}
	for _, within := range []store.Range{{}, {From: origin.Add(200 * time.Second), To: origin.Add(500 * time.Second)}} {
		q := question
		q.From, q.To = within.From, within.To
		want := job.OfStreams(window.Resolve(windows), q)
		if got := text(w.job(within)); got != text(want) || want.Density.Resident.Sandboxes == nil {
			w.t.Errorf("%s, in %v:\ngot  %s\nwant %s", when, within, got, text(want))
		}
	}
}

func TestAJobIsAnsweredAsFromAFolderWithoutAFullPass(t *testing.T) {
	w := newWorld(t)
	var all []windowtest.Stored
	for i := range 18 {
		agent := agentOf(t, uint64(20*i), fmt.Sprint("box-", i))
		agent.Sandbox.Labels = map[string]string{"task": fmt.Sprint(i % 2)}
		// The first has more changes than a track holds.
		for range map[bool]int{true: 300, false: 8 + i%3}[i == 0] {
			all = append(all, agent.Busy(1), agent.Idle(15*time.Second))
		}
		if i%7 != 3 {
			all = append(all, agent.Busy(1, windowtest.Last))
		}
	}
	slices.SortStableFunc(all, func(a, b windowtest.Stored) int { return int(a.End() - b.End()) })
	w.put(all...)
	if a := w.job(store.Range{}); a.Pending != 18 || a.Sandboxes != 0 {
		t.Errorf("before any is followed: %+v", a)
	}
	w.follow()
	w.wantFoldersAnswer("as they came", all)
	if a := w.job(store.Range{}); len(a.Tasks.Outliers) == 0 || a.Tasks.Outliers[0].Sandbox != "box-0" || a.Silent != 3 {
		t.Errorf("got %+v", a)
	}
}

func TestASandboxThatTheCollectorIsBehindWithIsNotSilent(t *testing.T) {
	w, agent := newWorld(t), agentOf(t, 0, "box")
	w.put(agent.Busy(1))
	w.follow()
	for range 20 {
		w.put(agent.Idle(time.Minute))
	}
	if a := w.job(store.Range{}); a.Pending != 1 || a.Running != 1 || a.Silent != 0 {
		t.Errorf("got %+v", a)
	}
}

func TestAJobOfUntidySandboxesIsAnsweredAsFromAFolder(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(1, 9))
	var all []windowtest.Stored
	for i := range 12 {
		all = append(all, windowtest.Life(t, random, fmt.Sprintf("box-%02d", i))...)
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for batch := range slices.Chunk(all, 200) {
		w.put(batch...)
		w.follow()
	}
	if a := w.job(store.Range{}); a.Pending < 6 {
		t.Errorf("only %d are pending, though their windows came out of order", a.Pending)
	}
	w.settle()
	w.wantFoldersAnswer("after a full pass", all)

	for i := range 12 {
		id := fmt.Sprintf("box-%02d", i)
		a, err := Job(t.Context(), w.store, store.Filter{Prefix: id}, question)
		must(t, err)
		if s := w.report(id, price.Terms{}); a.Sandboxes != 1 || !near(a.Percentiles[0].Max.Value, s.CPU.TotalSeconds) || int64(a.Percentiles[1].Max.Value) != s.Memory.SandboxPeakBytes {
			t.Errorf("%s has %+v, and its report %v s and %d bytes", id, a.Percentiles, s.CPU.TotalSeconds, s.Memory.SandboxPeakBytes)
		}
	}
}
