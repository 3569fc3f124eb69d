package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// No namespace has a wall clock of its own, so the agent and its collector run in an emulated machine.
func TestFaultsOfTheClockCostNoWindowAndAddNoTime(t *testing.T) {
	t.Parallel()
	eachSeed(t, func(t *testing.T, seed uint64) {
		t.Parallel()
		random, s := rand.New(rand.NewPCG(seed, 1)), rig.New(t, rig.Native)
		var script strings.Builder
		steps, forward := []int{-random.IntN(20) - 5, -random.IntN(86_400) - 60, random.IntN(20) + 5, random.IntN(86_400) + 60}, 0
		random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
		for _, step := range steps {
			fmt.Fprintf(&script, "i=0; while [ $((i += 1)) -lt %d ]; do :; done; sleep 0.%d\n", 500+random.IntN(2000), random.IntN(4))
			// The flush keeps two steps from passing for one.
			fmt.Fprintf(&script, "date -s @$(($(date +%%s) + %d)) >/dev/null; sandprof-agent flush\n", step)
			forward += max(step, 0)
		}
		t.Logf("TEST_FAULT_SEEDS=%d steps the clock by %v s", seed, steps)
		console := rig.VM{Files: map[string]string{"/bin/sandprof": filepath.Join(s.Tools[0], "sandprof")}}.Run(t, `
			sandprof collect --data data --probe none 2>collector.log &
			until grep -qs listening collector.log; do sleep 0.2; done
			read began _ </proc/uptime
			sandprof-agent run --id box --out out --export stdout --endpoint http://127.0.0.1:4318 -- sh -c '`+script.String()+`
				read -r stat </proc/$$/stat; set -- $stat; echo "ticks $((${14} + ${15} + ${16} + ${17}))"; exit 7'
			status=$?; read ended _ </proc/uptime; echo "status $status from $began to $ended"
			for source in out http://127.0.0.1:4318; do echo "report $(sandprof report --json $source | tr -d ' \n')"; done`)

		logged, err := tryReport(s, console, "-")
		must(t, err)
		var ticks, status, began, ended float64
		all := []report.Sandbox{*logged}
		for line := range strings.Lines(console) {
			_, _ = fmt.Sscanf(line, "ticks %g", &ticks)
			_, _ = fmt.Sscanf(line, "status %g from %g to %g", &status, &began, &ended)
			if text, ok := strings.CutPrefix(line, "report "); ok {
				var whole report.Report
				must(t, json.Unmarshal([]byte(text), &whole))
				all = append(all, whole.Sandboxes...)
			}
		}
		if status != 7 || len(all) != 3 {
			t.Fatalf("want status 7 and a report from the folder and the collector:\n%s", console)
		}
		for i, name := range []string{"stdout", "file", "otlp"} {
			got := &all[i]
			if wantExitCode(t, got, 7); asJSON(got.Delivery) != asJSON(report.Delivery{Windows: logged.Delivery.Windows, Branches: 1}) {
				t.Errorf("%s has %s, and the log %s", name, asJSON(got.Delivery), asJSON(logged.Delivery))
			}
			// Each of the four counters hides up to a tick, and the shell has yet to end.
			wantBetween(t, "CPU in "+name, got.CPU.TotalSeconds, ticks/100*0.98, ticks/100*1.02+0.15)
			wantBetween(t, "wall time in "+name, got.WallSeconds, logged.WallSeconds*0.99, ended-began)
			// date drops the fraction of a second, and takes time itself.
			wantBetween(t, "paused time in "+name, got.PausedSeconds, float64(forward)-2-(ended-began), float64(forward)+ended-began)
		}
	})
}
