package collector

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/internal/rig/browser"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

// twoTasks have six rollouts each, which work for 10 s with 1 GiB, and wait for 30 s with a quarter of that. One takes 4 GiB.
func twoTasks(t *testing.T) []windowtest.Stored {
	holding := func(bytes int64) func(*window.Window) {
		return func(w *window.Window) { w.Memory.Sandbox.Peak = bytes }
	}
	all := []windowtest.Stored{agentOf(t, 99, "another", "job", "other").Idle(time.Second, windowtest.Last)}
	for i := range 12 {
		id, task, peak := fmt.Sprint("rollout-", i), []string{"sort", markup}[i/6], int64(1<<30)
		if i == 7 {
			id, peak = markup, 4<<30
		}
		agent := agentOf(t, uint64(i/6*14+i), id, "job", "rl", "task", task)
		all = append(all, calling(agent, "search", "grep", 5, holding(peak)), agent.Idle(30*time.Second, holding(1<<28), windowtest.Last))
	}
	return all
}

func serveJob(t *testing.T) served {
	s := serve(t, Config{})
	s.now.Store(afterThree.UnixNano())
	s.send(twoTasks(t)...)
	return s
}

// rollouts is a case of TestStoresGiveEqualAnswers, in which a task lies on both shards and comes by way of both collectors.
func rollouts(t *testing.T, all sites) {
	const question = "job?label=job=rl&node-memory=20GiB&oom-risk=0.05"
	all.each(func(s *site) {
		for i, one := range twoTasks(t) {
			s.put((i+1)/2, "", one)
		}
		s.flush()
	})
	check := func() {
		t.Helper()
		all.agree(0, question, question+"&node-cores=0.6&density-on=rss", question+"&from=15s&to=-5s", "job?task-label=job", "job?label=job=none&from=-1m")
	}
	all[0].settle()
	var a job.Answer
	if must(t, json.Unmarshal([]byte(all[0].get("/api/v1/"+question)), &a)); a.Tasks.Judged != 2 || a.Tasks.OutlierCount != 1 || a.Density.Paused.Scattered == nil {
		t.Errorf("there is too little to compare in %+v", a)
	}
	check() // ClickHouse has had no full pass
	all.each((*site).settle)
	check()
}

func TestTheJobRoute(t *testing.T) {
	t.Parallel()
	s := serveJob(t)
	s.overview("")
	for query, want := range map[string]int{"": 13, "label=job=rl": 12, "label=job=rl&to=15s": 6, "label=job=rl&from=-10s": 6, "sandbox=rollout-1": 3, "last=1s": 0, "label=a=b": 0} {
		var a job.Answer
		if must(t, json.Unmarshal([]byte(s.get(routes.JobPath+"?"+query)), &a)); a.Sandboxes != want || (a.Density == nil) != (want == 0) {
			t.Errorf("%s: got %+v, want %d sandboxes", query, a, want)
		}
	}
	for query, want := range map[string]string{
		"node-memory=lots": "node-memory", "node-memory=512": "write a unit", "node-cores=NaN": "node-cores", "oom-risk=90%25": "oom-risk", "oom-risk=0": "oom-risk",
		"task-label=a=b": "task-label", "density-on=pss": "density-on", "risk=1": "unknown parameter", "clock=received": "clock", "from=20s&to=10s": "ends before",
	} {
		if status, answer := s.do(http.MethodGet, routes.JobPath+"?"+query, nil); status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Errorf("%s gives %d: %s", query, status, answer)
		}
	}
}

func checkJob(d dashboardTab, s served) {
	s.overview("")
	d.url = s.url + "/"
	d.open("#/fleet?label=job%3Drl")
	d.follow("main a", "View as one job")
	d.shows("h1, .chip, .tiles div:nth-child(-n+3) dd", "Job|job=rl| ×|12|40.0 s|1|in 2 tasks")
	d.shows("#percentiles tbody tr:nth-child(2)", "Peak sandbox memory|1.00 GiB|1.00 GiB|4.00 GiB|4.00 GiB|12")
	d.shows("#outliers tbody", markup+"|"+markup+"|Peak sandbox memory|4.00 GiB|1.00 GiB")
	d.shows(hottest, "1m 00s|grep")
	d.Expect(browser.TextOf("#density .notice")+`.includes("Too short for a risk of 1%")`, "true")

	d.Do(chromedp.EmulateViewport(420, 800))
	d.Expect(`[...document.querySelectorAll(".grid")].filter((grid) => grid.scrollWidth > grid.clientWidth).map((grid) => grid.parentElement.id).join()`, "")
	d.Do(chromedp.EmulateViewport(1200, 800))

	d.set("[data-param=node-memory]", "20GiB")
	d.shows("#density tbody tr:nth-last-child(-n+2)", "By each one's peak|16|By the highest peak|5")
	d.Expect(browser.TextOf("#density li")+`.startsWith("A full node needs 2 cores on average")`, "true")
	d.set("[data-param=node-cores]", "0.6")
	d.shows(".tiles div:nth-child(4)", "Fit a node|4|bound by 0.6 cores")
	d.set("[data-param=oom-risk]", "0.1")
	d.Expect("location.hash", "#/job?label=job%3Drl&node-memory=20GiB&node-cores=0.6&oom-risk=0.1%25")
	d.Reload()
	d.shows(".tiles div:nth-child(4) dd, #density .notice", "–|too little was measured|A risk of 0.1% needs 1,000 readings of memory, and there are 480. Choose a higher risk, or more sandboxes.|"+
		"Most sandboxes' memory is over 4 times their RSS. If that is page cache, or they share one container, count RSS instead (density-on rss).")

	d.follow("#outliers td:nth-child(2) a", "")
	d.shows(".tiles div:first-child dd, "+hottest, "6|30.0 s|grep")
	d.follow("#outliers a", "")
	d.shows("h1", markup)
	d.Expect(`document.querySelectorAll("img").length`, "0")

	d.open("#/job")
	d.set("[data-param=density-on]", "R")
	d.shows("#density li:last-child", "The memory of 13 sandboxes is RSS, which lacks page cache and tmpfs.")
	d.set("[data-param=task-label]", "j")
	d.shows("#outliers tbody td:nth-child(2)", "rl")
	d.open("#/job?label=job%3Dnone")
	d.shows(".nothing a", "Show all that is kept")
}

// front stands before a collector. It adds a header while lacking is set, and holds back flame graphs while slow is locked.
type front struct {
	*httptest.Server
	lacking atomic.Bool
	slow    sync.RWMutex
}

func frontOf(t *testing.T, s served) *front {
	target, err := url.Parse(s.url)
	must(t, err)
	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(target)
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == routes.FlamegraphPath {
			f.slow.RLock()
			defer f.slow.RUnlock()
		}
		if f.lacking.Load() && r.URL.Path != "/api/v1/changes" {
			w.Header().Set(routes.PartialHeader, "windows of "+markup+" may be lacking.")
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(f.Close)
	return f
}

func checkPartial(d dashboardTab, f *front) {
	const notices, said = "main > .notice", "Windows of " + markup + " may be lacking."
	d.url = f.URL + "/"
	f.lacking.Store(true)
	f.slow.Lock()
	release := sync.OnceFunc(f.slow.Unlock)
	defer release()
	d.open("#/job?label=job%3Drl")
	d.shows(notices+", .tiles div:first-child dd, #graph .nothing", said+"|12|Merging the stacks of 12 sandboxes.")
	release()
	d.shows(notices+", "+hottest, said+"|1m 00s|grep")

	d.open("#/sandbox?id=nobody")
	d.shows(notices, said)
	d.excuse(http.StatusNotFound)
	d.open("#/sandboxes")
	d.shows(notices, said)
	f.lacking.Store(false)
	d.shows(notices, "")
}
