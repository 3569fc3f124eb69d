package main

import (
	"os"
	"strings"
	"testing"
)

func TestCostFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	_, card, _ := invoke(t, "", "cards", "e2b")
	for name, text := range map[string]string{"ours.card": strings.Replace(card, "$0.000014", "$1", 1), "bad.card": strings.Replace(card, "$0.000014", "-1", 1)} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The sandbox ran for 2 s, which is $0.000092 at this size.
	const size, e2b = " --vcpus 2 --memory 4GiB", " --price e2b --vcpus 2 --memory 4GiB"
	for line, want := range map[string]struct {
		status         int
		out, complaint string
	}{
		"report -":                                       {0, "unknown, since the provider is unknown: give --price CARD --vcpus N --memory SIZE", ""},
		"report -" + e2b:                                 {0, "$0.0000920 ($0.0920 per 1,000 runs), an estimate on e2b, rates of 2026-12", ""},
		"report - --json" + e2b:                          {0, `"total_usd": 0.000092,`, ""},
		"report - --csv" + e2b:                           {0, "BilledCost,", ""},
		"report - --bill --price ours.card" + size:       {0, "cpu $4.00", ""},
		"report - --concurrency 1,000" + size:            {0, "$120,888.00", ""},
		"report - --max-cpu 1s --max-cost 1" + e2b:       {0, "Sandbox web", ""},
		"report - --max-cost $0.00005" + e2b:             {3, "Sandbox web", "over budget: the estimated cost is $0.0000920"},
		"report - --max-cost 1 --price e2b":              {3, "Sandbox web", "give --vcpus N --memory SIZE"},
		"report - --json --max-memory 1GiB":              {3, `"id": "web"`, "peak RSS: it was not measured"},
		"report - --price e2b --memory 1GB":              {2, "", "vCPU count, which could not be detected: give --vcpus N"},
		"report - --csv":                                 {2, "", "give --price CARD"},
		"report - --price e2c":                           {2, "", `did you mean "e2b"?`},
		"report - --price bad.card":                      {2, "", "bad.card:8: cpu: \"-1 per vCPU-second\" is negative"},
		"report - --price none.card":                     {2, "", "none.card: no such file"},
		"report - --memory 512":                          {2, "", "--memory: \"512\" is under 1 MB"},
		"report - --vcpus 0":                             {2, "", "--vcpus: \"0\" is not above 0"},
		"report - --concurrency 1,5":                     {2, "", "not a whole number"},
		"report - --csv --json":                          {2, "", "give one of"},
		"cards":                                          {0, "modal       request-or-use  2026-11     second-hand", ""},
		"flamegraph - --type cost --format folded" + e2b: {0, "[unused headroom] 0.000042\n", ""},
	} {
		status, out, complaint := invoke(t, logOf(t, "web"), strings.Fields(line)...)
		if status != want.status || !strings.Contains(out, want.out) || !strings.Contains(complaint, want.complaint) || (complaint == "") != (want.complaint == "") || (out == "") != (want.out == "") {
			t.Errorf("%s: status %d, output %q and %q; want %+v", line, status, out, complaint, want)
		}
	}
}
