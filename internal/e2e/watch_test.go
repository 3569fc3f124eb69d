package e2e

import (
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// watch profiles watched.py from beside it, while an awk process that is no part of its tree also works.
func watch(t *testing.T, s *rig.Sandbox, access, flags string) *report.Sandbox {
	rig.Need(t, "awk")
	s.Isolated = true // The agent must see no process but the test's.
	succeed(t, s, "sh", "-ec", `mkfifo to from
		python3 watched.py `+access+` <to >from & target=$!
		exec 3>to 4<from
		read started <&4
		sandprof-agent watch --out out `+flags+` 3>&- & agent=$!
		until sandprof-agent flush 2>/dev/null; do kill -0 $agent; sleep 0.1; done
		echo >&3
		awk 'BEGIN { while (i++ < 30000000); }'
		read worked <&4
		kill $agent
		wait $agent || [ $? = 143 ]`)

	got, want := reportOf(t, s, "out"), truth(t, s, "truth")
	wantBetween(t, "CPU of python3", got.CPU.ByProgram["python3"], want["watched"]*0.98, want["cpu"]*1.02)
	if got.Delivery.Unfinished != 0 || got.Memory.RSSPeakBytes == 0 {
		t.Errorf("want a finished stream with memory figures, got %s", asJSON(got))
	}
	return got
}

func TestWatchOneTree(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		if got := watch(t, s, "readable", "--pid $target"); len(got.CPU.ByProgram) != 1 {
			t.Errorf("programs are %s, want only python3", asJSON(got.CPU.ByProgram))
		}
		wantBetween(t, "seconds under burn", stacksOf(t, s).under("burn"), 1.7, 2.3)
	})
}

func TestWatchWholeSandboxWithAnUnreadableSibling(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		dropPrivileges(t, s)
		got := watch(t, s, "unreadable", "")
		if got.CPU.ByProgram["awk"] == 0 {
			t.Errorf("programs are %s, want awk too", asJSON(got.CPU.ByProgram))
		}
		if notes := asJSON(notesOn(got, "stacks")); !strings.Contains(notes, "permission") || !strings.Contains(notes, "run") {
			t.Errorf("notes on stacks are %s, want a denied permission and the advice to use run", notes)
		}
	})
}

func TestWatchEndsWithItsTarget(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		s.Isolated = true
		succeed(t, s, "sh", "-ec", `python3 burn.py & target=$!
			sandprof-agent watch --out out --pid $target & agent=$!
			until sandprof-agent flush 2>/dev/null; do kill -0 $agent; sleep 0.1; done
			touch stop
			wait $target $agent`)
		if got := reportOf(t, s, "out").Delivery; got.Unfinished != 0 {
			t.Errorf("delivery is %s, want a finished stream", asJSON(got))
		}
	})
}
