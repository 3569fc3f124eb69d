package e2e

import (
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// Natively the sandbox is the whole machine, so only the other places can check its memory.

func TestSpikeInAnIdleStretch(t *testing.T) {
	t.Parallel()
	profileSpike := func(t *testing.T, s *rig.Sandbox, secondsHeld string) report.Memory {
		succeed(t, s, profiled("", "python3", "spike.py", "300", secondsHeld)...)
		got := reportOf(t, s, "out").Memory
		wantNear(t, "MiB of RSS above the idle level", mebibytes(got.RSSPeakBytes)-truth(t, s, "truth")["idle_rss"]/mebibyte, 300, 0.08)
		if got.RSS == nil || got.RSS.PeakProgram != "python3" {
			t.Errorf("RSS is %s, want a peak caused by python3", asJSON(got.RSS))
		}
		return got
	}
	t.Run("freed at once", func(t *testing.T) {
		withWorkloads(t, func(t *testing.T, s *rig.Sandbox) { profileSpike(t, s, "0") })
	})
	t.Run("held for half a second", func(t *testing.T) {
		withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
			if got := profileSpike(t, s, "0.5"); s.Place != rig.Native {
				sandbox := needGauge(t, "sandbox", got.Sandbox)
				wantNear(t, "MiB of sandbox memory above the idle level", mebibytes(sandbox.PeakBytes-sandbox.LastBytes), 300, 0.08)
			}
		})
	})
}

func needGauge(t *testing.T, name string, gauge *report.Gauge) *report.Gauge {
	t.Helper()
	if gauge == nil {
		t.Fatalf("the report has no %s memory", name)
	}
	return gauge
}

// holdUntil runs a workload that holds memory until its input ends, which it does once the report shows enough.
func holdUntil(t *testing.T, s *rig.Sandbox, what string, shows func(report.Memory) bool, workload ...string) *report.Sandbox {
	p := s.Start(t, profiled("--idle-window 2s", workload...)...)
	p.Await(t, "holding")
	awaitReport(t, s, p, what, func(now *report.Sandbox) bool { return shows(now.Memory) })
	must(t, p.Stdin.Close())
	wantStatus(t, p.Wait(t), 0)
	return reportOf(t, s, "out")
}

func TestForkedCopiesCountOnce(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		got := holdUntil(t, s, "nine copies in RSS", func(memory report.Memory) bool {
			return memory.RSSPeakBytes >= 9*200*mebibyte && (s.Place == rig.Runsc || memory.PSSPeakBytes >= 200*mebibyte)
		}, "python3", "hold.py", "200", "8")

		if s.Place != rig.Native {
			// The agent and the interpreters are in it too, and their size is not what is tested.
			empty := rig.New(t, s.Place)
			addWorkloads(t, empty)
			bare := holdUntil(t, empty, "a reading", func(memory report.Memory) bool { return memory.SandboxPeakBytes > 0 }, "python3", "hold.py", "0", "8")
			wantBetween(t, "MiB of sandbox memory", mebibytes(got.Memory.SandboxPeakBytes), 200, mebibytes(bare.Memory.SandboxPeakBytes)+220)
		}
		if s.Place != rig.Runsc {
			wantBetween(t, "MiB of PSS", mebibytes(got.Memory.PSSPeakBytes), 200, 240)
		} else if got.Memory.PSS != nil || len(notesOn(got, "pss")) == 0 {
			t.Errorf("PSS is %s with notes %s; gVisor's is not real, so want none and a reason", asJSON(got.Memory.PSS), asJSON(got.Notes))
		}
		if got.Memory.Heap != nil {
			wantBetween(t, "MiB of heap", mebibytes(got.Memory.Heap.PeakBytes), 0, 280)
		}
	})
}

func TestThreeKindsOfMemoryAreApart(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		script := "exec python3 hold.py 100 0"
		if s.Place != rig.Native {
			script = "head -c 64M /dev/zero >/dev/shm/file && " + script
		}
		if s.Place == rig.Runc {
			s.MemoryLimit = 512 * mebibyte
		}
		got := holdUntil(t, s, "the heap", func(memory report.Memory) bool {
			return memory.Heap != nil && memory.Heap.PeakBytes >= 100*mebibyte
		}, "sh", "-c", script).Memory

		wantBetween(t, "MiB of heap", mebibytes(got.Heap.PeakBytes), 100, 120)
		wantBetween(t, "MiB of RSS", mebibytes(got.RSSPeakBytes), 100, 140)
		if s.Place != rig.Native {
			wantBetween(t, "MiB of sandbox memory", mebibytes(got.SandboxPeakBytes), 164, 240)
			wantNear(t, "MiB of tmpfs", mebibytes(needGauge(t, "tmpfs", got.Tmpfs).PeakBytes), 64, 0.08)
		}
		if s.Place == rig.Runc && got.LimitBytes != s.MemoryLimit {
			t.Errorf("the limit is %d, want %d", got.LimitBytes, s.MemoryLimit)
		}
		for name, gauge := range map[string]*report.Gauge{"RSS": got.RSS, "heap": got.Heap, "sandbox": got.Sandbox} {
			if needGauge(t, name, gauge).Source == "" {
				t.Errorf("%s memory does not name its source", name)
			}
		}
	})
}

func TestPlainSIGKILLIsNoOOMKill(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		if s.Place == rig.Runc {
			s.MemoryLimit = 200 * mebibyte
		}
		wantStatus(t, s.Run(t, profiled("", "python3", "grow.py", "50")...), 137)

		got := reportOf(t, s, "out")
		wantExitCode(t, got, 137)
		// Only a cgroup can vouch that there was none; elsewhere the answer may be absent.
		if got.OOMKilled == nil && s.Place == rig.Runc || got.OOMKilled != nil && *got.OOMKilled {
			t.Errorf("oom_killed is %s", asJSON(got.OOMKilled))
		}
	})
}
