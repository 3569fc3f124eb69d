package collector

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

const grafanaExample = "../examples/grafana/"

// prometheus is a real one, which scrapes a collector as the example does, only more often.
type prometheus struct {
	*rig.Process
	t   *testing.T
	url string
}

func scrape(t *testing.T, s served, token string) prometheus {
	program, dir, address := rig.Need(t, "prometheus"), rig.Dir(t), rig.FreeAddress(t)
	example, err := os.ReadFile(grafanaExample + "prometheus.yml")
	must(t, err)
	config := strings.NewReplacer(DefaultListen, strings.TrimPrefix(s.url, "http://"), "15s", "500ms").Replace(string(example))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "read-token"), []byte(token+"\n"), 0o600))
	process := (&rig.Sandbox{Place: rig.Native, Dir: dir}).Start(t,
		"sh", "-c", `exec "$@" 2>&1`, "sh", program, "--config.file", "prometheus.yml", "--storage.tsdb.path", "data", "--web.listen-address", address)
	process.Await(t, "Server is ready")
	return prometheus{process, t, "http://" + address}
}

// sum adds up the series that a query gives. A query that is refused fails the test.
func (p prometheus) sum(query string) (total float64) {
	p.t.Helper()
	response, err := http.PostForm(p.url+"/api/v1/query", url.Values{"query": {query}})
	must(p.t, err)
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []struct{ Value [2]any } }
	}
	if must(p.t, json.NewDecoder(response.Body).Decode(&answer)); answer.Error != "" {
		p.t.Fatalf("%s: %s", query, answer.Error)
	}
	for _, series := range answer.Data.Result {
		value, err := strconv.ParseFloat(fmt.Sprint(series.Value[1]), 64)
		must(p.t, err)
		total += value
	}
	return total
}

// await waits for a query to give a sum from least to most. One that does not may only lack a scrape.
func (p prometheus) await(query string, least, most float64) {
	p.t.Helper()
	var got float64
	if err := p.Until(query, func() bool {
		got = p.sum(query)
		return got >= least*0.999 && got <= most*1.001
	}); err != nil {
		p.t.Fatalf("got %v, want %v to %v: %v", got, least, most, err)
	}
}

func TestTheGrafanaDashboardOnPrometheus(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-reads-and-writes"
	s := serve(t, Config{Token: token, MetricsLabel: "team", Cards: []*price.Card{ourCard(t)}}).as(token)

	// In each round a sandbox of $11 a second works on half its vCPU for 40 s, with all its memory, and waits for 60 s.
	// One that shows no size is probed.
	agent := agentOf(t, 0, "box", "team", "ml")
	agent.Sandbox.Provider, agent.Sandbox.CPULimit = "own", 1000
	full := func(w *window.Window) {
		w.Memory.Limit, w.Memory.RSS.Last, w.Memory.Sandbox.ByteSeconds = 1<<30, 5<<20, int64(w.Wall.Seconds())<<30
	}
	working := func(w *window.Window) {
		w.Idle, w.Programs, w.OOMKills = 0, map[string]window.Program{"cc1": {CPU: 20 * time.Second}}, []window.OOMKill{{At: w.Start, Count: 2}}
	}
	began := today.Add(-time.Hour)
	round := func(n int) {
		s.send(agent.Idle(40*time.Second, full, working), agent.Idle(time.Minute, full))
		s.record(t.Context(), []host.Reading{{
			Sandbox: window.Sandbox{ID: "probed", Tier: "gvisor"}, Source: window.SourceHost, Since: began, At: began.Add(time.Duration(n*50) * time.Second),
			Guest: host.Usage{CPU: time.Duration(n*3) * time.Second}, Overhead: map[string]host.Usage{"Sentry": {CPU: time.Duration(n) * time.Second}},
		}}, false)
		must(t, s.books.Flush(t.Context(), ""))
		s.awaitMetric("sandprof_cost_dollars_total", 1100*float64(n))
		s.awaitMetric("sandprof_unpriced_seconds_total", 50*float64(n))
	}
	// Prometheus sees only the second as an increase. It stretches that by up to 1.6 scrapes, which soon is little.
	const stretch = 1.25
	round(1)
	p := scrape(t, s, token)
	p.await("sandprof_cost_dollars_total", 1100, 1100)
	round(2)

	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	text, err := os.ReadFile(grafanaExample + "dashboard.json")
	must(t, err)
	must(t, json.Unmarshal(text, &dashboard))
	wants := map[string][2]float64{
		"Estimated cost": {1100, 1100 * stretch}, "Cost per hour": {1100, 1100 * stretch}, "Cost per hour by line": {1100, 1100 * stretch},
		"Bought no work": {(60*11 + 20) / 1100.0 / stretch, (60*11 + 20) / 1100.0 * stretch}, "Time without a price": {50, 50 * stretch}, "OOM kills": {2, 2 * stretch},
		"Live sandboxes": {2, 2}, "Workload CPU in cores": {20.0 / 3600, 20.0 / 3600 * stretch}, "Workload RSS": {5 << 20, 5 << 20},
		"Sandbox overhead": {0.25 / stretch, 0.25 * stretch}, "Windows per second": {2.0 / 3600, 2.0 / 3600 * stretch}, "Store": {1, MinBytes},
	}
	if len(dashboard.Panels) != len(wants) {
		t.Fatalf("there are %d panels", len(dashboard.Panels))
	}
	for _, panel := range dashboard.Panels {
		want, known := wants[panel.Title]
		if !known || len(panel.Targets) != 1 {
			t.Fatalf("nothing is expected of %+v", panel)
		}
		for _, by := range []string{"tier", "provider", "group"} {
			all := strings.NewReplacer("$by", by, "$tier", ".*", "$provider", ".*", "$group", ".*", "$__range", "1h", "$__rate_interval", "1h")
			p.await(all.Replace(panel.Targets[0].Expr), want[0], want[1])
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			value := map[string]string{"tier": "container", "provider": "own", "group": "ml"}[variable.Name]
			p.await(fmt.Sprintf(`count(group(%s{%s=%q}))`, parts[1], parts[2], value), 1, 1)
		}
	}
}
