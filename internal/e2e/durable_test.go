package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// sender is a made-up agent that never sends a window again once it was acknowledged.
type sender struct {
	*windowtest.Agent
	exporter *otlp.Exporter
	next     windowtest.Stored
	windows  uint64
	cpu      time.Duration
}

func newSender(t *testing.T, seed uint64, url string) *sender {
	exporter, err := otlp.New(otlp.Config{Endpoint: url, Compression: "none", Getenv: func(string) string { return "" }})
	must(t, err)
	s := &sender{Agent: windowtest.NewAgent(t, seed), exporter: exporter}
	s.Sandbox.ID = fmt.Sprint("box", seed)
	return s
}

func (s *sender) try(samples int) error {
	if s.next.Record == nil {
		s.next = s.Busy(samples, func(w *window.Window) { w.Start = w.Start.Add(-10 * 365 * 24 * time.Hour) })
	}
	err := s.exporter.SendRecords(context.Background(), [][]byte{s.next.Record})
	if err == nil {
		s.windows, s.cpu, s.next = s.windows+1, s.cpu+s.next.CPU(), windowtest.Stored{}
	}
	return err
}

func (s *sender) wantAllOnce(t *testing.T, got *report.Sandbox) {
	t.Helper()
	if d := got.Delivery; d.Windows != s.windows || d.Missing+uint64(d.Corrupt) > 0 || d.Branches != 1 || got.CPU.TotalSeconds != s.cpu.Seconds() {
		t.Errorf("%d windows and %v were acknowledged, and the report has %s and %v s", s.windows, s.cpu, asJSON(d), got.CPU.TotalSeconds)
	}
}

func TestFiftyKillsLoseNoAcknowledgedWindowAndCountNoneTwice(t *testing.T) {
	t.Parallel()
	// Roll-ups are under way too.
	c, random := startCollector(t, "--detail", "1s"), rand.New(rand.NewPCG(1, 2))
	var acknowledged atomic.Int64
	var ending atomic.Bool
	var all sync.WaitGroup
	defer all.Wait()
	defer ending.Store(true)
	senders := make([]*sender, 6)
	for i := range senders {
		senders[i] = newSender(t, uint64(i), c.url)
		all.Go(func() {
			for !ending.Load() {
				if senders[i].try(5) == nil {
					acknowledged.Add(1)
				} else {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	for range 50 {
		enough := acknowledged.Load() + 5 + random.Int64N(30)
		must(t, c.Until("windows are acknowledged", func() bool { return acknowledged.Load() >= enough }))
		c.Kill()
		c.start(t, "", "--detail", "1s")
	}
	ending.Store(true)
	all.Wait()
	for _, s := range senders {
		// The one that was under way at the end may or may not have been stored.
		must(t, c.Until("a last window", func() bool { return s.try(5) == nil }))
		var records, originals uint64
		must(t, c.Until("some are rolled up", func() bool {
			records, originals = storedIn(t, c.url, s.Sandbox.ID)
			return records < originals || s.try(5) != nil
		}))
		s.wantAllOnce(t, reportOf(t, c.s, "--sandbox", s.Sandbox.ID, c.url))
		if originals != s.windows || records == originals {
			t.Errorf("%d windows were acknowledged, and %d records stand for %d", s.windows, records, originals)
		}
	}
	t.Logf("%d windows were acknowledged", acknowledged.Load())
}

func fetch(t *testing.T, url string) []byte {
	t.Helper()
	response, err := rig.Client.Get(url)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return body
}

func TestAFullDiskGives503AndTheCollectorRecovers(t *testing.T) {
	t.Parallel()
	c := collecting{s: rig.New(t, rig.Native), url: "http://" + rig.FreeAddress(t)}
	c.s.Isolated, c.s.Network = true, fmt.Sprintf("/proc/%d/ns/net", os.Getpid())
	c.start(t, "mkdir data; mount -t tmpfs -o size=8m small data; head -c 7000000 /dev/zero >data/filler; exec 3<&0; (read _ <&3; rm data/filler; echo freed) &")
	s := newSender(t, 1, c.url)
	var err error
	for err == nil {
		err = s.try(50)
	}
	if failure, ok := errors.AsType[*transport.Error](err); !ok || !strings.Contains(failure.Cause, "503") || !strings.Contains(failure.Cause, "full") || failure.RetryAfter == 0 {
		t.Fatalf("after %d windows: %v", s.windows, err)
	}
	s.wantAllOnce(t, reportOf(t, c.s, c.url))
	fmt.Fprintln(c.Stdin)
	c.Await(t, "freed")
	must(t, errors.Join(s.try(50), s.try(50)))
	s.wantAllOnce(t, reportOf(t, c.s, c.url))
	c.Await(t, "storing windows works again")
}
