package e2e

import (
	"fmt"
	"math"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestEightOverlappingRuns(t *testing.T) {
	t.Parallel()
	const runs = 8
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		// Each run also keeps a log of its own, which shows what it alone saw.
		succeed(t, s, measured("sh", "-c", fmt.Sprintf(`for i in $(seq %[1]d); do
			sandprof-agent run --out out --export file --export stderr -- \
				python3 measure.py truth$i python3 together.py %[1]d 2>log$i &
		done; wait`, runs))...)

		var cpu, longest, sandboxPeak float64
		for i := 1; i <= runs; i++ {
			figures := truth(t, s, fmt.Sprint("truth", i))
			cpu += figures["cpu"]
			longest = max(longest, figures["wall"])
			sandboxPeak = max(sandboxPeak, mebibytes(reportOf(t, s, fmt.Sprint("log", i)).Memory.SandboxPeakBytes))
		}
		got := reportOf(t, s, "out")
		if got.Runs != runs || got.Delivery.Missing != 0 || got.Delivery.Corrupt != 0 {
			t.Errorf("%d runs with delivery %s, want %d complete ones", got.Runs, asJSON(got.Delivery), runs)
		}
		wantNear(t, "total CPU", got.CPU.TotalSeconds, cpu, 0.02)
		wantBetween(t, "wall seconds", got.WallSeconds, longest*0.98, truth(t, s, "truth")["wall"])
		wantBetween(t, "MiB of sandbox memory", mebibytes(got.Memory.SandboxPeakBytes), runs*30, sandboxPeak)
		wantBetween(t, "MiB of RSS", mebibytes(got.Memory.RSSPeakBytes), runs*30, math.Inf(1))
	})
}

func TestNestedRunsCountOnce(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		inner := profiled("", "python3", "measure.py", "inner", "sh", "-c", "python3 burn.py 2; exit 6")
		wantStatus(t, s.Run(t, profiled("", measured(inner...)...)...), 6)

		got := reportOf(t, s, "out")
		wantExitCode(t, got, 6)
		// The inner agent's own CPU lies between the two measurements.
		wantBetween(t, "total CPU", got.CPU.TotalSeconds, truth(t, s, "inner")["cpu"]*0.98, truth(t, s, "truth")["cpu"]*1.02)
		wantBetween(t, "seconds under burn", stacksOf(t, s).under("burn"), 1.7, 2.3)
	})
}
