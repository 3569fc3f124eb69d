package collector

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/exporters/pyroscope"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// TestStoresGiveEqualAnswers runs each case on the embedded store, on two shards with two collectors, and on a current engine.
func TestStoresGiveEqualAnswers(t *testing.T) {
	shards, current := rig.StartClickHouse(t, 2), rig.StartChdb(t)
	for name, run := range map[string]func(*testing.T, sites){
		"a job":         aJob,
		"rollouts":      rollouts,
		"odd lives":     oddLives,
		"retries":       retries,
		"clones":        clones,
		"blocks":        ringBlocks,
		"users' text":   usersText,
		"retention":     retention,
		"other senders": otherSenders,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, sites{
				siteOf(t, "SQLite", 1, Config{}), siteOf(t, "two shards", 2, inDatabase(t, shards.URLs()...)), siteOf(t, "current", 1, inDatabase(t, current.URL)),
			})
		})
	}
	t.Run("a move", func(t *testing.T) { aMove(t, inDatabase(t, shards.URLs()...)) })
}

// aMove takes a store in which windows have expired, been rolled up, and arrived on several days.
func aMove(t *testing.T, config Config) {
	config.Data = t.TempDir()
	from, random := siteOf(t, "SQLite", 1, Config{Data: config.Data}), rand.New(rand.NewPCG(3, 4))
	long := agentOf(t, 999, "long")
	for i := range 4 {
		from.put(0, "", append(windowtest.Life(t, random, fmt.Sprint("box", i)), long.Busy(3))...)
		from.pass(50 * time.Hour)
		from.maintain()
	}
	paths := []string{"/api/v1/report", "/api/v1/flamegraph?format=folded", "/api/v1/sandboxes", "/api/v1/job"}
	var want []string
	for _, path := range paths {
		want = append(want, from.get(path))
	}
	totals := from.survey("").Totals
	config.Now = from.config.Now
	if _, err := Move(t.Context(), config, nil); err == nil || !strings.Contains(err.Error(), "another collector") {
		t.Errorf("a store in use gives %v", err)
	}
	from.end()
	// A move cannot know how long the fleet keeps its windows, so it deletes none.
	config.Now = func() time.Time { return today.AddDate(0, 2, 0) }
	for range 2 {
		if moved, err := Move(t.Context(), config, func(Moved) {}); err != nil || moved.Sandboxes != 4 || moved.Damaged > 0 {
			t.Fatalf("moved %+v: %v", moved, err)
		}
	}
	to := siteOf(t, "two shards", 1, config)
	for i, path := range paths {
		if got := to.get(path); got != want[i] {
			t.Errorf("%s:\ngot  %.900s\nwant %.900s", path, got, want[i])
		}
	}
	if got := to.survey(""); got.Pending != (fleet.Pending{}) || got.Totals.USD.String() != totals.USD.String() {
		t.Errorf("the fleet has %+v and %+v, want %+v", got.Pending, got.Totals, totals)
	}
}

// aJob has only sandboxes whose stacks ClickHouse adds up.
func aJob(t *testing.T, all sites) {
	var sent [][]windowtest.Stored
	var windows []*window.Window
	checkpoint := func(w *window.Window) {
		stacks := window.NewStackBuilder()
		stacks.Add([]window.Frame{{Function: window.CheckpointProgram}, {Function: window.FrameNoStacks}}, 0, 1e9)
		w.Stacks, w.Programs = stacks.Profile(), map[string]window.Program{window.CheckpointProgram: {CPU: time.Second}}
	}
	for i := range 6 {
		id := fmt.Sprint("box", i)
		agent := agentOf(t, uint64(i), id, "job", fmt.Sprint(i%2), "task", fmt.Sprint(i/3))
		var own []windowtest.Stored
		for k := range 12 * i {
			own = append(own, agent.Busy(12, marked(fmt.Sprint("tool", (i+k)%(1+i/2)))))
		}
		if i > 0 {
			own = append(own, agent.Busy(1, checkpoint), agent.Idle(time.Minute, windowtest.Last))
		}
		if i%3 == 0 {
			own = append(own, windowtest.Host(t, id, window.SourceHost, windowtest.Origin, 20, time.Second)...)
		}
		for _, one := range own {
			w, err := window.Decode(one.Record)
			must(t, err)
			windows = append(windows, w)
		}
		sent = append(sent, own)
	}
	all.each(func(s *site) {
		for i, own := range sent {
			s.put(i, "", own...)
		}
		s.flush()
		if got, want := s.get("/api/v1/flamegraph?format=folded"), foldedOf(t, windows, flamegraph.Selection{}); got != want {
			t.Errorf("%s: the graph is not that of the windows", s.name)
		}
		if summer, can := s.store.(store.Summer); can {
			if sum, err := summer.SumStacks(t.Context(), store.StackQuery{}); err != nil || len(sum.Sandboxes) != len(sent) {
				t.Errorf("%s adds up %+v: %v", s.name, sum, err)
			}
		}
	})
	within := "&from=" + at(31*time.Second) + "&to=" + at(197500*time.Millisecond)
	check := func() {
		t.Helper()
		for _, query := range []string{"", "&type=wall", "&label=job=1", "&tool=tool1", "&tool=tool1&type=wall", "&tool=none", "&label=job=9", "&type=cost", "&lines=true", "&sandbox=box3", "&clock=received&last=3ms"} {
			all.agree(0, "flamegraph?format=folded"+query)
		}
		// Each window at an edge rounds each stack to a nanosecond.
		all.agree(40, "flamegraph?format=folded"+within, "flamegraph?format=folded&type=wall"+within, "flamegraph?format=folded&tool=tool0&from=-9m")
		all.agree(0, "flamegraph?format=svg", "diff?format=folded&label=job=0&base-label=job=1", "report", "report?sandbox=box4"+within, "costs", "sandboxes?limit=4", "sandboxes?after=box3&label=job=1")
	}
	check()
	// One run in order needs no full pass.
	all[0].settle()
	all.agree(0, "job?sandbox=box5")
	for _, s := range all[1:] {
		if got, want := s.survey("sandbox=box5"+within), all[0].survey("sandbox=box5"+within); got.Pending.Findings != 1 || got.Totals.WallSeconds != 166.5 || !alike(got.Totals.USD.String(), want.Totals.USD.String(), 0) {
			t.Errorf("%s: before any pass the fleet has %+v, want %+v", s.name, got.Totals, want.Totals)
		}
	}
	all.each((*site).settle)
	all.agree(0, "fleet", "fleet?by=label:task&label=job=1", "fleet?by=provider"+within, "fleet?label=job=9", "job", "job?label=job=1"+within)

	all.each(func(s *site) {
		s.pass(2 * time.Hour)
		if s.maintain(); s.rolledUp() != 190 {
			t.Errorf("%s has rolled up %d windows", s.name, s.rolledUp())
		}
	})
	check()
}

func oddLives(t *testing.T, all sites) {
	random := rand.New(rand.NewPCG(1, 2))
	var windows []windowtest.Stored
	for i := range 10 {
		windows = append(windows, windowtest.Life(t, random, fmt.Sprint("box", i))...)
	}
	random.Shuffle(len(windows), func(i, j int) { windows[i], windows[j] = windows[j], windows[i] })
	all.each(func(s *site) {
		for i := 0; i < len(windows); i += 100 {
			s.put(i/100, "", windows[i:min(i+130, len(windows))]...)
			s.flush()
		}
		s.settle()
	})
	all.agree(0, "report", "flamegraph?format=folded", "flamegraph?format=folded&type=wall", "fleet", "fleet?from="+at(9*time.Minute), "job?oom-risk=0.05&node-memory=1GiB")
	all.agree(40, "flamegraph?format=folded&from="+at(401*time.Second)+"&to="+at(777*time.Second))
	all.each(func(s *site) {
		s.pass(2 * time.Hour)
		s.maintain()
	})
	all.agree(0, "report", "flamegraph?format=folded")
}

// retries come by way of each collector: at once, on the next day, and after a roll-up.
func retries(t *testing.T, all sites) {
	var windows []windowtest.Stored
	var want time.Duration
	for i := range 2 {
		agent := agentOf(t, uint64(i), fmt.Sprint("box", i))
		for range 40 {
			windows = append(windows, agent.Busy(5))
			want += windows[len(windows)-1].CPU()
		}
	}
	all.each(func(s *site) {
		check := func(when string) {
			t.Helper()
			s.flush()
			if graph, report := s.graphTotal(), s.report("sandbox=box0")[0]; graph != want || report.Delivery.Missing > 0 || report.Delivery.Branches != 1 {
				t.Errorf("%s, %s: the graph has %v of %v, and the report %+v", s.name, when, graph, want, report.Delivery)
			}
			if len(s.all) == 1 {
				_, err := s.keeper.Round(t.Context())
				must(t, err)
			}
			if totals := s.survey("").Totals; math.Abs(totals.WallSeconds-800) > 1e-6 {
				t.Errorf("%s, %s: the fleet has %v s of 800", s.name, when, totals.WallSeconds)
			}
		}
		// The second collector takes what follows for the next of its own stream, and so stores it again without asking.
		s.put(1, "", windows[0], windows[40])
		s.flush()
		s.put(0, "", windows...)
		check("at first")
		s.put(0, "", windows...)
		s.put(1, "", append(windows[1:20:20], windows[41:60]...)...)
		check("after a retry")
		s.settle()
		s.pass(2 * time.Hour)
		if s.maintain(); s.rolledUp() < 64 {
			t.Errorf("%s has rolled up %d windows", s.name, s.rolledUp())
		}
		check("after a roll-up")
		s.pass(24 * time.Hour)
		s.put(1, "", append(windows[20:40:40], windows[60:]...)...)
		s.put(0, "", windows...)
		check("on the next day")
		s.settle()
		s.pass(2 * time.Hour)
		s.maintain()
		check("after another roll-up")
	})
	all.agree(0, "report", "flamegraph?format=folded", "job")
}

func clones(t *testing.T, all sites) {
	agent := agentOf(t, 1, "template")
	first, shared := agent.Busy(9), agent.Busy(9)
	own := []windowtest.Stored{agent.Clone(2).Busy(9), agent.Clone(3).Busy(9), agent.Clone(4).Busy(9)}
	want := windowtest.SumOf(first.Window, shared.Window, own[0].Window, own[1].Window, own[2].Window).CPU
	all.each(func(s *site) {
		s.put(0, "template", first)
		s.put(0, "clone0", shared, own[0])
		s.flush()
		s.put(1, "clone1", shared, own[1])
		s.put(1, "alias", first)
		s.flush()
		// The first collector expects this window of the template's, so only a full pass finds that a clone had it.
		s.put(0, "clone2", own[2])
		if len(s.all) > 1 {
			s.put(0, "template", shared)
		}
		if s.settle(); s.graphTotal() != want {
			t.Errorf("%s has %v, want %v", s.name, s.graphTotal(), want)
		}
	})
	all.agree(0, "report", "flamegraph?format=folded", "job")
}

func ringBlocks(t *testing.T, all sites) {
	var parts, blocks []windowtest.Stored
	for i := range 3 {
		agent := agentOf(t, uint64(i), fmt.Sprint("box", i))
		first, second := agent.Busy(5), agent.Busy(5)
		block, err := window.Merge(first.Window, second.Window)
		must(t, err)
		record, err := window.Encode(block)
		must(t, err)
		parts, blocks = append(parts, []windowtest.Stored{first, second}[:i]...), append(blocks, windowtest.Stored{Window: block, Record: record})
	}
	all.each(func(s *site) {
		s.put(0, "", parts...)
		s.flush()
		s.put(1, "", blocks...)
		s.settle()
		if got, want := s.graphTotal(), windowtest.SumOf(blocks[0].Window, blocks[1].Window, blocks[2].Window).CPU; got != want {
			t.Errorf("%s has %v, want %v", s.name, got, want)
		}
	})
	all.agree(0, "report", "flamegraph?format=folded", "fleet", "sandboxes", "job")
}

func usersText(t *testing.T, all sites) {
	texts := []string{`'; DROP TABLE windows; --`, `a\`, `a\'`, "%_", "?", "{x:String}", "计算💡", `") OR 1 /*`, "$$", "`"}
	all.each(func(s *site) {
		for i, text := range texts {
			s.put(i, "", agentOf(t, uint64(i), text, text, text, "all", "").Busy(3, marked(text)))
		}
		s.settle()
		for _, text := range texts {
			if got := s.report("label=" + url.QueryEscape(text+"="+text)); len(got) != 1 || got[0].ID != text {
				t.Errorf("%s: the label %q selects %d", s.name, text, len(got))
			}
		}
	})
	for _, text := range append(texts, "\x00\n\t", "\xfe", "\xff") {
		text = url.QueryEscape(text)
		all.agree(0, "sandboxes?sandbox="+text, "sandboxes?after="+text, "fleet?by=label:"+text, "job?task-label="+text, "flamegraph?format=folded&label=all=&tool="+text, "sandboxes?label=all="+text)
	}
}

func retention(t *testing.T, all sites) {
	gone, kept := agentOf(t, 1, "gone"), agentOf(t, 2, "kept")
	old, recent := []windowtest.Stored{gone.Busy(3), kept.Busy(3)}, []windowtest.Stored{kept.Busy(3), agentOf(t, 3, "new").Busy(3)}
	all.each(func(s *site) {
		s.put(0, "", old...)
		s.settle()
		s.pass(3 * 24 * time.Hour)
		s.put(0, "", recent...)
		s.settle()
		s.pass(5 * 24 * time.Hour)
		s.maintain()
		s.settle()
		if got := s.report(""); len(got) != 2 || got[0].Delivery.Missing+got[1].Delivery.Missing > 0 || s.graphTotal() != recent[0].CPU()+recent[1].CPU() {
			t.Errorf("%s has %d sandboxes left, with %v", s.name, len(got), s.graphTotal())
		}
	})
	// A life of which only a part has expired stays whole in ClickHouse until its next pass.
	all.agree(0, "report", "sandboxes", "flamegraph?format=folded", "fleet", "job?sandbox=gone", "job?sandbox=new")
}

func otherSenders(t *testing.T, all sites) {
	foreign, own := agentOf(t, 1, "foreign").Busy(20), agentOf(t, 2, "own").Busy(20)
	all.each(func(s *site) {
		for _, c := range s.all {
			exporter, err := pyroscope.New(pyroscope.Config{URL: c.url})
			must(t, err)
			must(t, exporter.Send(t.Context(), foreign.Record, nil))
			exporter.HangUp()
			c.send(own)
		}
		if s.settle(); s.graphTotal() != foreign.CPU()+own.CPU() {
			t.Errorf("%s has %v", s.name, s.graphTotal())
		}
	})
	all.agree(0, "report", "flamegraph?format=folded", "fleet", "job")
}
