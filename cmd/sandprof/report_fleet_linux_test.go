package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/report"
)

// jobLog has eight rollouts of one task, of which the last lives ten times as long, and a sandbox of another job.
func jobLog(t *testing.T) string {
	var log bytes.Buffer
	for i := range 9 {
		agent := windowtest.NewAgent(t, uint64(i))
		agent.Sandbox.ID, agent.Sandbox.Labels = fmt.Sprint("box-\x1b", i), map[string]string{"job": fmt.Sprint(i / 8), "problem": "sort"}
		for _, s := range []windowtest.Stored{agent.Busy(100), agent.Idle(time.Duration(20+i/7*270)*time.Second, windowtest.Last)} {
			if err := stdout.New(&log).Export(s.Window, s.Record); err != nil {
				t.Fatal(err)
			}
		}
	}
	return log.String()
}

const fleetLine = "report --label job=0 --task-label problem --node-memory 1GiB --node-cores 2 --oom-risk 5% "

func TestTheFleetsSection(t *testing.T) {
	log := jobLog(t)
	for flags, wants := range map[string][]string{
		"--fleet": {
			"8 sandboxes, from 2027-01-15 08:00:00 to", "Lifetime 30.0 s 5m 00s 5m 00s 5m 00s 8", `box-\x1b7 sort Lifetime 5m 00s 30.0 s 8`,
			"Sandboxes on 1.00 GiB and 2 cores", "Fit at 5% OOM risk 25 25 by memory alone 28 29", "CPU is the bound", "Too short for a risk of 5%",
		},
		"":                        {"8 sandboxes used", "Fit at 5% OOM risk"},
		"--json":                  {`"sandboxes": [`, `"fleet": {`, `"bound": "cpu"`},
		"--fleet --json":          {`{ "fleet": { "sandboxes": 8,`},
		"--fleet --from 1m":       {"1 sandbox, from", "Lifetime 5m 00s", "needs the memory of at least 3 sandboxes", "Not judged: 1 task"},
		"--fleet --node-cores=":   {"A full node needs 3 cores on average; --node-cores"},
		"--to 3s":                 {"3 sandboxes used", "Lifetime 30.0 s"},
		"--fleet --task-label no": {`no sandbox has the label "no"`},
	} {
		status, out, complaint := invoke(t, log, strings.Fields(fleetLine+flags+" -")...)
		for _, want := range wants {
			if status != 0 || !strings.Contains(strings.Join(strings.Fields(out), " "), want) || strings.Contains(out, "\x1b") {
				t.Errorf("%s: status %d, stderr %q, and %q is not in:\n%s", flags, status, complaint, want, out)
			}
		}
	}
	if _, out, _ := invoke(t, log, "report", "--json", "--label", "job=1", "-"); strings.Contains(out, `"fleet"`) {
		t.Error("one sandbox is a fleet")
	}
	for flags, cause := range map[string]string{
		"--oom-risk 5": "--oom-risk: ", "--node-memory 512": "write a unit", "--node-cores many": "--node-cores: ", "--task-label a=b": "--task-label: ",
		"--fleet --csv": "--fleet goes with", "--fleet --max-cpu 1s": "--fleet goes with", "--fleet --sandbox box": "--label",
	} {
		if status, out, complaint := invoke(t, log, strings.Fields("report - "+flags)...); status != 2 || out != "" || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, cause) {
			t.Errorf("%s: status %d, stdout %q, stderr %q", flags, status, out, complaint)
		}
	}
}

func TestACollectorAnswersForAJobAsALogDoesAndSaysWhatItLacks(t *testing.T) {
	log, address := jobLog(t), rig.FreeAddress(t)
	c, err := collector.Start(collector.Config{Data: t.TempDir(), Listen: []string{address}, Now: func() time.Time { return time.Unix(1.8e9+600, 0) }})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(routes.PartialHeader, "the \"latest\" \u009b may be lacking")
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	if status, _, complaint := invoke(t, log, "import", "--to", "http://"+address, "-"); status != 0 {
		t.Fatal(complaint)
	}
	for deadline := time.Now().Add(rig.Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var r report.Report
		if _, out, _ := invoke(t, "", "report", "--fleet", "--json", front.URL); json.Unmarshal([]byte(out), &r) == nil && r.Fleet.Pending == 0 {
			break
		}
	}
	for _, line := range []string{fleetLine + "--fleet", fleetLine + "--fleet --from 25s --to -1m", fleetLine, "flamegraph --format folded"} {
		_, want, _ := invoke(t, log, strings.Fields(line+" -")...)
		status, got, complaint := invoke(t, "", strings.Fields(line+" "+front.URL)...)
		if status != 0 || got != want || complaint != `sandprof: warning: the "latest" \u009b may be lacking`+"\n" {
			t.Errorf("%s: status %d, stderr %q:\n%s\nwant\n%s", line, status, complaint, got, want)
		}
	}
}
