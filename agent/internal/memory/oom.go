package memory

import (
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// oomDelay is the longest from the kernel's counting a kill to its victim's being reaped.
const oomDelay = 3 * time.Second

// Kill is an out-of-memory kill. Its At is left for the caller, who knows the wall clock.
type Kill struct {
	window.OOMKill
	PID int
}

// oomWatch matches the sandbox's count of kills with the processes that end.
// The sandbox may hold other workloads, so a kill is ours only if one of ours fits it.
type oomWatch struct {
	source Sandbox
	known  bool
	count  int64
	// unmatched kills were noticed at noticed, with the sandbox holding sandboxBefore.
	unmatched, sandboxBefore int64
	noticed                  time.Duration
	kills                    []Kill
}

func newOOMWatch(source Sandbox) oomWatch {
	w := oomWatch{source: source}
	if source != nil {
		w.count, w.known = source.OOMKills()
	}
	return w
}

// WatchForKills must come before Update, which forgets the processes that have ended.
func (m *Meter) WatchForKills(now time.Duration, ended []*tree.Process, sweep bool) {
	w := &m.oom
	if !w.known || len(ended) == 0 && !sweep {
		return
	}
	if now-w.noticed > oomDelay {
		w.unmatched = 0
	}
	if count, ok := w.source.OOMKills(); ok && count > w.count {
		w.unmatched, w.noticed = w.unmatched+count-w.count, now
		w.count, w.sandboxBefore = count, max(m.sandbox.usage, m.reading.Sandbox.Peak)
	}
	if w.unmatched == 0 {
		return
	}
	// The kernel kills the largest process, so a victim held a real share,
	// and was not far below any that is left.
	var victim *tree.Process
	var victimSize, largest int64
	for _, p := range ended {
		if r := m.residents[p]; r != nil && r.highest >= victimSize {
			victim, victimSize = p, r.highest
		}
	}
	for p := range m.residents {
		largest = max(largest, p.RSS)
	}
	if victim == nil || victimSize < max(largest/2, w.sandboxBefore/50) {
		return
	}
	w.kills = append(w.kills, Kill{PID: victim.PID, OOMKill: window.OOMKill{
		Count: w.unmatched, Program: victim.Program, RSS: victimSize, Age: now - victim.Born,
		Stack: m.config.LastStack(victim), Sandbox: w.sandboxBefore,
	}})
	w.unmatched = 0
}

// Kills returns the kills found since the last call.
func (m *Meter) Kills() []Kill {
	kills := m.oom.kills
	m.oom.kills = nil
	return kills
}

// UnmatchedKills counts the recent kills for which no victim was found.
func (m *Meter) UnmatchedKills() int64 { return m.oom.unmatched }
