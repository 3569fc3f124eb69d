package report

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sandprof/sandprof/report/internal/screen"
	"github.com/sandprof/sandprof/window"
)

// briefBytes leaves room for an envelope within the 4,096 bytes that a pipe writes whole.
const briefBytes = 3500

// Brief returns a copy whose JSON is under 3,500 bytes. It keeps the totals, and as
// many of the largest programs and functions as fit; CPU.ByProgram still sums to the total.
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

func (c cut) sandbox(s Sandbox) Sandbox {
	brief := s
	brief.ID, brief.Tier, brief.Provider, brief.Program = c.text(s.ID), c.text(s.Tier), c.text(s.Provider), c.text(s.Program)
	brief.Labels, brief.Delivery.Dropped = map[string]string{}, map[string]uint64{}
	for _, key := range first(slices.Sorted(maps.Keys(s.Labels)), c.items) {
		brief.Labels[c.text(key)] = c.text(s.Labels[key])
	}
	for _, export := range first(slices.Sorted(maps.Keys(s.Delivery.Dropped)), c.items) {
		brief.Delivery.Dropped[c.text(export)] += s.Delivery.Dropped[export]
	}

	brief.CPU.ByProgram, brief.CPU.WithoutFunction, brief.Programs = map[string]float64{}, nil, nil
	for i, program := range s.Programs {
		name := window.OtherPrograms
		if i < c.items {
			name = c.text(program.Name)
		}
		brief.CPU.ByProgram[name] += program.CPUSeconds
	}
	brief.Functions, brief.Notes = nil, nil
	for _, f := range first(s.Functions, c.items/2) {
		f.Name, f.File = c.text(f.Name), c.text(f.File)
		brief.Functions = append(brief.Functions, f)
	}
	for _, note := range first(s.Notes, c.items/2) {
		brief.Notes = append(brief.Notes, Note{Topic: c.text(note.Topic), Reason: c.text(note.Reason)})
	}
	brief.OOMKills = nil
	for _, kill := range last(s.OOMKills, min(c.items, 1)) {
		kill.Program, kill.Stack = c.text(kill.Program), nil
		brief.OOMKills = append(brief.OOMKills, kill)
	}

	m := &brief.Memory
	m.RSS, m.PSS, m.Heap, m.Sandbox = c.gauge(m.RSS), c.gauge(m.PSS), c.gauge(m.Heap), c.gauge(m.Sandbox)
	m.Classes, m.WorkingSet, m.Cache, m.Tmpfs = nil, nil, nil, nil
	brief.Histograms, brief.Trend = Histograms{}, nil
	brief.Tools, brief.Findings = []Tool{}, []Finding{}
	return brief
}

func (c cut) gauge(g *Gauge) *Gauge {
	if g == nil || c.items == 0 {
		return nil
	}
	short := *g
	short.Source, short.PeakProgram = c.text(g.Source), c.text(g.PeakProgram)
	return &short
}
