package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// audit checks what reached each of the three exports against the kernel, against the others, and against what the agent said.
func (r *trial) audit() {
	folder, logged, collected := r.read("", trialFolder), r.read(r.stdout.String(), "-"), r.read("", r.collector.url)
	var produced uint64
	for name, got := range map[string]*report.Sandbox{"file": folder, "stdout": logged, "otlp": collected} {
		d := got.Delivery
		r.t.Logf("%s: %s", name, asJSON(d))
		// Only a log can end within a window.
		cut := name == "stdout" && (r.losesSampler() || r.outlasts(blockedStdout, closedStdout))
		if d.Branches > 1 || d.Corrupt > 1 || d.Corrupt == 1 && !cut {
			r.t.Errorf("%s is damaged", name)
		}
		if produced = max(produced, d.Windows+d.Missing); isWhole(got) {
			r.wantEnding(got)
		}
		r.wantCPU(name, got)
	}

	r.wantAll("file", folder, produced, fullDisk, readOnlyDisk)
	r.wantAll("stdout", logged, produced, blockedStdout, closedStdout)
	if folder.Delivery.Missing > 0 && !r.has(deletedFolder) || logged.Delivery.Missing > 0 {
		r.t.Error("windows were lost that could have waited in memory")
	}
	if d := folder.Delivery; r.has(deletedFolder) && d.Windows > 0 && d.Missing == 0 {
		r.t.Error("the folder hides that it was deleted")
	}
	r.wantBacklog(folder, collected, produced)
}

func isWhole(s *report.Sandbox) bool { return s.Delivery.Windows > 0 && s.Delivery.Unfinished == 0 }

// read gives an empty report on a source that no window reached.
func (r *trial) read(stdin, source string) *report.Sandbox {
	got, err := tryReport(r.s, stdin, "--sandbox", "box", source)
	if err != nil {
		r.t.Log(err)
		return &report.Sandbox{}
	}
	return got
}

// wantCPU compares a total with the kernel's. Where the workload could not tell that at the end, it has bounds.
func (r *trial) wantCPU(name string, got *report.Sandbox) {
	// What a process uses as it ends, and a tick of each of its clocks.
	low, high := r.cpu*0.98-0.03, r.cpu*1.02+0.03
	if r.place == rig.Runsc {
		low, high = low-0.05, high+0.05
	}
	switch r.fate {
	case samplerKilled:
		high += r.cpuAtKill - r.cpu
	case keeperKilled:
		low += r.cpuAtKill - r.cpu - 0.05 // The rest goes to a parent whose counters are not the workload's.
	case agentKilled, allKilled:
		high += 0.3 // for the flush that was under way
	case outOfMemory:
		low, high = r.cpu+0.4, r.cpu+got.WallSeconds // A MiB takes 4 ms at least.
	}
	if !isWhole(got) {
		low = r.flushedCPU*0.98 - 0.1
	}
	wantBetween(r.t, "CPU in "+name, got.CPU.TotalSeconds, low, high)
	if total := got.CPU.TotalSeconds; total > 0 {
		wantNear(r.t, "CPU of all its programs", sum(got.CPU.ByProgram), total, 1e-4)
	}
}

func (r *trial) wantEnding(got *report.Sandbox) {
	switch r.fate {
	case samplerKilled, allKilled:
		r.t.Error("a stream that was cut off passes for finished")
	case keeperKilled:
		if got.ExitCode != nil {
			wantExitCode(r.t, got, r.status)
		}
	default:
		wantExitCode(r.t, got, r.result.Code)
	}
	if got.Delivery.Missing > 0 {
		return
	}
	kills := 0
	if r.fate == outOfMemory || r.has(childOOM) {
		kills = 1
	}
	if len(got.OOMKills) != kills || (got.OOMKilled != nil && *got.OOMKilled) != (kills > 0) {
		r.t.Fatalf("oom_killed is %s with kills %s, want %d", asJSON(got.OOMKilled), asJSON(got.OOMKills), kills)
	}
	for _, kill := range got.OOMKills {
		if kill.Program != "python3" || !slices.ContainsFunc(kill.Stack, func(f report.Frame) bool { return f.Function == "grow" }) {
			r.t.Errorf("the victim is %s, want python3 in grow", asJSON(kill))
		}
		wantBetween(r.t, "MiB of the victim's last RSS", mebibytes(kill.RSSBytes), mebibytes(trialMemory)/2, mebibytes(trialMemory)*1.1)
	}
}

// wantAll checks that an export has come to the stream's end, unless one of its faults lasted. The agent must then have counted the rest.
func (r *trial) wantAll(name string, got *report.Sandbox, produced uint64, faults ...fault) {
	reached := got.Delivery.Windows + got.Delivery.Missing
	if name == "file" {
		reached = max(reached, r.deleted) // those were stored, though no later window may be there to say so
	}
	lacks := produced - min(reached, produced)
	switch {
	case r.losesSampler():
		// The kill may fall between two exports, or before a retry.
		if lacks > 2 && !r.has(faults...) && (name != "file" || !r.has(deletedFolder)) {
			r.t.Errorf("%s lacks the last %d of %d windows", name, lacks, produced)
		}
	case isWhole(got):
	case !r.outlasts(faults...):
		r.t.Errorf("%s lacks the last window", name)
	case r.countedAsLost(name) < max(lacks, 1):
		r.t.Errorf("%s lacks the last %d windows, and %d were counted as lost", name, lacks, r.countedAsLost(name))
	}
}

// countedAsLost is the number in the agent's last words.
func (r *trial) countedAsLost(export string) uint64 {
	match := regexp.MustCompile(`the ` + export + ` export .*\b(\d+) of its windows`).FindStringSubmatch(strings.Join(r.warnings(), ""))
	if match == nil {
		return 0
	}
	count, _ := strconv.ParseUint(match[1], 10, 64)
	return count
}

// wantBacklog checks that what the collector lacks is waiting or counted, and that the next agent sends what waits.
func (r *trial) wantBacklog(folder, collected *report.Sandbox, produced uint64) {
	waiting, lost := folder.Delivery.Waiting["otlp"], folder.Delivery.Dropped["otlp"]+r.countedAsLost("otlp")
	soundFolder, accounted := !r.has(fullDisk, readOnlyDisk, deletedFolder), collected.Delivery.Windows+waiting+lost
	var spare uint64 // An answer may have been lost with the collector, or on the way to a sampler that was killed.
	if r.losesSampler() {
		spare = 2
	} else if r.has(killedCollector) {
		spare = 1
	}
	if (soundFolder || !r.losesSampler()) && accounted+spare < produced || soundFolder && (accounted > produced+spare || lost > 0) {
		r.t.Errorf("of %d windows %d were delivered, %d wait and %d were counted as lost", produced, collected.Delivery.Windows, waiting, lost)
	}

	if waiting > 0 {
		next := *r.s
		next.Place, next.Isolated, next.MemoryLimit, next.PIDLimit = rig.Native, false, 0, 0
		succeed(r.t, &next, r.profiled("--id next", "sandprof-agent", "flush")...)
		after := r.read("", trialFolder).Delivery
		collected = r.read("", r.collector.url)
		r.t.Logf("after the next agent, file: %s, otlp: %s", asJSON(after), asJSON(collected.Delivery))
		settled := collected.Delivery.Windows + after.Dropped["otlp"] + r.countedAsLost("otlp")
		if after.Waiting["otlp"] > 0 || settled+spare < min(accounted, produced) {
			r.t.Error("the next agent neither sent nor counted all that waited")
		}
		if soundFolder && !r.losesSampler() && (collected.Delivery.Windows != produced || !isWhole(collected)) {
			r.t.Errorf("the collector lacks some of the %d windows", produced)
		}
		r.wantCPU("otlp", collected)
	}
	if collected.Delivery.Windows > 0 {
		if _, originals := storedIn(r.t, r.collector.url, "box"); originals != collected.Delivery.Windows {
			r.t.Errorf("the collector's records stand for %d windows, and its report has %d", originals, collected.Delivery.Windows)
		}
	}
	must(r.t, r.collector.Signal(syscall.SIGTERM))
	wantStatus(r.t, r.collector.Wait(r.t), 0)
}

// storedIn counts a sandbox's records and the windows that they stand for. A report would hide one that is stored twice.
func storedIn(t *testing.T, url, id string) (records, originals uint64) {
	for line := range bytes.Lines(fetch(t, fmt.Sprint(url, "/api/v1/windows?sandbox=", id))) {
		var stored window.Stored
		must(t, json.Unmarshal(line, &stored))
		w, err := window.DecodeHead(stored.Record)
		must(t, err)
		records, originals = records+1, originals+w.Originals()
	}
	return records, originals
}
