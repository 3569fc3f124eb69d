package remote

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

func newE2B(t *testing.T) *world {
	w := newWorld(t, "e2b")
	w.env["E2B_API_KEY"] = secret
	w.serve("/v2/sandboxes", "X-API-Key", secret, func(header http.Header, r *http.Request) any {
		w.want(r, "state", "running")
		page, next := w.page(r.FormValue("nextToken"), r.FormValue("limit"), 100)
		header.Set("X-Next-Token", next)
		records := []object{}
		for _, g := range page {
			records = append(records, object{
				"sandboxID": g.id, "templateID": "t1", "alias": "base", "startedAt": g.started, "endAt": w.now.Add(time.Hour),
				"cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024, "state": "running", "metadata": object{"team": "a"},
			})
		}
		return records
	})
	w.serve("/sandboxes/{id}/metrics", "X-API-Key", secret, func(_ http.Header, r *http.Request) any {
		start, _ := strconv.ParseInt(r.FormValue("start"), 10, 64)
		end, _ := strconv.ParseInt(r.FormValue("end"), 10, 64)
		if end-start >= 3600 || end < start {
			t.Errorf("%d s are asked for, which come as coarse peaks", end-start)
		}
		metrics := []object{}
		w.sampled(r.PathValue("id"), 5*time.Second, time.Unix(start, 0), time.Unix(end, 0), func(g *guest, at time.Time) {
			metrics = append(metrics, object{
				"timestampUnix": at.Unix() / 5 * 5, "cpuCount": 2, "cpuUsedPct": g.cores / 2 * 100,
				"memUsed": 100 << 20, "memTotal": 480 << 20, "memCache": 7, "diskUsed": 8, "diskTotal": 9,
			})
		})
		return metrics
	})
	return w
}

func TestE2BCountsAWholeLife(t *testing.T) {
	w := newE2B(t).start()
	w.pass(2 * time.Second)
	g := w.add("i1", 0, 1.5)
	w.poll(2)
	r := w.last("i1")
	equal(t, "sandbox", r.Sandbox, window.Sandbox{
		ID: "i1", Tier: "microvm", Runtime: "firecracker", Provider: "e2b", CPUs: 2, Labels: map[string]string{"team": "a", "template": "base"},
	})
	equal(t, "start and since", []time.Time{r.Started, r.Since}, []time.Time{g.started, g.started})
	equal(t, "levels", r.Levels, object{"memory_limit_bytes": 512 << 20, "page_cache_bytes": 7, "disk_used_bytes": 8, "disk_limit_bytes": 9})

	w.pass(2 * time.Second)
	w.stop(g)
	w.poll(1)
	equal(t, "ended after one absence", w.last("i1").Ended, false)
	w.poll(3)
	r = w.last("i1")
	equal(t, "ended", r.Ended, true)
	equal(t, "use in a minute", r.Guest, host.Usage{CPU: 90 * time.Second, Memory: 100 << 20, MemorySource: "guest meminfo, without page cache"})
}

func TestARestartCountsNothingTwice(t *testing.T) {
	for _, w := range []*world{newE2B(t), newDaytona(t, false), newKubernetes(t), newCube(t, true, true)} {
		w.start().add("old", time.Hour, 1)
		w.pass(time.Second)
		w.add("young", 0, 1)
		w.poll(8)
		w.start().poll(8)
		for _, id := range []string{"old", "young"} {
			for _, life := range w.lives(id, 2) {
				if wall := life.At.Sub(life.Since); life.Since.Before(dawn) || life.Guest.CPU > wall || life.Guest.CPU < 2*time.Minute {
					t.Errorf("%s: %s used %v in %v from %v", w.config.Provider, id, life.Guest.CPU, wall, life.Since)
				}
			}
		}
	}
}

func TestE2BPauses(t *testing.T) {
	w := newE2B(t).start()
	g := w.add("i1", 0, 1)
	w.poll(2)
	// One that no round sees is a gap, and a longer one ends the life.
	w.pass(5 * time.Second)
	w.stop(g)
	w.pass(20 * time.Second)
	g = w.add("i1", 0, 1)
	w.poll(2)
	r := w.last("i1")
	if ran := r.At.Sub(r.Since) - 20*time.Second; (r.Guest.CPU-ran).Abs() > 5*time.Second || r.Counts[unmeasured] == 0 {
		t.Errorf("it ran for %v: %+v", ran, r)
	}
	w.stop(g)
	w.poll(2)
	w.add("i1", 0, 1)
	w.poll(1)
	lives := w.lives("i1", 2)
	equal(t, "ended", []bool{lives[0].Ended, lives[1].Ended}, []bool{true, false})
}

func TestALargeFleetIsReadInTurnsAndLosesNothing(t *testing.T) {
	w := newE2B(t)
	w.config.RequestsPerSecond = 2
	w.start()
	const fleet = 110
	for i := range fleet {
		w.add(fmt.Sprint("i", i), 0, 1)
	}
	w.poll(1)
	equal(t, "notes of one that waits", w.last("i99").Notes, []string{noFigures})
	w.poll(2)
	for i := range fleet {
		// Only the first step has no sample.
		if r := w.last(fmt.Sprint("i", i)); r.Guest.CPU == 0 || r.Guest.CPU != r.At.Sub(r.Since)-5*time.Second {
			t.Fatalf("%+v", r)
		}
	}
	times := w.requested()
	for i := 1; i < len(times); i++ {
		if gap := times[i].Sub(times[i-1]); gap < time.Second/2 {
			t.Fatalf("request %d came after %v", i, gap)
		}
	}
}

func TestAnOutageEndsNothingAndIsMadeUp(t *testing.T) {
	for outage, lost := range map[time.Duration]time.Duration{30 * time.Minute: 0, 2 * time.Hour: time.Hour} {
		w := newE2B(t).start()
		w.add("i1", 0, 1)
		w.poll(1)
		w.fail("/v2", status(http.StatusBadGateway))
		for range 2 * abandonAfter {
			w.pollFails("502 Bad Gateway")
		}
		w.pass(outage)
		w.mend()
		w.poll(1)
		r := w.last("i1")
		missed := time.Duration(r.Counts[unmeasured])
		if r.Ended || missed < lost || missed > lost+20*time.Minute || lost == 0 && missed > 5*time.Second || r.Guest.CPU+missed != w.pass(0).Truncate(time.Second).Sub(dawn) {
			t.Errorf("after %v: %+v", outage, r)
		}
	}
}

func TestAListingThatBreaksOffGivesWhatItGot(t *testing.T) {
	w := newE2B(t).start()
	for i := range 101 {
		w.add(fmt.Sprint("i", i), 0, 1)
	}
	w.poll(1)
	w.fail("nextToken", status(http.StatusBadRequest))
	before := w.last("i0").At
	for range goneAfter {
		w.pollFails("400 Bad Request")
	}
	equal(t, "one on the first page moved, and one on the second ended", []bool{w.last("i0").At.After(before), w.last("i100").Ended}, []bool{true, false})
}

func TestOneSandboxsFaultSparesTheOthers(t *testing.T) {
	w := newE2B(t).start()
	bad := w.add("bad", 0, 1)
	w.add("good", 0, 1)
	w.fail("/bad/", status(http.StatusNotFound))
	w.poll(1)
	w.fail("/bad/", status(http.StatusInternalServerError))
	w.pollFails("500 Internal Server Error")
	equal(t, "CPU", w.last("good").Guest.CPU, 55*time.Second)

	w.stop(bad)
	for range abandonAfter {
		equal(t, "ended while its figures may yet come", w.last("bad").Ended, false)
		w.pollFails("500")
	}
	equal(t, "ended", w.last("bad").Ended, true)
	w.poll(1)
}
