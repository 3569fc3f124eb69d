package collector

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector/internal/fleet"
	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// site is a store with its collectors, whose passes and roll-ups happen only when the test says so. The first answers the queries.
type site struct {
	served
	name string
	all  []served
}

func siteOf(t *testing.T, name string, collectors int, config Config) *site {
	t.Helper()
	s := &site{name: name}
	config.Cards, config.Size = []*price.Card{ourCard(t)}, price.Size{VCPUs: 2, MemoryBytes: 1 << 30}
	for range collectors {
		one := serve(t, config)
		one.stop()
		one.loops.Wait()
		s.all = append(s.all, one)
	}
	s.served = s.all[0]
	return s
}

func inDatabase(t *testing.T, urls ...string) Config {
	name := regexp.MustCompile(`\W`).ReplaceAllString(t.Name(), "_")
	return Config{ClickHouse: append([]string{urls[0] + "/" + name}, urls[1:]...)}
}

// put stores windows by way of one of the collectors, under a name if that is not empty.
func (s *site) put(via int, sandbox string, all ...windowtest.Stored) {
	s.t.Helper()
	s.pass(time.Millisecond)
	c := s.all[via%len(s.all)]
	var entries []store.Entry
	for _, one := range all {
		head, prepared, err := c.store.Examine(one.Record)
		must(s.t, err)
		arrival := window.Arrival{Sandbox: sandbox, Received: window.Instant(c.now.Load())}
		if sandbox == "" {
			arrival.Sandbox = head.Sandbox.ID
		}
		entries = append(entries, store.Entry{Stored: window.Stored{Record: one.Record, Arrival: arrival}, Head: head, Prepared: prepared})
	}
	_, err := c.store.Put(s.t.Context(), entries)
	must(s.t, err)
}

func (s *site) pass(length time.Duration) {
	for _, c := range s.all {
		c.now.Add(int64(length))
	}
}

// flush leaves nothing in a buffer.
func (s *site) flush() {
	s.t.Helper()
	for _, c := range s.all {
		for status := (store.Status{Buffered: 1}); status.Buffered > 0; {
			_, err := c.store.CatchUp(s.t.Context())
			must(s.t, err)
			status, err = c.store.Status(s.t.Context())
			must(s.t, err)
		}
	}
}

func (s *site) survey(query string) (o fleet.Overview) {
	s.t.Helper()
	must(s.t, json.Unmarshal([]byte(s.get("/api/v1/fleet?"+query)), &o))
	return o
}

// settle makes all the full passes.
func (s *site) settle() {
	s.t.Helper()
	s.flush()
	for range 1000 {
		for _, c := range s.all {
			_, err := c.keeper.Round(s.t.Context())
			must(s.t, err)
			must(s.t, c.keeper.Settle(s.t.Context()))
		}
		unpassed := false
		for _, c := range s.all {
			shared, is := c.store.(interface{ Unpassed() bool })
			unpassed = unpassed || is && shared.Unpassed()
		}
		if !unpassed && s.survey("").Pending == (fleet.Pending{}) {
			return
		}
	}
	s.t.Fatalf("%s is still pending: %+v", s.name, s.survey("").Pending)
}

// maintain has two rounds, since a collector may take over another's sandboxes in the first.
func (s *site) maintain() {
	s.t.Helper()
	for range 2 {
		for _, c := range s.all {
			must(s.t, c.store.Maintain(s.t.Context(), c.config.Now()))
		}
		s.settle()
	}
}

func (s *site) rolledUp() (count int64) {
	for _, c := range s.all {
		status, err := c.store.Status(s.t.Context())
		must(s.t, err)
		count += status.RolledUp
	}
	return count
}

// sites are the embedded store, and then those that must answer as it does.
type sites []*site

func (all sites) each(do func(*site)) {
	for _, s := range all {
		do(s)
	}
}

var (
	number = regexp.MustCompile(`\d+(\.\d+)?(e[-+]?\d+)?`)
	// A version is opaque.
	version = regexp.MustCompile(`"version":"[^"]*"`)
)

// agree allows each number a slack of its own, and what adding in another order does to floating point.
func (all sites) agree(slack float64, paths ...string) {
	t := all[0].t
	t.Helper()
	ask := func(s *site, path string) []string {
		status, answer := s.do(http.MethodGet, "/api/v1/"+path, nil)
		if status == http.StatusServiceUnavailable {
			t.Fatalf("%s, %s: %s", s.name, path, answer)
		}
		answer = fmt.Sprintln(status) + version.ReplaceAllString(answer, "")
		return strings.SplitAfter(strings.ReplaceAll(answer, "},", "},\n"), "\n")
	}
	for _, path := range paths {
		want := ask(all[0], path)
		for _, s := range all[1:] {
			got := ask(s, path)
			for i := range max(len(got), len(want)) {
				if a, b := append(got, "")[min(i, len(got))], append(want, "")[min(i, len(want))]; !alike(a, b, slack) {
					t.Errorf("%s, %s, at part %d of %d:\ngot  %.700s\nwant %.700s", s.name, path, i, len(want), a, b)
					break
				}
			}
		}
	}
}

func alike(a, b string, slack float64) bool {
	if a == b {
		return true
	} else if number.ReplaceAllString(a, "0") != number.ReplaceAllString(b, "0") {
		return false
	}
	others := number.FindAllString(b, -1)
	for i, text := range number.FindAllString(a, -1) {
		x, _ := strconv.ParseFloat(text, 64)
		y, _ := strconv.ParseFloat(others[i], 64)
		if strings.ContainsAny(text+others[i], ".e") && math.Abs(x-y) <= 1e-8+1e-9*y {
			continue
		} else if math.Abs(x-y) > slack {
			return false
		}
	}
	return true
}

func (s served) graphTotal() time.Duration {
	s.t.Helper()
	return time.Duration(sumOfLines(s.get("/api/v1/flamegraph?format=folded"), ""))
}

// marked is an edit that puts some stacks under a tool, and uses all the CPU in the first part of the window.
func marked(tool string) func(*window.Window) {
	return func(w *window.Window) {
		mark := window.Mark{Kind: window.KindTool, Name: tool}
		w.Marks.Activities = []window.Activity{{Mark: mark, Calls: 1, Wall: time.Second}}
		for i, sample := range w.Stacks.Sample {
			if i%2 == 0 {
				sample.Label = map[string][]string{string(mark.Kind): {tool}}
				w.Marks.Activities[0].CPU += time.Duration(sample.Value[window.ValueCPU])
			}
		}
		w.Timeline = []window.Slice{{Wall: w.Wall / 4, CPU: w.CPU()}, {Wall: w.Wall - w.Wall/4}}
	}
}

func at(offset time.Duration) string {
	return windowtest.Origin.Add(offset).Time().UTC().Format(time.RFC3339Nano)
}
