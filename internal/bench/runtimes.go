package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

//go:embed workloads
var workloads embed.FS

// A job is a fixed amount of work, which takes a few seconds.
type job struct {
	name string
	// build and run are for bash. A profile of it must name function.
	build, run, function string
}

var (
	cLoop    = job{"a C loop", "gcc -O2 -fomit-frame-pointer -o spin spin.c", "./spin 2500", "multiply"}
	compiler = job{"g++", "", "g++ -O2 -c headers.cc", "toplev::main"}
	jobs     = []job{
		cLoop, compiler,
		{"short processes", "", "for i in {1..4000}; do /bin/true; done", ""},
		{"a Node loop", "", "node spin.cjs 1000", "multiply"},
		{"a Java loop", "javac Spin.java", "java Spin 6000", "multiply"},
	}
)

// The figures of comparing with perf, and of nativeMemory.
const (
	agentCost, perfCost                       = 0, 1
	nativePeak, nativeBuffers, nativeReleased = 0, 1, 2
)

func runtimeRows() (all []row) {
	for _, j := range []job{cLoop, compiler} {
		t := &trial{name: "beside perf, " + j.name, run: j.besidePerf}
		all = append(all, row{
			name: "perf-" + j.key(), what: "CPU at 100 Hz on " + j.name, unit: "% of the job's", limit: 1, relative: true,
			ours: figure{trial: t, index: agentCost}, peers: []figure{{label: "perf", trial: t, index: perfCost}},
		})
	}
	for _, j := range jobs {
		all = append(all, row{
			name: "slowing-" + j.key(), what: "slowing of " + j.name, unit: "%", limit: 2,
			ours: figure{trial: &trial{name: "slowing, " + j.name, run: j.slowing}},
		})
	}
	memory := &trial{name: "native memory", run: (*bench).nativeMemory}
	return append(all,
		row{name: "node-start", what: "delay to a run of Node", unit: " ms", limit: 30, ours: figure{trial: &trial{name: "Node's start", run: (*bench).nodeDelay}}},
		row{name: "buffers-peak", what: "on g++ and Node: rings, maps and caches, peak", unit: " MiB", limit: 16, ours: figure{trial: memory, index: nativeBuffers}},
		row{name: "buffers-memory", what: "the same: anonymous memory with the caches, peak", unit: " MiB", limit: 12, ours: figure{trial: memory, index: nativePeak}},
		row{name: "buffers-idle", what: "the same: 15 idle seconds later", unit: " MiB", limit: 6, ours: figure{trial: memory, index: nativeReleased}},
	)
}

func (j job) key() string {
	return strings.NewReplacer("a ", "", " loop", "", " processes", "", "++", "cc").Replace(strings.ToLower(j.name))
}

// prepared runs a trial in a folder that has the job ready.
func (j job) prepared(b *bench, use func(*rig.Sandbox) ([]float64, error)) ([]float64, error) {
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		sources, err := fs.Sub(workloads, "workloads")
		if err == nil {
			err = os.CopyFS(s.Dir, sources)
		}
		if err == nil {
			_, err = shell(s, j.build)
		}
		if err != nil {
			return nil, err
		}
		return use(s)
	})
}

func shell(s *rig.Sandbox, script string, arguments ...string) (string, error) {
	p, err := s.Launch(slices.Concat([]string{"bash", "-ec", script, "bash"}, arguments)...)
	if err != nil {
		return "", err
	}
	result := p.Result()
	if err = p.Close(); result.Code != 0 {
		err = fmt.Errorf("%s %s: status %d: %.500s", script, arguments, result.Code, result.Stderr)
	}
	return result.Stdout, err
}

// timed is a command for bash that runs a script, and leaves its wall time and the kernel's count of its CPU in a file.
func timed(file, script string) string {
	return fmt.Sprintf(`TIMEFORMAT='%%3R %%3U %%3S'; { time { %s; } >/dev/null 2>&3; } 3>&2 2>%s`, script, file)
}

func readTimed(s *rig.Sandbox, file string) (wall, cpu float64, err error) {
	text, err := os.ReadFile(filepath.Join(s.Dir, file))
	var system float64
	if err == nil {
		_, err = fmt.Sscan(string(text), &wall, &cpu, &system)
	}
	return wall, cpu + system, err
}

// under runs a script by way of a wrapper, and then a command. It returns the script's times, and all the other CPU.
func under(s *rig.Sandbox, wrapper []string, script, after string) (wall, cpu, other float64, err error) {
	if err := os.RemoveAll(filepath.Join(s.Dir, "out")); err != nil {
		return 0, 0, 0, err
	}
	if _, err := shell(s, timed("whole", `"$@"; `+after), append(slices.Clone(wrapper), "bash", "-ec", timed("job", script))...); err != nil {
		return 0, 0, 0, err
	}
	wall, cpu, err = readTimed(s, "job")
	_, whole, wholeErr := readTimed(s, "whole")
	return wall, cpu, whole - cpu, errors.Join(err, wholeErr)
}

// verify checks that the agent did its work, since failing is cheap.
func (j job) verify(s *rig.Sandbox) error {
	folded, err := shell(s, "sandprof flamegraph --format folded -o - out")
	if err == nil && !strings.Contains(folded, j.function) {
		err = fmt.Errorf("the profile lacks %s", j.function)
	}
	return err
}

// besidePerf gives perf its cheapest options that still unwind and name what the agent does.
func (j job) besidePerf(b *bench) ([]float64, error) {
	return j.prepared(b, func(s *rig.Sandbox) ([]float64, error) {
		_, cpu, ours, err := under(s, agentWrapper(100), j.run, ":")
		if err = errors.Join(err, j.verify(s)); err != nil {
			return nil, err
		}
		record := strings.Fields("perf record --quiet --no-buildid-cache --no-bpf-event -e cpu-clock -F 100 --call-graph dwarf,16384 -o out --")
		_, perfCPU, theirs, err := under(s, record, j.run, "perf report --stdio --no-inline -i out >report")
		if text, _ := os.ReadFile(filepath.Join(s.Dir, "report")); err == nil && !strings.Contains(string(text), j.function) {
			err = fmt.Errorf("perf's report lacks %s", j.function)
		}
		return []float64{agentCost: 100 * ours / cpu, perfCost: 100 * theirs / perfCPU}, err
	})
}

// slowing compares wall times in an order that cancels a steady drift of the machine.
func (j job) slowing(b *bench) ([]float64, error) {
	return j.prepared(b, func(s *rig.Sandbox) ([]float64, error) {
		var bare, profiled float64
		for _, wrapped := range []bool{false, true, true, false} {
			wrapper, total := []string{"env"}, &bare
			if wrapped {
				wrapper, total = agentWrapper(adaptive), &profiled
			}
			wall, _, _, err := under(s, wrapper, j.run, ":")
			if *total += wall; err == nil && wrapped {
				err = j.verify(s)
			}
			if err != nil {
				return nil, err
			}
		}
		return []float64{100 * (profiled/bare - 1)}, nil
	})
}

// nodeDelay is how much longer an empty program takes from its start to its end, in milliseconds.
func (b *bench) nodeDelay() ([]float64, error) {
	const script = `: >empty.js; for i in {1..25}; do
		for command in "env -u NODE_OPTIONS" env; do start=$EPOCHREALTIME; $command node empty.js; echo $start $EPOCHREALTIME; done
	done`
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		text, err := shell(s, `"$@"`, append(agentWrapper(adaptive), "bash", "-ec", `test -n "$NODE_OPTIONS"; `+script)...)
		var delays []float64
		for pair := range slices.Chunk(strings.Fields(text), 4) {
			var at [4]float64
			for i, word := range pair {
				at[i], _ = strconv.ParseFloat(word, 64)
			}
			delays = append(delays, 1000*((at[3]-at[2])-(at[1]-at[0])))
		}
		if err != nil {
			return nil, err
		}
		return []float64{median(delays)}, nil
	})
}

// nativeMemory reads the largest executables at hand, and then rests.
func (b *bench) nativeMemory() ([]float64, error) {
	const script = "echo ready; g++ -O2 -c headers.cc & NODE_OPTIONS= node spin.cjs 800; wait; echo resting; exec cat"
	return compiler.prepared(b, func(s *rig.Sandbox) ([]float64, error) {
		return whileRunning(s, append(agentWrapper(adaptive), "bash", "-ec", script), func(p *rig.Process) ([]float64, error) {
			if err := p.UntilPrinted("ready"); err != nil {
				return nil, err
			}
			rested := make(chan error, 1)
			go func() { rested <- errors.Join(b.rest(p), p.Stdin.Close()) }()
			readings, err := b.followMemory(p)
			if err = errors.Join(err, <-rested, compiler.verify(s)); err != nil {
				return nil, err
			}
			got, _, err := reportOn(s)
			if err != nil {
				return nil, err
			}
			const halfASecond = 100
			return []float64{
				nativePeak: slices.Max(readings), nativeBuffers: float64(got.Agent.PeakBuffersBytes) / mebibyte,
				nativeReleased: readings[len(readings)-halfASecond],
			}, nil
		})
	})
}

// rest waits until the workload has been idle for a while, and checks that the agent has closed all that it had of the kernel.
func (b *bench) rest(p *rig.Process) error {
	if err := errors.Join(p.UntilPrinted("resting"), b.sleep(15*time.Second)); err != nil {
		return err
	}
	for _, pid := range rig.Tree(p.Pid()) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); regexp.MustCompile(`^anon_inode:.?(perf_event|bpf)`).MatchString(target) {
				return fmt.Errorf("the idle agent still holds %s", target)
			}
		}
	}
	return nil
}
