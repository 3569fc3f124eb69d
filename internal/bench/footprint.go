package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/rig"
)

const mebibyte = 1 << 20

// The figures of testSuite.
const (
	steadyMemory = iota
	peakMemory
	outputRate
)

// suiteModules are varied, keep a core busy, and use no network.
var suiteModules = strings.Fields(`test_argparse test_ast test_collections test_configparser test_dataclasses
	test_datetime test_decimal test_email test_enum test_fractions test_functools test_json test_pathlib
	test_pickle test_re test_statistics test_typing test_xml_etree`)

// testSuite profiles part of the standard library's tests at the adaptive rate.
func (b *bench) testSuite() ([]float64, error) {
	modules := suiteModules
	if b.quick {
		modules = modules[:len(modules)/2]
	}
	argv := slices.Concat(agentWrapper(adaptive), []string{b.python, "-u", "-m", "test"}, modules)
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		start := time.Now()
		return whileRunning(s, argv, func(p *rig.Process) ([]float64, error) {
			if err := p.UntilPrinted(modules[0]); err != nil {
				return nil, err
			}
			readings, err := b.followMemory(p)
			if err != nil {
				return nil, err
			}
			if result := p.Result(); result.Code != 0 {
				return nil, fmt.Errorf("python's test suite is absent or fails: %s%s", result.Stdout, result.Stderr)
			}
			rate, err := kilobytesAMinute(s, time.Since(start))
			return []float64{
				steadyMemory: median(readings[len(readings)/2:]),
				peakMemory:   slices.Max(readings),
				outputRate:   rate,
			}, err
		})
	})
}

func agentProcesses(p *rig.Process) (agent []procfs.Proc, err error) {
	for _, pid := range rig.Tree(p.Pid()) {
		if process, err := procfs.NewProc(pid); err == nil {
			if name, _ := process.Comm(); strings.HasPrefix(name, "sandprof") {
				agent = append(agent, process)
			}
		}
	}
	if len(agent) == 0 {
		return nil, errors.New("found none of the agent's processes")
	}
	return agent, nil
}

// followMemory reads the anonymous memory of the agent's processes, in MiB, until the run ends.
func (b *bench) followMemory(p *rig.Process) (readings []float64, err error) {
	agent, err := agentProcesses(p)
	if err != nil {
		return nil, err
	}
	for {
		var total uint64
		for _, process := range agent {
			if status, err := process.NewStatus(); err == nil {
				total += status.RssAnon
			}
		}
		readings = append(readings, float64(total)/mebibyte)
		select {
		case <-p.Ended():
			return readings, nil
		default:
		}
		if err := b.sleep(5 * time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// idleOutput profiles a sleeping command. Its start and exit are counted too.
func (b *bench) idleOutput() ([]float64, error) {
	span := b.scaled(3 * time.Minute)
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		return whileRunning(s, append(agentWrapper(adaptive), "cat"), func(p *rig.Process) ([]float64, error) {
			if err := b.sleep(span); err != nil {
				return nil, err
			}
			if err := p.Stdin.Close(); err != nil {
				return nil, err
			}
			if err := p.UntilEnded(); err != nil {
				return nil, err
			}
			rate, err := kilobytesAMinute(s, span)
			return []float64{rate}, err
		})
	})
}

func kilobytesAMinute(s *rig.Sandbox, span time.Duration) (float64, error) {
	var size int64
	err := filepath.Walk(filepath.Join(s.Dir, "out"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return float64(size) / 1000 / span.Minutes(), err
}

func (b *bench) binarySize() ([]float64, error) {
	info, err := os.Stat(filepath.Join(b.bin, "sandprof-agent"))
	if err != nil {
		return nil, err
	}
	return []float64{float64(info.Size()) / mebibyte}, nil
}

// startDelay is how much later a command tells the time when it is wrapped, in milliseconds.
func (b *bench) startDelay() ([]float64, error) {
	return b.inSandbox(rig.Native, func(s *rig.Sandbox) ([]float64, error) {
		bare := []string{"date", "+%s%N"}
		wrapped := append(agentWrapper(adaptive), bare...)
		wrapped[0] = filepath.Join(b.bin, wrapped[0])
		var delays []float64
		for range 50 {
			without, err := timeToStart(s, bare)
			if err != nil {
				return nil, err
			}
			with, err := timeToStart(s, wrapped)
			if err != nil {
				return nil, err
			}
			delays = append(delays, 1000*(with-without).Seconds())
		}
		return []float64{median(delays)}, nil
	})
}

func timeToStart(s *rig.Sandbox, argv []string) (time.Duration, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.Env...)
	start := time.Now()
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", argv[0], err)
	}
	told, err := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
	return time.Unix(0, told).Sub(start), err
}
