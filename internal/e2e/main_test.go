package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

const mebibyte = 1 << 20

func TestMain(m *testing.M) { rig.Main(m) }

// withWorkloads runs a subtest in each place, with python3 and testdata's scripts at hand.
func withWorkloads(t *testing.T, test func(t *testing.T, s *rig.Sandbox)) {
	rig.EachPlace(t, func(t *testing.T, s *rig.Sandbox) {
		addWorkloads(t, s)
		test(t, s)
	})
}

const systemPython = "/usr/bin/python3"

func addWorkloads(t *testing.T, s *rig.Sandbox) {
	must(t, os.CopyFS(s.Dir, os.DirFS("testdata")))
	must(t, os.CopyFS(filepath.Join(s.Dir, "sandprof"), os.DirFS("../../agent/mark/python/sandprof")))
	if s.Place != rig.Native {
		rig.Need(t, systemPython)
	} else if _, err := os.Stat(systemPython); err != nil {
		// A version manager's shim would add processes of its own.
		tools := rig.Dir(t)
		must(t, os.Symlink(rig.Python(t), filepath.Join(tools, "python3")))
		s.Tools = append(s.Tools, tools)
	}
}

// dropPrivileges runs the sandbox's commands as nobody, unless the tests are unprivileged already.
func dropPrivileges(t *testing.T, s *rig.Sandbox) {
	if os.Geteuid() == 0 {
		rig.Need(t, systemPython) // One under root's home would be out of reach.
		s.User = rig.Nobody
	}
}

// profiled wraps a command in an agent that writes to the folder "out".
func profiled(flags string, command ...string) []string {
	return slices.Concat([]string{"sandprof-agent", "run", "--out", "out"}, strings.Fields(flags), []string{"--"}, command)
}

// measured wraps a command so that the kernel's count of its CPU is left in the file "truth".
func measured(command ...string) []string {
	return append([]string{"python3", "measure.py", "truth"}, command...)
}

// succeed runs a command that must end with status 0.
func succeed(t *testing.T, s *rig.Sandbox, argv ...string) rig.Result {
	t.Helper()
	return wantStatus(t, s.Run(t, argv...), 0)
}

func wantStatus(t *testing.T, result rig.Result, code int) rig.Result {
	t.Helper()
	if result.Code != code {
		t.Fatalf("status %d, want %d\nstdout: %.4000s\nstderr: %.4000s", result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

// truth reads the figures that a workload left in a file.
func truth(t *testing.T, s *rig.Sandbox, name string) (figures map[string]float64) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(s.Dir, name))
	must(t, err)
	must(t, json.Unmarshal(data, &figures))
	return figures
}

// trySandprof runs the host's command in the sandbox's folder, but outside the sandbox.
func trySandprof(s *rig.Sandbox, stdin string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(s.Tools[0], "sandprof"), args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.Dir, []string{}, strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("sandprof %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return output, nil
}

func sandprof(t *testing.T, s *rig.Sandbox, args ...string) []byte {
	t.Helper()
	output, err := trySandprof(s, "", args...)
	must(t, err)
	return output
}

func tryReport(s *rig.Sandbox, stdin string, sources ...string) (*report.Sandbox, error) {
	output, err := trySandprof(s, stdin, append([]string{"report", "--json"}, sources...)...)
	if err != nil {
		return nil, err
	}
	var whole report.Report
	if err := json.Unmarshal(output, &whole); err != nil {
		return nil, err
	}
	if len(whole.Sandboxes) != 1 {
		return nil, fmt.Errorf("%s holds %d sandboxes, want 1", sources, len(whole.Sandboxes))
	}
	return &whole.Sandboxes[0], nil
}

// reportOf returns the report on a source's only sandbox.
func reportOf(t *testing.T, s *rig.Sandbox, sources ...string) *report.Sandbox {
	t.Helper()
	sandbox, err := tryReport(s, "", sources...)
	must(t, err)
	return sandbox
}

// awaitReport reads "out" while the agent writes it, until the report shows what is described.
func awaitReport(t *testing.T, s *rig.Sandbox, p *rig.Process, what string, shows func(*report.Sandbox) bool) *report.Sandbox {
	t.Helper()
	var latest *report.Sandbox
	var unreadable error
	err := p.Until(what, func() bool {
		time.Sleep(200 * time.Millisecond) // Each look starts a process, which competes with the workload.
		latest, unreadable = tryReport(s, "", "out")
		return unreadable == nil && shows(latest)
	})
	if err != nil {
		t.Fatalf("%v\nlatest report: %s", errors.Join(err, unreadable), asJSON(latest))
	}
	return latest
}

// stacks maps each folded stack to its CPU in seconds.
type stacks map[string]float64

// stacksOf returns the profile that flamegraph gives for some arguments, or else that in "out".
func stacksOf(t *testing.T, s *rig.Sandbox, args ...string) stacks {
	t.Helper()
	if len(args) == 0 {
		args = []string{"out"}
	}
	all := stacks{}
	for line := range strings.Lines(string(sandprof(t, s, append([]string{"flamegraph", "--format", "folded"}, args...)...))) {
		at := strings.LastIndexByte(line, ' ')
		nanoseconds, err := strconv.ParseInt(strings.TrimSpace(line[at+1:]), 10, 64)
		must(t, err)
		all[line[:at]] += time.Duration(nanoseconds).Seconds()
	}
	return all
}

// under returns the CPU of the stacks that pass through a function.
func (all stacks) under(function string) (seconds float64) {
	for stack, cpu := range all {
		if strings.Contains(stack, ";"+function+" (") {
			seconds += cpu
		}
	}
	return seconds
}

func sum(values map[string]float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func notesOn(sandbox *report.Sandbox, topic string) []report.Note {
	return slices.DeleteFunc(slices.Clone(sandbox.Notes), func(note report.Note) bool { return note.Topic != topic })
}

func findingOf(sandbox *report.Sandbox, kind string) *report.Finding {
	if at := slices.IndexFunc(sandbox.Findings, func(f report.Finding) bool { return f.Kind == kind }); at >= 0 {
		return &sandbox.Findings[at]
	}
	return nil
}

// toolOf returns a tool, step, phase or wait.
func toolOf(t *testing.T, sandbox *report.Sandbox, name string) report.Activity {
	t.Helper()
	all := slices.Concat(sandbox.Tools, sandbox.Phases, sandbox.Waits)
	at := slices.IndexFunc(all, func(a report.Activity) bool { return a.Name == name })
	if at < 0 {
		t.Fatalf("no call is named %q: %s", name, asJSON(all))
	}
	return all[at]
}

func wantExitCode(t *testing.T, sandbox *report.Sandbox, code int) {
	t.Helper()
	if sandbox.ExitCode == nil || *sandbox.ExitCode != code {
		t.Errorf("the report's exit code is %s, want %d", asJSON(sandbox.ExitCode), code)
	}
}

// wantNear checks that got is within a fraction of want.
func wantNear(t *testing.T, what string, got, want, fraction float64) {
	t.Helper()
	if want <= 0 {
		t.Fatalf("%s: the true value is %v", what, want)
	}
	wantBetween(t, what, got, want*(1-fraction), want*(1+fraction))
}

func wantBetween(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	log := t.Logf
	if got < low || got > high || math.IsNaN(got) {
		log = t.Errorf
	}
	log("%s: %.4g, want %.4g to %.4g", what, got, low, high)
}

func mebibytes(size int64) float64 { return float64(size) / mebibyte }

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
