package e2e

import (
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

func needFlow(t *testing.T, name string, flow *report.Flow) *report.Flow {
	t.Helper()
	if flow == nil {
		t.Fatalf("the report has no %s bytes", name)
	}
	return flow
}

func TestDiskBytes(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		script := "python3 disk.py 64; true"
		if s.Place == rig.Runsc {
			// gVisor drops a process's counts when it ends, so they must be read while it lives.
			script = "python3 disk.py 64 sandprof-agent flush; true"
		}
		succeed(t, s, profiled("", "sh", "-c", script)...)
		got := reportOf(t, s, "out")
		calls := needFlow(t, "read and write", got.Calls)
		wantNear(t, "MiB written", mebibytes(calls.OutBytes), 64, 0.05)
		wantNear(t, "MiB read", mebibytes(calls.InBytes), 64, 0.05)

		// A tmpfs has no storage behind it, and gVisor counts none.
		if stored := truth(t, s, "truth")["write_bytes"]; stored > 0 {
			wantNear(t, "MiB stored", mebibytes(needFlow(t, "disk", got.Disk).OutBytes), stored/mebibyte, 0.05)
		} else if s.Place == rig.Runsc && (got.Disk != nil || len(notesOn(got, "disk")) == 0) {
			t.Errorf("disk is %s with notes %s, want no figure and a reason", asJSON(got.Disk), asJSON(got.Notes))
		}
	})
}

func TestNetworkBytesLeaveOutLoopback(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		peer := rig.New(t, rig.Native)
		addWorkloads(t, peer)
		s.Network, peer.Network = rig.Link(t)
		peer.Start(t, "python3", "network.py", "serve", rig.FarAddress).Await(t, "listening")
		succeed(t, s, profiled("", "python3", "network.py", "call", rig.FarAddress)...)

		// Headers and acknowledgements come on top.
		got := needFlow(t, "network", reportOf(t, s, "out").Network)
		wantBetween(t, "MiB sent", mebibytes(got.OutBytes), 4, 4*1.25)
		wantBetween(t, "MiB received", mebibytes(got.InBytes), 8, 8*1.25)
	})
}
