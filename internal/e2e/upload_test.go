package e2e

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

func TestGoProgramsThatProfileThemselves(t *testing.T) {
	t.Parallel()
	tools := rig.Dir(t)
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(tools, "selfprofiled"), "./testdata/runtimes/selfprofiled")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	// Each sandbox has its own loopback.
	const address = "127.0.0.1:6060"
	sandbox := func(t *testing.T, place rig.Place) *rig.Sandbox {
		s := rig.New(t, place)
		s.Tools = append(s.Tools, tools)
		addWorkloads(t, s)
		return s
	}

	for _, c := range []struct {
		mode, flags, source string
		place               rig.Place
	}{
		{"import", "", "goprofile", rig.Runsc},
		{"scrape", "--go-pprof " + address, "net/http/pprof", rig.Runsc},
		{"sdk", "--uploads " + address, "Pyroscope SDK", rig.Runc},
	} {
		t.Run(c.mode, func(t *testing.T) {
			s, command := sandbox(t, c.place), []string{"selfprofiled", c.mode, address}
			if c.mode != "import" {
				command = append([]string{"env", "SANDPROF_AGENT=none"}, command...)
			}
			// Its heap is read from a flush while it lives, since the launcher outlives it. A failure, or any other output, goes to stderr.
			const script = `mkfifo flushed; { "$@" || echo "status $?" >&2; } <flushed | while read -r line || [ -n "$line" ]; do
				[ "$line" = done ] || echo "$line" >&2; sandprof-agent flush; cp -r out/. alive; echo; done >flushed`
			command = append([]string{"sh", "-c", script, "sh"}, command...)
			if result := succeed(t, s, profiled(c.flags, measured(command...)...)...); result.Stdout+result.Stderr != "" {
				t.Errorf("the streams have %q and %q", result.Stdout, result.Stderr)
			}
			got := wantBalancedBooks(t, s)
			wantSelfProfiledSplit(t, s)
			if text := asJSON(got.Programs); !strings.Contains(text, c.source) {
				t.Errorf("no program's stacks are from %s: %s", c.source, text)
			}
			wantBetween(t, "MiB that hoard allocated", 1e9*stacksOf(t, s, "--type", "alloc", "out").under("main.hoard")/mebibyte, 16, 48)
			if c.mode == "sdk" {
				return
			}
			allocators := reportOf(t, s, "alive").Memory.Allocators
			if !slices.ContainsFunc(allocators, func(a report.Allocator) bool { return a.Name == "Go" && *a.LiveBytes > 16*mebibyte }) {
				t.Errorf("Go's heap is not among %s", asJSON(allocators))
			}
		})
	}

	for _, mode := range []string{"exec", "own"} {
		t.Run("the import leaves alone: "+mode, func(t *testing.T) {
			if result := succeed(t, sandbox(t, rig.Runc), profiled("", "selfprofiled", mode)...); result.Stdout+result.Stderr != "survived\n" {
				t.Errorf("the streams have %q and %q", result.Stdout, result.Stderr)
			}
		})
	}
}

func wantSelfProfiledSplit(t *testing.T, s *rig.Sandbox) {
	t.Helper()
	all, split := stacksOf(t, s), truth(t, s, "split")
	heavy, light := all.under("main.heavy"), all.under("main.light")
	want := 100 * split["heavy"] / sum(split)
	wantBetween(t, "percent in heavy", 100*heavy/(heavy+light), want-5, want+5)
	// The last second may fall in a window of its own, which no profile reaches.
	wantBetween(t, "seconds in both", heavy+light, sum(split)-1.25, sum(all))
}
