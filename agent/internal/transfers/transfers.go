// Package transfers counts the bytes that a workload moves to disk and over the network.
package transfers

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// counts are the figures of an io file.
type counts [4]int64

const (
	diskIn = iota
	diskOut
	callsIn
	callsOut
)

type seen struct {
	counts counts
	at     time.Duration
	// stale means that it has reaped a child since.
	stale bool
}

// Meter follows the transfers of a tree.
type Meter struct {
	fs *proc.FS
	// inherits means that a parent's counts take in those of the children it reaps,
	// and that disk bytes are counted at all. gVisor does neither.
	inherits bool
	known    bool
	seen     map[*tree.Process]*seen
	// balance is what has been counted and not yet put in a window. It is negative
	// while a child has gone and its reaper has not been read.
	balance counts
	unread  bool
	network network
}

// NewMeter starts counting from now. The network is that of process pid.
func NewMeter(fs *proc.FS, gVisor bool, members []*tree.Process, pid int) *Meter {
	m := &Meter{fs: fs, inherits: !gVisor, seen: map[*tree.Process]*seen{}, network: newNetwork(fs, pid, gVisor)}
	for _, p := range members {
		m.read(0, p)
	}
	m.balance = counts{}
	m.ReadNetwork()
	m.network.moved = window.Flow{}
	return m
}

// Update takes in a look at the tree. Counters are read only on a sweep.
func (m *Meter) Update(now time.Duration, members []*tree.Process, changes *tree.Changes, sweep bool) {
	for _, p := range changes.Ended {
		if last := m.seen[p]; last != nil && p.Reaper != nil && m.inherits {
			for i, count := range last.counts {
				m.balance[i] -= count
			}
		}
		if reaper := m.seen[p.Reaper]; reaper != nil {
			reaper.stale, m.unread = true, true
		}
		delete(m.seen, p)
	}
	if !sweep {
		return
	}
	m.unread = false
	// Parents come first, so a child that is reaped meanwhile is not counted twice.
	for _, p := range members {
		if last := m.seen[p]; last == nil || last.stale || p.Active >= last.at || p.Helper && len(changes.Ended) > 0 {
			m.read(now, p)
		}
	}
}

func (m *Meter) read(now time.Duration, p *tree.Process) {
	last := m.seen[p]
	if last == nil {
		last = &seen{}
		m.seen[p] = last
	}
	last.at, last.stale = now+1, false
	text, err := m.fs.Read(m.fs.Path(p.PID, "io"))
	written, ok := proc.Field(text, "wchar")
	if err != nil || !ok {
		return
	}
	m.known = true
	// gVisor before 2023 spells the first key without its r.
	read := proc.FieldOrZero(text, "rchar") + proc.FieldOrZero(text, "char")
	current := counts{
		diskIn: proc.FieldOrZero(text, "read_bytes"), diskOut: proc.FieldOrZero(text, "write_bytes"),
		callsIn: read, callsOut: written,
	}
	for i, count := range current {
		m.balance[i] += max(count-last.counts[i], 0)
	}
	last.counts = current
}

// Drain moves what was counted into w.
func (m *Meter) Drain(w *window.Window) {
	flow := func(in, out int) *window.Flow {
		return &window.Flow{In: max(m.balance[in], 0), Out: max(m.balance[out], 0)}
	}
	note := func(topic window.Topic, reason string) {
		w.Notes = append(w.Notes, window.Note{Topic: topic, Reason: reason})
	}
	switch {
	case !m.known:
		note(window.TopicDisk, "the workload's io files are missing or may not be read")
	case !m.inherits:
		w.Transfers.Calls = flow(callsIn, callsOut)
		note(window.TopicDisk, "gVisor counts only read and write calls, and loses a process's last second of them")
	default:
		w.Transfers.Disk, w.Transfers.Calls = flow(diskIn, diskOut), flow(callsIn, callsOut)
	}
	// Once every reaper has been read, a debt belongs to a child that nobody waited for.
	for i, count := range m.balance {
		if m.balance[i] = 0; m.unread {
			m.balance[i] = min(count, 0)
		}
	}
	if m.network.last == nil || m.network.lost {
		note(window.TopicNetwork, "/proc/net/dev cannot be read")
	} else {
		w.Transfers.Network, m.network.moved = new(m.network.moved), window.Flow{}
	}
}
