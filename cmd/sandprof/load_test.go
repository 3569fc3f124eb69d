package main

import (
	"encoding/json"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
)

func TestLoadsTotalsAreThoseOfTheCollector(t *testing.T) {
	const token = "sixteen-letters-or-more"
	dir := t.TempDir()
	address := "unix://" + filepath.Join(dir, "s")
	c, err := collector.Start(collector.Config{Data: dir, Listen: []string{address}, Token: token})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	t.Setenv("SANDPROF_TOKEN", token)
	for job, batch := range map[string]string{"agents": "1", "batches": "16"} {
		status, out, complaint := invoke(t, logOf(t, "web"), "load", "--to", address, "--job", job, "--batch", batch, "--sandboxes=5", "--life=2m", "--backfill", "--json", "-")
		var printed struct {
			Acknowledged struct {
				Windows, Sandboxes int
				CPU                float64 `json:"cpu_seconds"`
			}
		}
		if err := json.Unmarshal([]byte(out), &printed); status != 0 || err != nil {
			t.Fatal(status, err, complaint)
		}
		var stored report.Report
		if _, out, complaint := invoke(t, "", "report", "--json", "--label", "job="+job, address); json.Unmarshal([]byte(out), &stored) != nil {
			t.Fatal(complaint)
		}
		left := printed.Acknowledged
		for _, s := range stored.Sandboxes {
			left.Sandboxes, left.Windows, left.CPU = left.Sandboxes-1, left.Windows-int(s.Delivery.Windows), left.CPU-s.CPU.TotalSeconds
		}
		if printed.Acknowledged.Sandboxes != 5 || left.Sandboxes != 0 || left.Windows != 0 || math.Abs(left.CPU) > 1e-3 {
			t.Errorf("as %s, %+v was acknowledged, and the collector lacks %+v", job, printed.Acknowledged, left)
		}
	}
	if _, out, _ := invoke(t, logOf(t, "web"), "load", "--to", address, "--backfill", "--sandboxes=2", "--max-windows=3", "-"); !strings.Contains(out, "Acknowledged            3 ") || !strings.Contains(out, "Stopped early: max-windows") {
		t.Errorf("got:\n%s", out)
	}
}

func TestLoadSaysWhatIsWrongInOneLine(t *testing.T) {
	nowhere := "unix://" + filepath.Join(t.TempDir(), "s")
	t.Setenv("SANDPROF_TO", nowhere)
	for line, cause := range map[string]string{
		"-":                                   "needs --to URL",
		"--to TO":                             "and a SOURCE",
		"--to ftp://x -":                      "--to: ",
		"--to TO --sandboxes 0 -":             "--sandboxes: 0 is outside 1 to",
		"--to TO --batch -1 -":                "--batch: -1 is outside",
		"--to TO --busy 120% -":               "--busy",
		"--to TO --life 90d -":                "30 days at most",
		"--to TO --job \x01 -":                "--job",
		"--to TO --backfill --sandboxes 1 - ": "check that a server listens there",
	} {
		status, _, complaint := invoke(t, logOf(t, "web"), strings.Fields("load "+strings.ReplaceAll(line, "TO", nowhere))...)
		if status == 0 || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, cause) {
			t.Errorf("load %s: status %d and %q, want %q", line, status, complaint, cause)
		}
	}
	_, help, _ := invoke(t, "", "load", "--help")
	for line := range strings.Lines(help) {
		if rest, ok := strings.CutPrefix(line, "  --"); ok && !strings.HasPrefix(rest, "config ") && !settings.IsKey(strings.Fields(rest)[0]) {
			t.Errorf("other commands would refuse the key of %s", line)
		}
	}
}
