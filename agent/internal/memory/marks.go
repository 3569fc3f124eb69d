package memory

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/tree"
)

// Refresh makes the next Update read what it would otherwise put off, since a call begins or ends there.
func (m *Meter) Refresh() { m.refresh = true }

// PeakOf is the highest RSS of a process between the last two looks.
func (m *Meter) PeakOf(p *tree.Process) int64 {
	if r := m.residents[p]; r != nil {
		return r.peak
	}
	return p.RSS
}

// Outline is what one of a process's allocators holds at this moment, if that can be told.
func (m *Meter) Outline(now time.Duration, p *tree.Process, allocator string) heap.Share {
	// Less than this is a shell, or a program that has only just started.
	const leastRSS = 6 << 20
	r := m.residents[p]
	if r == nil && p.RSS >= leastRSS {
		r = m.follow(now, p, false)
	}
	if r == nil || p.RSS < leastRSS || !m.attach(p, r) {
		return heap.Share{}
	}
	return r.census.reader.Outline(allocator)
}
