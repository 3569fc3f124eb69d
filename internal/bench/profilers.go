package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// A profiler wraps a command, and writes to "out".
type profiler struct {
	name string
	rate int
	// wrapper returns the words to put before the command, and makes them runnable in the sandbox.
	wrapper func(*rig.Sandbox) ([]string, error)
	// verify checks that it did its job on a busy workload, since failing is cheap.
	verify func(*rig.Sandbox) error
}

// adaptive is the rate that leaves the choice to the agent.
const adaptive = 0

var noProfiler = profiler{
	name:    "no profiler",
	wrapper: func(*rig.Sandbox) ([]string, error) { return nil, nil },
	verify:  func(*rig.Sandbox) error { return nil },
}

func agentWrapper(rate int) []string {
	argv := []string{"sandprof-agent", "run", "--out", "out"}
	if rate != adaptive {
		argv = append(argv, "--rate", strconv.Itoa(rate))
	}
	return append(argv, "--")
}

func sandprof(rate int) profiler {
	return profiler{
		name:    "sandprof",
		rate:    rate,
		wrapper: func(*rig.Sandbox) ([]string, error) { return agentWrapper(rate), nil },
		verify: func(s *rig.Sandbox) error {
			got, output, err := reportOn(s)
			if err != nil {
				return err
			}
			if achieved := float64(got.Agent.Samples) / got.CPU.TotalSeconds; achieved < 0.9*float64(rate) {
				return fmt.Errorf("took only %.1f samples a CPU-second", achieved)
			}
			return namesTheWork(output)
		},
	}
}

// reportOn returns the report on "out", and its JSON.
func reportOn(s *rig.Sandbox) (*report.Sandbox, []byte, error) {
	output, err := exec.Command(filepath.Join(s.Tools[0], "sandprof"), "report", "--json", filepath.Join(s.Dir, "out")).Output()
	if err != nil {
		return nil, nil, fmt.Errorf("sandprof report: %w", err)
	}
	var whole report.Report
	if err := json.Unmarshal(output, &whole); err != nil {
		return nil, nil, err
	}
	return &whole.Sandboxes[0], output, nil
}

// floor takes no stacks, and shows what any sampler costs on this machine.
func floor(rate int) profiler {
	return profiler{
		name: "the floor",
		rate: rate,
		wrapper: func(s *rig.Sandbox) ([]string, error) {
			source, err := workloads.ReadFile("workloads/floor.c")
			if err != nil {
				return nil, err
			}
			compile := exec.Command("gcc", "-O2", "-o", filepath.Join(s.Dir, "floor"), "-x", "c", "-")
			compile.Stdin, compile.Stderr = bytes.NewReader(source), os.Stderr
			return []string{"./floor", strconv.Itoa(rate)}, compile.Run()
		},
		verify: noProfiler.verify,
	}
}

func austin(rate int) profiler {
	return peer("Austin", "austin", rate, "--interval", strconv.Itoa(1_000_000/rate), "--timeout", "2s", "--output", "out")
}

func pySpy(rate int) profiler {
	return peer("py-spy", "py-spy", rate, "record", "--nonblocking", "--rate", strconv.Itoa(rate), "--format", "raw", "--output", "out", "--")
}

func peer(name, program string, rate int, arguments ...string) profiler {
	return profiler{
		name: name,
		rate: rate,
		wrapper: func(s *rig.Sandbox) ([]string, error) {
			path, err := findOrInstall(program)
			// A conda program loads libraries from its environment.
			if prefix := filepath.Dir(filepath.Dir(path)); prefix != "/" {
				s.Visible = append(s.Visible, prefix)
			}
			return append([]string{path}, arguments...), err
		},
		verify: func(s *rig.Sandbox) error {
			output, err := os.ReadFile(filepath.Join(s.Dir, "out"))
			if err = cmp.Or(err, namesTheWork(output)); err != nil {
				return fmt.Errorf("%w: %w", errPeerFailed, err)
			}
			return nil
		},
	}
}

func namesTheWork(profile []byte) error {
	if !bytes.Contains(profile, []byte("multiply")) {
		return errors.New("the profile lacks the workload's functions")
	}
	return nil
}

// find looks for a peer on the PATH and then in the cache. If it is absent, path is where it belongs.
func find(program string) (path string, found bool) {
	if path, err := exec.LookPath(program); err == nil {
		return path, true
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	path = filepath.Join(cache, "sandprof", program, "bin", program)
	_, err = os.Stat(path)
	return path, err == nil
}

func findOrInstall(program string) (string, error) {
	path, found := find(program)
	if found {
		return path, nil
	}
	environment := filepath.Dir(filepath.Dir(path))
	fmt.Fprintf(os.Stderr, "installing %s in %s\n", program, environment)
	install := exec.Command("micromamba", "create", "--quiet", "--yes", "--prefix", environment, "--channel", "conda-forge", program)
	install.Stdout, install.Stderr = os.Stderr, os.Stderr
	if err := install.Run(); err != nil {
		return "", fmt.Errorf("needs %s on the PATH, or micromamba to install it: %w", program, err)
	}
	return path, nil
}
