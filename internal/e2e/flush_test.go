package e2e

import (
	"syscall"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// A window that nothing closes early lasts 10 s, so a shorter one was flushed.
const flushedWithin = 9

func anyWindow(*report.Sandbox) bool { return true }

func TestFlushAtHalfTheIdleWindow(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		p := s.Start(t, profiled("--idle-window 2s", "python3", "burn.py")...)
		got := awaitReport(t, s, p, "4 s of windows", func(now *report.Sandbox) bool { return now.WallSeconds >= 4 })
		wantBetween(t, "seconds in a window", got.WallSeconds/float64(got.Delivery.Windows), 0, 1.1)
	})
}

func TestFlushOnFallingIdle(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		p := s.Start(t, profiled("--idle-window 1h", "sh", "-c", "python3 burn.py 0.5; exec cat")...)
		got := awaitReport(t, s, p, "the work", func(now *report.Sandbox) bool { return now.CPU.TotalSeconds >= 0.5 })
		wantBetween(t, "seconds until it was flushed", got.WallSeconds, 0, flushedWithin)
	})
}

func TestFlushOnSIGTERM(t *testing.T) {
	t.Parallel()
	terminate := func(t *testing.T, s *rig.Sandbox, script string) *rig.Process {
		p := s.Start(t, profiled("--idle-window 2m", "sh", "-c", script)...)
		p.Await(t, "burning")
		must(t, p.Signal(syscall.SIGTERM))
		return p
	}
	t.Run("that ends the workload", func(t *testing.T) {
		withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
			wantStatus(t, terminate(t, s, "exec python3 burn.py").Wait(t), 143)
			got := reportOf(t, s, "out")
			wantExitCode(t, got, 143)
			if got.Delivery.Unfinished != 0 || got.CPU.TotalSeconds < 0.3 {
				t.Errorf("%.2f s of CPU with delivery %s, want all of the run", got.CPU.TotalSeconds, asJSON(got.Delivery))
			}
		})
	})
	// SIGKILL usually follows, so the data must be safe before the workload ends.
	t.Run("that the workload ignores", func(t *testing.T) {
		withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
			p := terminate(t, s, "trap '' TERM; exec python3 burn.py")
			wantBetween(t, "seconds until the flush", awaitReport(t, s, p, "a window", anyWindow).WallSeconds, 0, flushedWithin)
		})
	})
}

func TestFlushCommandReturnsOnceTheDataIsOut(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		succeed(t, s, profiled("", "sh", "-ec", "python3 burn.py 0.5; sandprof-agent flush; cp -R out copy")...)
		wantBetween(t, "CPU in the copy", reportOf(t, s, "copy").CPU.TotalSeconds, 0.5, reportOf(t, s, "out").CPU.TotalSeconds)
	})
}
