package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// fault is something that goes wrong while the workload runs.
type fault string

const (
	fullDisk          fault = "full disk"
	readOnlyDisk      fault = "read-only disk"
	deletedFolder     fault = "deleted folder"
	blockedStdout     fault = "blocked stdout"
	closedStdout      fault = "closed stdout"
	killedCollector   fault = "killed collector"
	fullCollectorDisk fault = "collector's disk full"
	// The workload brings these about itself.
	manyThreads  fault = "threads"
	manyMappings fault = "mappings"
	processStorm fault = "storm"
	reusedPIDs   fault = "reuse"
	childOOM     fault = "outgrow"
)

var (
	outerFaults = []fault{fullDisk, readOnlyDisk, deletedFolder, blockedStdout, closedStdout, killedCollector, fullCollectorDisk}
	// innerFaults has the number that puppet.py is given for each.
	innerFaults = map[fault]int{manyThreads: 5000, manyMappings: 50_000, processStorm: 500, reusedPIDs: 10, childOOM: 400}
	// brokenExport is the one that the agent must warn of.
	brokenExport = map[fault]string{fullDisk: "file", readOnlyDisk: "file", closedStdout: "stdout", killedCollector: "otlp", fullCollectorDisk: "otlp"}
	// rivals cannot be in one trial.
	rivals = [][2]fault{{fullDisk, readOnlyDisk}, {deletedFolder, readOnlyDisk}, {blockedStdout, closedStdout}, {childOOM, manyThreads}, {childOOM, manyMappings}}
)

// fate is how a trial ends.
type fate string

const (
	exits         fate = "exit"
	samplerKilled fate = "sampler killed"
	keeperKilled  fate = "keeper killed"
	agentKilled   fate = "agent killed"
	allKilled     fate = "all killed"
	outOfMemory   fate = "out of memory"
)

const rounds = 5

// spell is a fault that begins in one round and ends in another, each after a delay. One that ends after the last round outlasts the agent.
type spell struct {
	fault
	from, until int
	delays      [2]time.Duration
}

func (s spell) String() string { return fmt.Sprintf("%s in rounds %d to %d", s.fault, s.from, s.until) }

// plan is all that a seed decides about one trial.
type plan struct {
	place  rig.Place
	fate   fate
	spells []spell
	status int
	// killDelay is from the start of a flush to the kill.
	killDelay time.Duration
}

// deal returns a seed's trials. Together they have every fate, and every fault at least once in a run whose total is known exactly.
func deal(seed uint64) []*plan {
	random := rand.New(rand.NewPCG(seed, 0))
	places := []rig.Place{rig.Native, rig.Runc, rig.Runsc}
	// Only runc has limits on memory and pids, so the crowds have their full size there.
	crowded := &plan{place: rig.Runc, fate: exits}
	crowds := []fault{manyThreads, manyMappings, processStorm}
	for _, f := range crowds {
		crowded.add(f, random)
	}
	plans := []*plan{crowded}
	for _, fate := range []fate{exits, samplerKilled} {
		for _, place := range places {
			plans = append(plans, &plan{place: place, fate: fate})
		}
	}
	plans = append(plans, &plan{place: rig.Runc, fate: outOfMemory}, &plan{place: places[random.IntN(3)], fate: allKilled},
		// Old gVisor has no subreapers, and a container ends with its agent.
		&plan{place: places[random.IntN(2)], fate: keeperKilled}, &plan{place: rig.Native, fate: agentKilled})

	exact := plans[:1+len(places)]
	for _, f := range append([]fault{reusedPIDs, childOOM}, outerFaults...) {
		for placed := false; !placed; {
			placed = exact[random.IntN(len(exact))].add(f, random)
		}
	}
	for _, p := range exact {
		if p.place != rig.Runc {
			p.add(crowds[random.IntN(len(crowds))], random)
		}
	}
	for _, p := range plans {
		p.status, p.killDelay = random.IntN(100), time.Duration(random.IntN(25))*time.Millisecond
		for range random.IntN(4) {
			p.add(outerFaults[random.IntN(len(outerFaults))], random)
		}
	}
	return plans
}

func (p *plan) add(f fault, random *rand.Rand) bool {
	if !p.admits(f) {
		return false
	}
	s := spell{fault: f, from: random.IntN(rounds)}
	s.until = s.from + 1 + random.IntN(rounds-1)
	switch {
	case innerFaults[f] > 0 || f == deletedFolder:
		s.until = s.from
	case f == closedStdout:
		s.until = rounds
	}
	for i := range s.delays {
		s.delays[i] = time.Duration(random.IntN(80_000)) * time.Microsecond
	}
	p.spells = append(p.spells, s)
	return true
}

func (p *plan) admits(f fault) bool {
	for _, pair := range rivals {
		if at := slices.Index(pair[:], f); at >= 0 && p.has(pair[1-at]) {
			return false
		}
	}
	switch {
	case p.has(f):
		return false
	case f == reusedPIDs:
		return p.place == rig.Native
	case f == readOnlyDisk:
		return p.place != rig.Runsc // which keeps files open for writing, so that no remount succeeds
	case f == childOOM:
		return p.place == rig.Runc
	case f == blockedStdout || f == closedStdout:
		// runc copies the stream, and would bear the fault itself. A workload must be heard after its sampler's death.
		return p.place != rig.Runc && p.fate != samplerKilled
	}
	return true
}

// size is a tenth of the fault's number where no cgroup would hold a crowd back.
func (p *plan) size(f fault) int {
	if p.place == rig.Runc || f == reusedPIDs {
		return innerFaults[f]
	}
	return innerFaults[f] / 10
}

func (p *plan) has(faults ...fault) bool {
	return slices.ContainsFunc(p.spells, func(s spell) bool { return slices.Contains(faults, s.fault) })
}

// outlasts reports whether any of the faults is still there when the agent ends.
func (p *plan) outlasts(faults ...fault) bool {
	return slices.ContainsFunc(p.spells, func(s spell) bool { return s.until >= rounds && slices.Contains(faults, s.fault) })
}

// losesSampler reports whether the stream gets no last window.
func (p *plan) losesSampler() bool { return p.fate == samplerKilled || p.fate == allKilled }
