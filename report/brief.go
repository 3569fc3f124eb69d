package report

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/window"
)

// briefBytes leaves room for an envelope within the 4,096 bytes that a pipe writes whole.
const briefBytes = 3500

// Brief returns what a script wants of a run, in under 3,500 bytes of JSON: the ending, the
// totals and peaks, and as many of the largest programs and functions as fit.
// CPU.ByProgram still sums to the total.
func (s Sandbox) Brief() Sandbox {
	var brief Sandbox
	for _, size := range [...]cut{{12, 256}, {8, 256}, {5, 160}, {3, 128}, {1, 64}, {0, 64}} {
		brief = size.sandbox(s)
		if text, err := json.Marshal(brief); err == nil && len(text) < briefBytes {
			break
		}
	}
	return brief
}

// cut is how many items each list keeps, and how many bytes each text.
type cut struct{ items, bytes int }

func (c cut) text(text string) string { return screen.ClipBytes(screen.Safe(text), c.bytes) }

func (c cut) counts(all map[string]uint64) (kept map[string]uint64) {
	for _, key := range first(slices.Sorted(maps.Keys(all)), c.items) {
		kept = counted(kept, c.text(key), all[key])
	}
	return kept
}

func (c cut) sandbox(s Sandbox) Sandbox {
	m := s.Memory
	brief := Sandbox{
		ID: c.text(s.ID), Tier: c.text(s.Tier), Runtime: c.text(s.Runtime), Provider: c.text(s.Provider), Labels: map[string]string{},
		Program: c.text(s.Program), ExitCode: s.ExitCode, ExitSignal: s.ExitSignal,
		OOMKilled: s.OOMKilled, OOMKillCount: s.OOMKillCount,
		WallSeconds: s.WallSeconds, IdleSeconds: s.IdleSeconds, PausedSeconds: s.PausedSeconds, UnobservedSeconds: s.UnobservedSeconds,
		CPU: CPU{TotalSeconds: s.CPU.TotalSeconds, AgentSeconds: s.CPU.AgentSeconds, ByProgram: map[string]float64{}},
		Memory: Memory{
			RSSPeakBytes: m.RSSPeakBytes, PSSPeakBytes: m.PSSPeakBytes, SandboxPeakBytes: m.SandboxPeakBytes,
			HeapHeldBytes: m.HeapHeldBytes, HeapLiveBytes: m.HeapLiveBytes, LimitBytes: m.LimitBytes,
		},
		Disk: s.Disk, Network: s.Network, Delivery: s.Delivery,
	}
	brief.Delivery.Waiting, brief.Delivery.Dropped = c.counts(s.Delivery.Waiting), c.counts(s.Delivery.Dropped)
	for _, key := range first(slices.Sorted(maps.Keys(s.Labels)), c.items) {
		brief.Labels[c.text(key)] = c.text(s.Labels[key])
	}

	for i, program := range s.Programs {
		name := window.OtherPrograms
		if i < c.items {
			name = c.text(program.Name)
		}
		brief.CPU.ByProgram[name] += program.CPUSeconds
	}
	for _, f := range first(s.Functions, min(c.items, 3)) {
		f.Name, f.File = c.text(f.Name), c.text(f.File)
		brief.Functions = append(brief.Functions, f)
	}
	for _, f := range first(s.Findings, min(c.items, 3)) {
		brief.Findings = append(brief.Findings, Finding{Kind: f.Kind, Tool: c.text(f.Tool), Message: c.text(f.Summary)})
	}
	for _, kill := range last(s.OOMKills, min(c.items, 1)) {
		kill.Program, kill.Stack = c.text(kill.Program), nil
		brief.OOMKills = append(brief.OOMKills, kill)
	}
	return brief
}
