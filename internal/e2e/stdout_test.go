package e2e

import (
	"math"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestStdoutExportBesideAFlood(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		log := succeed(t, s, profiled("--rate 500 --idle-window 2s --export file --export stdout", "python3", "flood.py")...).Stdout

		exported := 0
		for line := range strings.Lines(log) {
			if strings.HasPrefix(line, `{"sandprof":`) {
				exported += len(line)
				if len(line) > 4096 {
					t.Errorf("a line of %d bytes is more than a pipe keeps whole", len(line))
				}
			}
		}
		wantBetween(t, "KiB exported", float64(exported)/1024, 100, math.Inf(1))

		fromLog, err := tryReport(s, log, "-")
		must(t, err)
		fromFiles := reportOf(t, s, "out")
		if asJSON(fromLog) != asJSON(fromFiles) || fromLog.Delivery.Corrupt != 0 || fromLog.Delivery.Unfinished != 0 {
			t.Errorf("want one complete report, but the log gives\n%s\nand the folder\n%s", asJSON(fromLog), asJSON(fromFiles))
		}

		t.Run("jq", func(t *testing.T) {
			jq := exec.Command(rig.Need(t, "jq"), "--raw-input", `fromjson? | select(.sandprof? == "summary") | .cpu.total_seconds`)
			jq.Stdin = strings.NewReader(log)
			output, err := jq.Output()
			must(t, err)
			seconds, err := strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
			must(t, err)
			wantNear(t, "CPU in the summary", seconds, fromFiles.CPU.TotalSeconds, 0.001)
		})
	})
}
