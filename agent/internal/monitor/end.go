package monitor

import (
	"slices"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/agent/internal/memory"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// End is how a wrapped workload ended.
type End struct {
	PID     int
	Program string
	Status  syscall.WaitStatus
	// CPU and PeakRSS are the kernel's figures for all that was reaped with it.
	CPU     time.Duration
	PeakRSS int64
}

// Finish takes the last look and closes the stream. end is nil if the workload's status is unknown.
func (m *Monitor) Finish(now Time, end *End) {
	gap := m.closeBeforeGap(now)
	var reaped time.Duration
	if end != nil {
		reaped = end.CPU
	}
	m.begin(now, stacks.Moment{Closing: true, Last: true})
	changes := m.Tree.Finish(now.Run, reaped)
	m.resumeAfter(gap, now, changes.CPU)
	m.measure(now, changes, false, true)
	m.Marks.Finish()
	m.Marks.Weigh(m.Memory.PeakOf, m.reading.Tmpfs.Value)
	if end != nil {
		m.Memory.Finish(end.PeakRSS)
		m.recordExit(now, end)
	}
	m.record(now, changes, false)
	m.readSlowFigures()
	m.closeWindow(true)
}

func (m *Monitor) recordExit(now Time, end *End) {
	exit := &window.Exit{Program: end.Program, Code: end.Status.ExitStatus()}
	if end.Status.Signaled() {
		exit.Signal = int(end.Status.Signal())
		exit.Code = 128 + exit.Signal
	}
	m.Recorder.Open().Exit = exit
	// A shell passes on its child's death as an exit code.
	if exit.Code != 128+int(syscall.SIGKILL) {
		m.kills = slices.DeleteFunc(m.kills, func(k memory.Kill) bool { return k.PID == end.PID })
	} else if count := m.Memory.UnmatchedKills(); count > 0 {
		m.kills = append(m.kills, memory.Kill{OOMKill: window.OOMKill{At: now.Wall, Count: count}})
	}
}

func (m *Monitor) takeKills(now Time) {
	for _, kill := range m.Memory.Kills() {
		kill.At = now.Wall
		if len(m.kills) == window.MaxOOMKills {
			kill.Count += m.kills[len(m.kills)-1].Count
			m.kills = m.kills[:len(m.kills)-1]
		}
		m.kills = append(m.kills, kill)
	}
}

func (m *Monitor) drainKills(w *window.Window) {
	for _, kill := range m.kills {
		w.OOMKills = append(w.OOMKills, kill.OOMKill)
	}
	m.kills = nil
}
