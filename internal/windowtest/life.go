package windowtest

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Origin is where the agent of seed 0 starts, on a whole hour. Each further seed is a second later.
const Origin = window.Instant(1.8e18)

// Life makes up a sandbox: overlapping runs that pause, fork and lose windows, and perhaps a host and a provider that watch it.
func Life(t testing.TB, random *rand.Rand, id string) (all []Stored) {
	for range random.IntN(4) {
		agents := []*Agent{NewAgent(t, random.Uint64N(900))}
		agents[0].Sandbox.ID = id
		for left := 5 + random.IntN(60); left > 0; left-- {
			agent := agents[random.IntN(len(agents))]
			switch random.IntN(40) {
			case 0:
				agent.Pause(time.Duration(random.IntN(300)) * time.Second)
			case 1:
				agents = append(agents, agent.Clone(random.Uint64()))
			case 2:
				agent.Busy(1)
			}
			edits := []func(*window.Window){func(w *window.Window) {
				w.Transfers.Network = &window.Flow{Out: random.Int64N(1e7)}
				w.Histograms.IdleGaps.Observe(int64(w.Idle), min(int64(w.Idle), 1))
			}}
			if left == 1 && random.IntN(2) == 0 {
				edits = append(edits, Last)
			}
			if random.IntN(3) == 0 {
				all = append(all, agent.Idle(time.Duration(1+random.IntN(90))*time.Second, edits...))
			} else {
				all = append(all, agent.Busy(2, edits...))
			}
		}
	}
	for _, source := range []string{"e2b", window.SourceHost} {
		if len(all) == 0 || random.IntN(3) == 0 {
			all = append(all, Host(t, id, source, Origin.Add(time.Duration(random.IntN(600))*time.Second), 1+random.IntN(70), time.Duration(random.Int64N(9e9)))...)
		}
	}
	return all
}

// Host returns what a host or a provider measures of a sandbox, in windows of 13 seconds.
func Host(t testing.TB, id, source string, start window.Instant, count int, busy time.Duration) (all []Stored) {
	const wall = 13 * time.Second
	link := window.Link{Stream: "host-" + source + id}
	gauge := func(bytes int64) *window.Gauge {
		return &window.Gauge{Source: "test", Peak: bytes, Last: bytes, ByteSeconds: bytes * 13}
	}
	for i := range count {
		link.Totals.Wall += wall
		w := &window.Window{Sandbox: window.Sandbox{ID: id, Tier: "gvisor"}, Link: link, Start: start, Wall: wall, Host: &window.Host{
			Source: source, Guest: window.Part{CPU: busy, Memory: gauge(int64(30+i%9) << 20)},
			Overhead: map[string]window.Part{"Sentry": {CPU: busy / 4, Memory: gauge(20 << 20)}},
		}}
		record, err := window.Encode(w)
		if err != nil {
			t.Fatal(err)
		}
		all, start = append(all, Stored{Window: w, Record: record}), w.End()
		link.Seq, link.Parent = link.Seq+1, w.ID
	}
	return all
}
