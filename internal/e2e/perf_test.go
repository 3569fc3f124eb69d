package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// kernelWorkloads says how each is built, with the output's path to follow.
var kernelWorkloads = map[string][]string{
	"split-c":    {"gcc", "-O2", "-fomit-frame-pointer", "split.c", "-o"},
	"split-rust": {"rustc", "-O", "split.rs", "-o"},
	"split-go":   {"go", "build", "-ldflags=-s -w", "-o"},
	"measure":    {"gcc", "-O2", "-static", "harness.c", "-o"},
}

func buildKernelWorkload(t *testing.T, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	argv := append(slices.Clone(kernelWorkloads[name]), path)
	if argv[0] == "go" {
		argv = append(argv, "split.go")
	}
	cmd := exec.Command(rig.Need(t, argv[0]), argv[1:]...)
	cmd.Dir, cmd.Env = "testdata/runtimes/kernel", append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", argv, err, output)
	}
	return path
}

// withPerfEvents returns a native sandbox that has the workloads, and "measure".
func withPerfEvents(t *testing.T, workloads ...string) *rig.Sandbox {
	level, err := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	if err != nil || !slices.Contains([]string{"-1", "0", "1", "2"}, strings.TrimSpace(string(level))) {
		rig.Missing(t, "perf events without privileges")
	}
	s := rig.New(t, rig.Native)
	for _, name := range append(workloads, "measure") {
		buildKernelWorkload(t, s.Dir, name)
	}
	return s
}

// wantKernelSplit checks a run of one of the split programs, whose functions' names have a prefix.
func wantKernelSplit(t *testing.T, s *rig.Sandbox, program, prefix, source string) *report.Sandbox {
	t.Helper()
	got, all, split := wantBalancedBooks(t, s), stacksOf(t, s), truth(t, s, program+".json")
	maps.DeleteFunc(all, func(stack string, _ float64) bool { return !strings.HasPrefix(stack, program+";") })
	for _, function := range []string{"heavy", "light"} {
		want := 100 * split[function] / got.CPU.ByProgram[program]
		wantBetween(t, "percent under "+function, 100*all.under(prefix+function)/got.CPU.ByProgram[program], want-5, want+5)
	}
	at := slices.IndexFunc(got.Programs, func(p report.Program) bool { return p.Name == program })
	if at < 0 || got.Programs[at].StackSource != source {
		t.Errorf("%s's stacks are not from %q: %s", program, source, asJSON(got.Programs))
	}
	if t.Failed() {
		t.Logf("stacks: %s\nnotes: %s", asJSON(all), asJSON(got.Notes))
	}
	return got
}

func hasNoteSaying(got *report.Sandbox, words string) bool {
	return slices.ContainsFunc(got.Notes, func(note report.Note) bool { return strings.Contains(note.Reason, words) })
}

func TestPerfEventsFindAKnownSplit(t *testing.T) {
	t.Parallel()
	for program, prefix := range map[string]string{"split-c": "", "split-rust": "split::", "split-go": "main."} {
		t.Run(program, func(t *testing.T) {
			s, limit := withPerfEvents(t, program), ""
			if program == "split-c" && os.Geteuid() == 0 {
				// With the memlock limit of older systems, which leaves room only for small rings.
				s.User, limit = rig.Nobody, "ulimit -l 64; "
			}
			succeed(t, s, append([]string{"sh", "-c", limit + `exec "$@"`, "sh"}, profiled("--no-ebpf", "./measure", "./"+program, "2")...)...)
			got := wantKernelSplit(t, s, program, prefix, "perf events")
			level, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
			if s.User == rig.Nobody && string(level) == "2\n" && !hasNoteSaying(got, "time in the kernel is not sampled") {
				t.Errorf("no note says what the privilege would add: %s", asJSON(got.Notes))
			}
		})
	}
}

func TestRefusedPerfEventsAreExplained(t *testing.T) {
	t.Parallel()
	for place, cause := range map[rig.Place]string{rig.Runc: "seccomp", rig.Runsc: "gVisor"} {
		t.Run(string(place), func(t *testing.T) {
			s := rig.New(t, place)
			buildKernelWorkload(t, s.Dir, "split-c")
			succeed(t, s, profiled("", "./split-c", "0.3")...)
			if got := reportOf(t, s, "out"); !hasNoteSaying(got, cause) || !hasNoteSaying(got, "--ptrace") {
				t.Errorf("no note names %s and the way out: %s", cause, asJSON(got.Notes))
			}
		})
	}
}

// Both profilers watch one and the same run, each by its own samples.
func TestTopFunctionsAgreeWithPerfRecord(t *testing.T) {
	t.Parallel()
	for program, job := range map[string]string{
		"compile": "go build generated.go",
		"cc1":     "gcc -O2 -c generated.c",
	} {
		t.Run(program, func(t *testing.T) {
			perf, s := rig.Need(t, "perf"), withPerfEvents(t)
			tool := rig.Need(t, strings.Fields(job)[0])
			s.Tools = append(s.Tools, filepath.Dir(tool))
			s.Env = []string{"GOCACHE=" + filepath.Join(s.Dir, "cache"), "GOTOOLCHAIN=local", "GOPROXY=off", "CGO_ENABLED=0"}
			for name, source := range generatedLoops(40) {
				must(t, os.WriteFile(filepath.Join(s.Dir, name), source, 0o644))
			}
			record := []string{perf, "record", "-o", "perf.data", "-q", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "1499", "--"}
			succeed(t, s, append(record, profiled("--rate 1000", append([]string{"./measure"}, strings.Fields(job)...)...)...)...)
			wantBalancedBooks(t, s)

			theirs := leavesByPerf(succeed(t, s, perf, "script", "-i", "perf.data", "-F", "comm,ip,sym").Stdout, program)
			ours := leavesOf(stacksOf(t, s), program)
			delete(theirs, "[unknown]")
			if len(theirs) < 20 {
				rig.Missing(t, "symbols in "+program)
			}
			names := slices.SortedFunc(maps.Keys(theirs), func(a, b string) int { return cmp.Compare(theirs[b], theirs[a]) })
			var theirSum, ourSum float64
			for _, name := range names[:10] {
				wantBetween(t, "percent in "+name, ours[name], theirs[name]-3, theirs[name]+3)
				theirSum, ourSum = theirSum+theirs[name], ourSum+ours[name]
			}
			// Those that perf puts first owe a little of that to chance.
			wantBetween(t, "percent in perf's first ten", ourSum, max(theirSum-5, theirSum/2), theirSum+5)
		})
	}
}

// generatedLoops gives the optimisers something to do. Go's is the quicker.
func generatedLoops(functions int) map[string][]byte {
	c, golang := []byte{}, []byte("package generated\n")
	for i := range functions {
		c = fmt.Appendf(c, "long f%d(long *v, long n) {\nlong a = 1, b = 2;\n", i)
		for j := range 12 {
			c = fmt.Appendf(c, "for (long i = %d; i < n; i++) { a += v[i] * %d ^ b; if (a %% %d) b -= v[i-1]; else v[i] = a; }\n", j, i+j, j+2)
		}
		c = append(c, "return a + b;\n}\n"...)
	}
	for i := range 8 * functions {
		golang = fmt.Appendf(golang, "func F%d(v []int, a, b int) int {\n", i)
		for j := range 12 {
			golang = fmt.Appendf(golang, "for i := %d; i < len(v); i++ { if a += v[i]*%d ^ b; a%%%d != 0 { b -= v[i-1] } else { v[i] = a } }\n", j, i+j, j+2)
		}
		golang = append(golang, "return a + b\n}\n"...)
	}
	return map[string][]byte{"generated.c": c, "generated.go": golang}
}

// leavesByPerf reads lines of a command, an address and a function, and gives each function's percent of the program.
func leavesByPerf(script, program string) map[string]float64 {
	leaves := map[string]float64{}
	for line := range strings.Lines(script) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == program {
			leaves[plainName(words[2])]++
		}
	}
	return asPercent(leaves)
}

// leavesOf is leavesByPerf for our stacks. Like perf, it leaves out the kernel's time.
func leavesOf(all stacks, program string) map[string]float64 {
	leaves := map[string]float64{}
	for stack, cpu := range all {
		leaf := stack[strings.LastIndexByte(stack, ';')+1:]
		if strings.HasPrefix(stack, program+";") && !slices.Contains([]string{"[kernel]", "[not sampled]", "[no stacks]"}, leaf) {
			leaves[plainName(strings.Fields(leaf)[0])] += cpu
		}
	}
	return asPercent(leaves)
}

// plainName drops what the two spell differently: the arguments of a template, a symbol's version, and Go's mark on assembly.
func plainName(function string) string {
	if at := strings.IndexAny(function, "<[@"); at > 0 {
		function = function[:at]
	}
	return strings.TrimSuffix(function, ".abi0")
}

func asPercent(parts map[string]float64) map[string]float64 {
	total := sum(parts)
	for name := range parts {
		parts[name] *= 100 / total
	}
	return parts
}
