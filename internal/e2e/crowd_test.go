package e2e

import (
	"slices"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

func leaksOf(got *report.Sandbox) []report.Finding {
	return slices.DeleteFunc(slices.Clone(got.Findings), func(f report.Finding) bool { return f.Kind != report.FindingLeak })
}

func crowded(t *testing.T, s *rig.Sandbox, way string) *report.Sandbox {
	t.Helper()
	if result := succeed(t, s, "sandprof-agent", "run", "--out", way, "--", "python3", "crowd.py", way); result.Stderr != "" {
		t.Errorf("%s printed %q", way, result.Stderr)
	}
	got := reportOf(t, s, way)
	if *got.Marks != (report.Marks{}) || slices.ContainsFunc(got.Tools, func(a report.Activity) bool { return a.Unclosed > 0 }) {
		t.Errorf("%s: the tools are %s, with the counts %s", way, asJSON(got.Tools), asJSON(got.Marks))
	}
	return got
}

func TestQuickCallsWithSmallObjectsAreToldApart(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		leaks := leaksOf(crowded(t, s, "quick"))
		if len(leaks) != 1 || leaks[0].Tool != "keeper" {
			t.Fatalf("the leaks are %s", asJSON(leaks))
		}
		wantNear(t, "bytes leaked by a call", float64(leaks[0].Evidence.BytesPerCall), 500*152, 0.2)
	})
}

func TestOverlappingCallsAreOnlySuspects(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		if leaks := leaksOf(crowded(t, s, "threads")); len(leaks) != 1 || leaks[0].Tool != "" || len(leaks[0].Evidence.Suspects) != 2 {
			t.Errorf("the leaks are %s", asJSON(leaks))
		}
		if leaks := leaksOf(crowded(t, s, "saw")); len(leaks) > 0 {
			t.Errorf("a sawtooth gives %s", asJSON(leaks))
		}
	})
}

func TestEveryCallIsCountedHoweverItIsMarked(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	addWorkloads(t, s)
	for way, calls := range map[string]int64{"reuse": 800, "socket": 20_000} {
		if got := crowded(t, s, way).Tools; len(got) != 1 || got[0].Calls != calls {
			t.Errorf("%s gives %s", way, asJSON(got))
		}
	}
}

func TestAMarkThroughAShellBelongsToItsCaller(t *testing.T) {
	t.Parallel()
	withWorkloads(t, func(t *testing.T, s *rig.Sandbox) {
		wantNear(t, "MiB retained", mebibytes(*toolOf(t, crowded(t, s, "shell"), "keep; er").RetainedBytes), 40, 0.2)
	})
}
