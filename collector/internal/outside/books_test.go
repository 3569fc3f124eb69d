package outside

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// shelf is a store that can be broken.
type shelf struct {
	store.Store
	broken  bool
	records [][]byte
}

func (s *shelf) Put(_ context.Context, entries []store.Entry) ([]bool, error) {
	if s.broken {
		return nil, errors.New("full")
	}
	for _, e := range entries {
		s.records = append(s.records, e.Record)
	}
	return nil, nil
}

func (s *shelf) Latest(context.Context, string, string) ([]byte, error) {
	if len(s.records) == 0 {
		return nil, nil
	}
	return s.records[len(s.records)-1], nil
}

func TestRestartsAndFullDisksCountEverySecondOnce(t *testing.T) {
	for seed := range uint64(20) {
		random, into, start := rand.New(rand.NewPCG(seed, 3)), &shelf{}, time.Unix(1_800_000_000, 0)
		books := NewBooks(into, time.Now, func(*window.Window) {})
		r := host.Reading{Sandbox: window.Sandbox{ID: "box"}, Source: window.SourceHost, Life: "one", Since: start, At: start}
		var sentry time.Duration
		for step := range int64(60) {
			r.At, r.Guest.CPU, sentry = r.At.Add(5*time.Second), r.Guest.CPU+time.Duration(random.IntN(2))*time.Second, sentry+time.Second
			r.Overhead, r.Counts = map[string]host.Usage{"Sentry": {CPU: sentry, Memory: 1000, MemorySource: "test"}}, map[string]int64{"events": step}
			r.Ended = step == 59
			into.broken = random.IntN(4) == 0 && !r.Ended
			if random.IntN(10) == 0 {
				books = NewBooks(into, time.Now, func(*window.Window) {})
			}
			if err := books.Record(t.Context(), []host.Reading{r}, false); err != nil && !into.broken {
				t.Fatal(err)
			}
		}
		var windows []*window.Window
		for _, record := range into.records {
			w, _ := window.Decode(record)
			windows = append(windows, w)
		}
		s := report.Build(windows, 0).Sandboxes[0]
		if h := s.Host; h.GuestCPUSeconds != r.Guest.CPU.Seconds() || s.Overhead.CPUSeconds != 60 || s.Overhead.MemoryBytes != 1000 ||
			h.WallSeconds != 300 || h.Counts["events"] != 59 || h.Running || len(books.accounts) > 0 || len(windows) > 40 {
			t.Errorf("seed %d: %d windows give %+v and %+v", seed, len(windows), h, s.Overhead)
		}
	}
}

func TestACounterThatStartsAgainWithTheCollectorGoesOn(t *testing.T) {
	into, r := &shelf{}, host.Reading{Sandbox: window.Sandbox{ID: "box"}}
	var total int64
	for _, counts := range [][]int64{{5, 100}, {0, 7}} {
		books := NewBooks(into, time.Now, func(w *window.Window) { total += w.Host.Counts["calls"] })
		for _, count := range counts {
			r.Counts = map[string]int64{"calls": count}
			if err := books.Record(t.Context(), []host.Reading{r}, true); err != nil {
				t.Fatal(err)
			}
		}
	}
	if total != 107 {
		t.Errorf("100 and 7 calls count as %d", total)
	}
}
