package remote

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/sandprof/sandprof/platforms/host"
)

// The VMM takes a quarter of a core, and the host's counter goes on from one run of an id to the next.
func newCube(t *testing.T, onHost, inGuest bool) *world {
	w := newWorld(t, "cubesandbox")
	w.mux.HandleFunc("GET /v1/metrics/resource", func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(out, "# TYPE cubesandbox_node_sandbox_count gauge\ncubesandbox_node_sandbox_count 1")
		earlierRuns := map[string]float64{}
		for _, g := range w.guests {
			if !g.runs(w.now) {
				earlierRuns[g.id] += g.stopped.Sub(g.started).Seconds()
				continue
			}
			age := w.now.Sub(g.started).Seconds()
			write := func(scope, labels string, series object) {
				for name, value := range series {
					fmt.Fprintf(out, "cubesandbox_%s_%s{%ssandbox_id=%q} %v\n", scope, name, labels, g.id, value)
				}
			}
			if onHost {
				write("host_sandbox", "", object{
					"cpu_usage_seconds_total": (earlierRuns[g.id] + age) * (g.cores + 0.25), "memory_current_bytes": 3e8, "memory_limit_bytes": 6e8,
					"cpu_throttled_seconds_total": age / 10, "cpu_user_seconds_total": 1,
				})
			}
			if inGuest {
				write("guest_workload", `container_id="c",`, object{
					"cpu_usage_seconds_total": age * g.cores, "memory_current_bytes": 2e8, "memory_limit_bytes": 5e8, "cpu_limit_cores": 1.5,
					"metrics_epoch": 1, "metrics_epoch_start_time_seconds": g.started.Unix(),
				})
			}
		}
	})
	return w
}

func TestCubeWithTheHostsScopeAlone(t *testing.T) {
	w := newCube(t, true, false).start()
	g := w.add("c1", 0, 1)
	w.poll(3)
	r := w.last("c1")
	equal(t, "use since it was first seen", r.Guest, host.Usage{CPU: 75 * time.Second, Memory: 3e8, MemorySource: "host cgroup, with the VMM and shim"})
	equal(t, "figures", []any{r.Counts, r.Levels, len(r.Overhead), len(r.Notes)}, []any{object{"throttled_nanoseconds": int(6e9)}, object{"memory_limit_bytes": int(6e8)}, 0, 1})

	w.stop(g)
	w.poll(2)
	w.add("c1", 0, 1)
	w.poll(2)
	lives := w.lives("c1", 2)
	equal(t, "before and after a pause", []any{lives[0].Ended, lives[1].Guest.CPU}, []any{true, 37500 * time.Millisecond})
}

func TestCubeWithBothScopes(t *testing.T) {
	w := newCube(t, true, true).start()
	w.pass(10 * time.Second)
	g := w.add("c1", 0, 1)
	w.poll(3)
	r := w.last("c1")
	equal(t, "use since its epoch", r.Guest, host.Usage{CPU: 80 * time.Second, Memory: 2e8, MemorySource: "guest cgroup, with page cache"})
	equal(t, "overhead since it was first seen", r.Overhead, map[string]host.Usage{"vmm and shim": {CPU: 15 * time.Second}})
	equal(t, "limits", []any{r.Sandbox.CPUs, r.Levels}, []any{2, object{"memory_limit_bytes": int(5e8), "host_cgroup_bytes": int(3e8)}})

	// A rollback between two rounds.
	w.pass(10 * time.Second)
	w.stop(g)
	w.add("c1", 0, 1)
	w.poll(1)
	lives := w.lives("c1", 2)
	equal(t, "before and after a rollback", []any{lives[0].Ended, lives[1].Guest.CPU}, []any{true, 20 * time.Second})
}

func TestCubeCountersThatFall(t *testing.T) {
	w := newCube(t, true, true).start()
	for _, cpu := range [][2]int{{100, 50}, {110, 55}, {111, 60}, {122, 65}, {3, 1}, {5, 2}} {
		w.fail("", text(fmt.Sprintf(`cubesandbox_host_sandbox_cpu_usage_seconds_total{sandbox_id="c1"} %d
cubesandbox_guest_workload_cpu_usage_seconds_total{sandbox_id="c1"} %d
`, cpu[0], cpu[1])))
		w.poll(1)
	}
	lives := w.lives("c1", 2)
	equal(t, "first life", []any{lives[0].Guest, lives[0].Overhead[cubeOverhead].CPU, lives[0].Ended}, []any{host.Usage{CPU: 15 * time.Second}, 7 * time.Second, true})
	equal(t, "second life", lives[1].Guest.CPU, time.Second)
}

func TestCubeWithTheGuestsScopeAlone(t *testing.T) {
	w := newCube(t, false, true).start()
	w.add("c1", time.Hour, 1)
	w.poll(2)
	r := w.last("c1")
	equal(t, "an epoch that is older than the poller", []any{r.Guest.CPU, len(r.Overhead), len(r.Notes)}, []any{30 * time.Second, 0, 0})
}
