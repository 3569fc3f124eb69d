package collector

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// ask returns the status of a graph of the fleet, its total, and its word on what it may lack.
func (s served) ask() (status int, total time.Duration, partial string) {
	s.t.Helper()
	response, err := http.Get(s.url + "/api/v1/flamegraph?format=folded")
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if must(s.t, err); response.StatusCode != http.StatusOK {
		return response.StatusCode, 0, string(text)
	}
	return response.StatusCode, time.Duration(sumOfLines(string(text), "")), response.Header.Get(routes.PartialHeader)
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(rig.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (s served) windowsWithoutGaps() (windows int) {
	s.t.Helper()
	for _, one := range s.report("") {
		if windows += int(one.Delivery.Windows); one.Delivery.Missing > 0 || one.Delivery.Corrupt > 0 {
			s.t.Errorf("%s has %+v", one.ID, one.Delivery)
		}
	}
	return windows
}

func TestAShardKilledUnderLoadLosesAndDoublesNothing(t *testing.T) {
	shards := rig.StartClickHouse(t, 2)
	config := Config{ClickHouse: shards.URLs()}
	nodes := []served{serve(t, config), serve(t, config)}
	var acknowledged, count atomic.Int64
	var senders sync.WaitGroup
	var done atomic.Bool
	for i := range 4 {
		senders.Go(func() {
			agents := []*windowtest.Agent{agentOf(t, uint64(i), fmt.Sprint("a", i)), agentOf(t, uint64(i+4), fmt.Sprint("b", i))}
			for k := 0; !done.Load() && k < 20_000; k++ {
				one := agents[k%2].Busy(8)
				// Every fifth is sent again to the other collector, as after a lost answer.
				for _, node := range []served{nodes[i%2], nodes[1-i%2]}[:1+max(k%5-3, 0)] {
					if status, answer := node.do(http.MethodPost, "/v1/logs", logsOf(0, one)); status != http.StatusOK {
						t.Errorf("a window gets %d: %s", status, answer)
						return
					}
				}
				acknowledged.Add(int64(one.CPU()))
				count.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	more := func() {
		from := count.Load()
		until(t, "more windows", func() bool { return count.Load() > from+40 || t.Failed() })
	}
	for _, shard := range shards {
		more()
		// A query makes its collector send, so the kill falls among inserts.
		senders.Go(func() { nodes[0].ask() })
		shard.Kill()
		more()
		for _, node := range nodes {
			if status, _, answer := node.ask(); status != http.StatusServiceUnavailable || !strings.Contains(answer, "ClickHouse at "+shard.URL+" cannot be reached") {
				t.Errorf("without a shard a query gets %d: %s", status, answer)
			}
			until(t, "word of the trouble", func() bool { return strings.Contains(node.get("/healthz"), "wait for ClickHouse") })
		}
		before := time.Duration(acknowledged.Load())
		must(t, shard.Start())
		if status, total, partial := nodes[0].ask(); status != http.StatusOK || total < before && partial == "" {
			t.Errorf("after the restart a query gets %d with %v of %v, and says %q", status, total, before, partial)
		}
		nodes[1].ask()
	}
	done.Store(true)
	senders.Wait()
	nodes[1].ask()
	if _, total, _ := nodes[0].ask(); total != time.Duration(acknowledged.Load()) {
		t.Errorf("the graph has %v, and %v were acknowledged", total, time.Duration(acknowledged.Load()))
	}
	if windows := nodes[0].windowsWithoutGaps(); windows != int(count.Load()) {
		t.Errorf("%d windows are stored, of %d", windows, count.Load())
	}
	until(t, "a whole answer", func() bool { _, _, partial := nodes[0].ask(); return partial == "" })
}

func TestTheBufferPushesBackAndOutlastsItsCollector(t *testing.T) {
	server := rig.StartClickHouse(t, 1)[0]
	var log rig.Output
	config := Config{ClickHouse: []string{server.URL}, Data: t.TempDir(), MaxBytes: MinBytes, Log: &log}
	s, other, agent := serve(t, config), serve(t, Config{ClickHouse: config.ClickHouse}), agentOf(t, 1, "box")
	s.ask()
	server.Kill()
	bulky := func(w *window.Window) {
		for i := range 16 {
			w.Allocations = append(w.Allocations, window.Allocation{Program: "python3", Gained: 1})
			for range 16 {
				name := make([]byte, 500)
				_, _ = rand.Read(name) // it never fails
				w.Allocations[i].Stack = append(w.Allocations[i].Stack, window.Frame{Function: fmt.Sprintf("%x", name)})
			}
		}
	}
	var want time.Duration
	for {
		s.now.Add(int64(10 * time.Second)) // which renews its share
		one := agent.Busy(2, bulky)
		status, answer := s.do(http.MethodPost, "/v1/logs", logsOf(0, one))
		if status == http.StatusServiceUnavailable && strings.Contains(answer, "the buffer is full") {
			break
		} else if status != http.StatusOK {
			t.Fatalf("at the limit a window gets %d: %s", status, answer)
		}
		want += one.CPU()
	}
	if buffered := sumOfLines(s.get("/metrics"), "sandprof_buffer_bytes"); buffered < MinBytes/4 || buffered > MinBytes {
		t.Errorf("the buffer has %v bytes", buffered)
	}
	s.end()
	serve(t, config).end()
	if text := log.String(); !strings.Contains(text, "cannot be reached: connection refused") || !strings.Contains(text, "they wait in") {
		t.Errorf("the log has:\n%s", text)
	}

	must(t, server.Start())
	other.send(agentOf(t, 2, "other").Idle(time.Second))
	other.now.Store(today.Add(time.Minute).UnixNano())
	if _, _, partial := other.ask(); !strings.Contains(partial, "behind or silent") {
		t.Errorf("while a collector is away, another says %q", partial)
	}
	s = serve(t, config)
	until(t, "the buffer to empty", func() bool {
		_, total, partial := s.ask()
		return total == want && !strings.Contains(partial, "This collector")
	})
}

func TestWhatIsWrongWithClickHouseIsOneLine(t *testing.T) {
	shards := rig.StartClickHouse(t, 2)
	as := func(password, path string) string {
		return strings.Replace(shards[0].URL, "//", "//"+url.UserPassword("guarded", password).String()+"@", 1) + path
	}
	// One server's address leads to its cluster, with a password in the URL or apart from it.
	for _, config := range []Config{
		{ClickHouse: []string{as(rig.ClickHousePassword, "")}},
		{ClickHouse: []string{shards[1].URL + "?user=guarded&cluster=fleet"}, ClickHousePassword: rig.ClickHousePassword},
		{ClickHouse: []string{shards[1].URL, shards[0].URL}},
	} {
		if s := serve(t, config); !strings.HasPrefix(s.Store(), "2 shards of ClickHouse at http://127.") {
			t.Errorf("%v stores in %s", config.ClickHouse, s.Store())
		}
	}
	serve(t, Config{ClickHouse: []string{shards[0].URL + "/newer?cluster=none"}}).end()
	for _, sql := range []string{"INSERT INTO newer.sandprof VALUES (99, 0, 1, 0)", "CREATE TABLE default.windows (x UInt8) ENGINE = Log"} {
		_, err := shards[0].Query(sql)
		must(t, err)
	}
	lost := serve(t, Config{ClickHouse: []string{shards[0].URL + "/lost"}})
	lost.ask()
	lost.end()
	_, err := shards[1].Query("DROP DATABASE lost")
	must(t, err)
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	for want, urls := range map[string][]string{
		"cannot be reached: connection refused": {"http://" + rig.FreeAddress(t)},
		"refuses the user or the password":      {as("hunter2", "")},
		"a newer sandprof":                      {shards[0].URL + "/newer"},
		"has none of the tables":                {shards[0].URL + "/lost", shards[1].URL},
		"holds one of 2 shards, and 1 are":      {shards[0].URL + "?cluster=none"},
		`knows no cluster "x"`:                  {shards[0].URL + "/other?cluster=x"},
		"another program's tables":              {shards[0].URL + "/default"},
		"check that this is its HTTP port":      {web.URL},
		"the server's HTTP address":             {"clickhouse://me:hunter2@host:9000"},
		"only letters":                          {as("hunter2", "/a`b")},
		"given twice":                           {shards[0].URL, shards[0].URL},
	} {
		c, err := Start(Config{Data: t.TempDir(), Listen: []string{rig.FreeAddress(t)}, ClickHouse: urls})
		if err == nil {
			must(t, c.Close())
			t.Errorf("%v is taken", urls)
		} else if text := err.Error(); !strings.Contains(text, want) || strings.Contains(text, "\n") || strings.Contains(text, "hunter2") {
			t.Errorf("got %q, want %q", text, want)
		}
	}
}
