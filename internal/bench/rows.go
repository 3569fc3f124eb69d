package main

import (
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// A row is one target.
type row struct {
	name, what string
	unit       string
	ours       figure
	peers      []figure
	// limit is in unit or, if relative is set, a multiple of the first peer's figure.
	limit    float64
	relative bool
	// atLeast makes limit a floor.
	atLeast bool
	// untargeted marks a figure that is only reported.
	untargeted bool
}

// A figure is one of a trial's, less that of a baseline trial if there is one, and divided by that of over.
type figure struct {
	label string
	trial *trial
	index int
	less  *trial
	over  *trial
}

const (
	ofACore = "% of a core"

	// The adaptive rate starts high, and is measured once it has come down.
	settle = 20 * time.Second
	// A fixed rate only has to be past its start.
	attach = time.Second
	// The agent is measured over whole windows, so that closing them is paid for.
	oneWindow = 10 * time.Second
	// Idle windows close at 21 s and 61 s, and then only once a minute.
	idleSettle, idleWindow = 22 * time.Second, 45 * time.Second
	// The peers and the bare workload do the same thing all the time.
	moment = 4 * time.Second
)

func rows() []row {
	deep, shallow, idle := workload{"busy", 100}, workload{"busy", 10}, workload{"idle", 10}
	native := func(p profiler, w workload, warmUp, span time.Duration) figure {
		return figure{label: p.name, trial: cpuTrial(rig.Native, p, w, warmUp, span)}
	}
	bareInGVisor := map[workload]*trial{
		shallow: cpuTrial(rig.Runsc, noProfiler, shallow, attach, moment),
		idle:    cpuTrial(rig.Runsc, noProfiler, idle, attach, moment),
	}
	inGVisor := func(p profiler, w workload, warmUp, span time.Duration) figure {
		return figure{label: p.name, trial: cpuTrial(rig.Runsc, p, w, warmUp, span), less: bareInGVisor[w]}
	}
	peersAt100Hz := func(w workload) []figure {
		return []figure{native(austin(100), w, attach, moment), native(pySpy(100), w, attach, moment)}
	}
	floorAt100Hz := native(floor(100), shallow, attach, moment)
	suite := &trial{name: "test suite", run: (*bench).testSuite}
	start := &trial{name: "start", run: (*bench).startDelay}
	sendingSuite := withOTLP(suite)
	marks := marksTrial("Python", 3*oneWindow+time.Second)
	markRow := func(language string, t *trial) row {
		return row{name: "mark-" + strings.ToLower(language), what: "a mark from " + language, unit: " µs", limit: 200, ours: figure{trial: t, index: markCost}}
	}

	return slices.Concat([]row{
		{
			name: "depth100", what: "CPU at 100 Hz, stack depth 100", unit: ofACore, limit: 0.35, relative: true,
			ours: native(sandprof(100), deep, attach, oneWindow), peers: append(peersAt100Hz(deep), floorAt100Hz),
		},
		{
			name: "depth10", what: "CPU at 100 Hz, stack depth 10", unit: ofACore, limit: 0.9, relative: true,
			ours: native(sandprof(100), shallow, attach, oneWindow), peers: append(peersAt100Hz(shallow), floorAt100Hz),
		},
		{
			name: "native-steady", what: "adaptive, in steady work", unit: ofACore, limit: 0.5,
			ours: native(sandprof(adaptive), shallow, settle, oneWindow),
		},
		{
			name: "native-idle", what: "adaptive, idle", unit: ofACore, limit: 0.03, relative: true,
			ours: native(sandprof(adaptive), idle, idleSettle, idleWindow), peers: peersAt100Hz(idle),
		},
		{
			name: "gvisor-20hz", what: "in gVisor at 20 Hz", unit: ofACore, limit: 0.06, relative: true,
			ours:  inGVisor(sandprof(20), shallow, attach, oneWindow),
			peers: []figure{inGVisor(pySpy(20), shallow, attach, moment)},
		},
		{
			name: "gvisor-steady", what: "in gVisor, adaptive, in steady work", unit: ofACore, limit: 2,
			ours: inGVisor(sandprof(adaptive), shallow, settle, oneWindow),
		},
		{
			name: "gvisor-idle", what: "in gVisor, adaptive, idle", unit: ofACore, limit: 0.25,
			ours: inGVisor(sandprof(adaptive), idle, idleSettle, idleWindow), peers: []figure{inGVisor(floor(1), idle, attach, oneWindow)},
		},
		{name: "memory-steady", what: "anonymous memory, steady", unit: " MiB", limit: 6, ours: figure{trial: suite, index: steadyMemory}},
		{name: "memory-peak", what: "anonymous memory, peak", unit: " MiB", limit: 12, ours: figure{trial: suite, index: peakMemory}},
		{name: "binary", what: "binary", unit: " MiB", limit: 14, ours: figure{trial: &trial{name: "binary", run: (*bench).binarySize}}},
		{name: "start", what: "delay to the workload's start", unit: " ms", limit: 15, ours: figure{trial: start}},
		{name: "output-suite", what: "output on a test suite", unit: " KB a minute", limit: 150, ours: figure{trial: suite, index: outputRate}},
		{
			name: "output-idle", what: "output when idle", unit: " KB a minute", limit: 2,
			ours: figure{trial: &trial{name: "idle output", run: (*bench).idleOutput, aside: true}},
		},
		{
			name: "otlp-steady", what: "with OTLP over TLS: CPU in steady work", unit: ofACore, limit: 0.5,
			ours: figure{trial: withOTLP(cpuTrial(rig.Native, sandprof(adaptive), shallow, settle, 2*oneWindow))},
		},
		{name: "otlp-memory-steady", what: "the same: anonymous memory, steady", unit: " MiB", limit: 6, ours: figure{trial: sendingSuite, index: steadyMemory}},
		{name: "otlp-memory-peak", what: "the same: anonymous memory, peak", unit: " MiB", limit: 12, ours: figure{trial: sendingSuite, index: peakMemory}},
		{name: "otlp-start", what: "the same: delay to the start", unit: " ms", limit: 15, ours: figure{trial: withOTLP(start)}},
		{name: "otlp-output", what: "the same: output on a test suite", unit: " KB a minute", limit: 150, ours: figure{trial: sendingSuite, index: outputRate}},
		markRow("Python", marks), markRow("Node", marksTrial("Node", moment)), markRow("Go", marksTrial("Go", moment)),
		{name: "marks-cpu", what: "at 1,000 marks a second: CPU", unit: ofACore, limit: 2, ours: figure{trial: marks, index: markedCPU}},
		{name: "marks-memory", what: "the same: anonymous memory, peak", unit: " MiB", limit: 12, ours: figure{trial: marks, index: markedPeakMemory}},
		{name: "marks-growth", what: "the same: its growth in 10,000 marks", unit: " MiB", limit: 0.5, ours: figure{trial: marks, index: markedGrowth}},
	}, crowdRows(), runtimeRows(), collectorRows(), clickHouseRows())
}
