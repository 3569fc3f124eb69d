package report

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/price"
	"github.com/sandprof/sandprof/window"
)

// Metering is all that a sandbox's bill depends on, but for the prices.
type Metering struct {
	Provider string `json:"provider,omitempty"`
	// Size is what was detected.
	Size  price.Size  `json:"size,omitzero"`
	Usage price.Usage `json:"usage"`
	// PeakBytes is the highest memory so far, on the basis of Usage.
	PeakBytes int64 `json:"peak_bytes,omitempty"`
	Needs     Needs `json:"needs,omitzero"`
	// Marked is for advice, and only Metered sets it.
	Marked MarkedTime `json:"marked,omitzero"`
}

// Metered is Build for what window.Resolve or window.Gather has sorted out, with each sandbox's Metering, which Price needs.
func Metered(streams []*window.Stream, corrupt int, backlogs ...window.Backlog) *Report {
	r, own := ofStreams(streams, corrupt, backlogs...), map[string][]*window.Stream{}
	for _, stream := range streams {
		own[stream.Sandbox.ID] = append(own[stream.Sandbox.ID], stream)
	}
	for i := range r.Sandboxes {
		s := &r.Sandboxes[i]
		s.Metering = Meter(own[s.ID], 0)
		s.Metering.Marked = markedTime(s, own[s.ID])
	}
	return r
}

// Meter measures one sandbox, of which there must be a stream. It reads no stacks. For a sandbox
// that is metered a stretch at a time, earlierPeak is the PeakBytes of the stretch before.
func Meter(streams []*window.Stream, earlierPeak int64) *Metering {
	guests, hosts := window.Sides(streams)
	b := newBooks(newHistory(guests), hosts)
	m := &Metering{Provider: b.latest(func(*window.Window) bool { return true }).Sandbox.Provider, Size: b.size(), Needs: b.needs()}
	if len(b.outside) > 0 {
		m.Provider = cmp.Or(b.outside[len(b.outside)-1].Sandbox.Provider, m.Provider)
	}
	b.countTime(&m.Usage)
	b.countCPU(&m.Usage)
	m.PeakBytes = b.countMemory(&m.Usage, earlierPeak)
	b.countEgress(&m.Usage)
	if m.Provider == "blaxel" || m.Provider == "sprites" {
		m.Usage.IdleGaps = nil // their standby is in the paused time already
	}
	return m
}

// size believes the host over the guest. A guest's processors and MemTotal are its own only in a microVM: elsewhere they are its host's.
func (b *books) size() (size price.Size) {
	for _, w := range slices.Backward(b.outside) {
		from, levels := "the provider", w.Host.Levels
		if w.Host.Source == window.SourceHost {
			from = "the host"
		}
		size = size.Or(sizeFrom(from, cmp.Or(float64(w.Sandbox.CPULimit)/1000, float64(w.Sandbox.CPUs)),
			cmp.Or(levels[window.LevelRAM], levels[window.LevelMemoryLimit]), levels[window.LevelDiskLimit]))
	}
	if p := b.latest(func(w *window.Window) bool { return w.Foreign == "" && w.Evicted == nil }); p.Window != nil {
		if p.Sandbox.Tier == string(platforms.MicroVM) {
			size = size.Or(sizeFrom("the VM's processors", float64(p.Sandbox.CPUs), 0, 0))
			size = size.Or(sizeFrom("the VM's MemTotal, rounded up", 0, installed(p.Memory.Machine), 0))
		}
		size = size.Or(sizeFrom("the cgroup's limit", float64(p.Sandbox.CPULimit)/1000, p.Memory.Limit, 0))
	}
	return size
}

func sizeFrom(from string, vcpus float64, memory, disk int64) price.Size {
	return price.Size{
		VCPUs: vcpus, MemoryBytes: memory, DiskBytes: disk,
		VCPUsFrom: when(vcpus > 0, from), MemoryFrom: when(memory > 0, from), DiskFrom: when(disk > 0, from),
	}
}

// installed adds back the few percent that a kernel keeps out of MemTotal.
func installed(memTotal int64) int64 {
	if memTotal <= 0 {
		return 0
	}
	step := max(int64(1)<<bits.Len64(uint64(memTotal-1))/16, 64*mebibyte)
	return (memTotal + step - 1) / step * step
}
