package memory

import (
	"math"
	"time"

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

// Malloc is what a process's malloc has given out and holds free, at this moment.
func (m *Meter) Malloc(time.Duration, *tree.Process) (used, free int64, known bool) {
	return 0, 0, false
}

// Next is when the meter wants a look, even if nothing else does.
func (m *Meter) Next() time.Duration { return math.MaxInt64 }
