package remote

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

func newDaytona(t *testing.T, analytics bool) *world {
	w := newWorld(t, "daytona")
	w.env["DAYTONA_API_KEY"], w.config.URL = secret, w.server.URL+"/api"
	w.serve("/api/sandbox", "Authorization", "Bearer "+secret, func(_ http.Header, r *http.Request) any {
		w.want(r, "states", "started")
		page, next := w.page(r.FormValue("cursor"), r.FormValue("limit"), 200)
		answer, items := object{"nextCursor": nil}, []object{}
		for _, g := range page {
			items = append(items, object{
				"id": g.id, "organizationId": "org", "state": "started", "sandboxClass": "container", "snapshot": "py", "createdAt": g.started,
				"cpu": 4, "memory": 8, "disk": 10, "labels": object{"team": "a"}, "toolboxProxyUrl": w.server.URL + "/toolbox",
			})
		}
		if answer["items"] = items; next != "" {
			answer["nextCursor"] = next
		}
		return answer
	})
	points := func(r *http.Request, name, layout string) []object {
		from, _ := time.Parse(time.RFC3339, r.FormValue("from"))
		to, _ := time.Parse(time.RFC3339, r.FormValue("to"))
		found := []object{}
		w.sampled(r.PathValue("id"), time.Minute, from, to, func(g *guest, at time.Time) {
			value := map[string]float64{"cpu.utilization": g.cores / 4 * 100, "cpu.limit": 4, "memory.usage": 1 << 30, "filesystem.usage": 5, "filesystem.total": 6}
			found = append(found, object{"metricName": name, "timestamp": at.Truncate(time.Minute).Format(layout), "value": value[strings.TrimPrefix(name, "daytona.sandbox.")]})
		})
		return found
	}
	if analytics {
		w.env["DAYTONA_ANALYTICS_URL"] = w.server.URL + "/analytics"
		w.serve("/analytics/organization/org/sandbox/{id}/telemetry/metrics", "Authorization", "Bearer "+secret, func(_ http.Header, r *http.Request) any {
			all := []object{}
			for name := range strings.SplitSeq(r.FormValue("metricNames"), ",") {
				all = slices.Concat(all, points(r, name, time.RFC3339))
			}
			return all
		})
		return w
	}
	w.serve("/api/sandbox/{id}/telemetry/metrics", "Authorization", "Bearer "+secret, func(_ http.Header, r *http.Request) any {
		var series []object
		for _, name := range r.URL.Query()["metricNames"] {
			series = append(series, object{"metricName": name, "dataPoints": points(r, name, time.DateTime)})
		}
		return object{"series": series}
	})
	return w
}

func TestDaytonaThroughEitherServer(t *testing.T) {
	for _, analytics := range []bool{false, true} {
		w := newDaytona(t, analytics).start()
		w.add("old", time.Hour, 1)
		w.pass(time.Second)
		g := w.add("d1", 0, 3)
		w.poll(8)
		w.stop(g)
		w.poll(2)
		r := w.last("d1")
		equal(t, "sandbox", r.Sandbox, window.Sandbox{
			ID: "d1", Tier: "container", Provider: "daytona", CPUs: 4, Labels: map[string]string{"snapshot": "py", "team": "a"},
		})
		equal(t, "use in three whole minutes", r.Guest, host.Usage{CPU: 9 * time.Minute, Memory: 1 << 30, MemorySource: "cgroup, with page cache"})
		equal(t, "levels", r.Levels, object{"memory_limit_bytes": 8 << 30, "disk_used_bytes": 5, "disk_limit_bytes": 6})
		equal(t, "starts", []time.Time{r.Started, w.last("old").Started}, []time.Time{g.started, {}})
		equal(t, "ended", r.Ended, true)
	}
}

func TestDaytonaWithoutTelemetryStillLists(t *testing.T) {
	w := newDaytona(t, false).start()
	w.add("d1", 0, 1)
	w.fail("telemetry", status(http.StatusForbidden))
	w.pollFails("403 Forbidden")
	w.fail("telemetry", text(`{"series":[]}`))
	w.poll(11)
	r := w.last("d1")
	equal(t, "use", r.Guest, host.Usage{})
	equal(t, "notes", r.Notes, []string{noFigures})
	equal(t, "time without figures", time.Duration(r.Counts[unmeasured]), 6*time.Minute-patience)
}
