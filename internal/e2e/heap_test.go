package e2e

import (
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

func TestFragmentedAndLiveHeapsAreToldApart(t *testing.T) {
	t.Parallel()
	for _, place := range []rig.Place{rig.Native, rig.Runsc} {
		for _, shape := range []string{"200 100", "200 1", "20000 100", "20000 1", "500000 1", "2000 100 thread"} {
			t.Run(string(place)+" "+shape, func(t *testing.T) {
				s := rig.New(t, place)
				addWorkloads(t, s)
				succeed(t, s, profiled("", append([]string{"python3", "fragment.py"}, strings.Fields(shape)...)...)...)
				got, live := reportOf(t, s, "out"), truth(t, s, "truth")["live"]/mebibyte
				wantNear(t, "MiB held", mebibytes(got.Memory.HeapHeldBytes), 200, 0.1)
				slack := max(10, 0.15*live)
				wantBetween(t, "MiB live", mebibytes(got.Memory.HeapLiveBytes), max(live-slack, 1), live+slack)
				if found := findingOf(got, report.FindingFragmentation) != nil; found != (live < 100) || findingOf(got, report.FindingLeak) != nil {
					t.Errorf("with %.0f MiB live, the findings are %s", live, asJSON(got.Findings))
				}
			})
		}
	}
}

func TestAnAllocatorThatCannotBeReadIsUnknown(t *testing.T) {
	t.Parallel()
	s := rig.New(t, rig.Native)
	succeed(t, s, profiled("--no-node-hook", rig.Need(t, "node"), "-e", `
		const kept = Array.from({ length: 2e6 }, (_, i) => ({ i }));
		setTimeout(() => kept.length, 2000)`)...)
	got := reportOf(t, s, "out")
	m := got.Memory
	if m.HeapHeldBytes < 50*mebibyte || m.HeapLiveBytes != 0 || m.Live != nil || len(m.Allocators) == 0 || m.Allocators[0].Name != "unknown" ||
		len(notesOn(got, string(window.TopicLiveHeap))) != 1 {
		t.Errorf("memory is %s, with the notes %s", asJSON(m), asJSON(got.Notes))
	}
}
