package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/rig"
)

type comparedTier struct {
	Name, Status, Reason string
	Emulated             bool
	Output               []string
	Unknown              map[string]string
	MemoryParts          map[string]int64 `json:"memory_parts_bytes"`
	Figures              map[string]struct {
		N                  int
		P50, Min, Slowdown float64
	}
}

// comparing returns a place whose working directory is also sandprof's temporary one.
func comparing(t *testing.T) *rig.Sandbox {
	if what := (&rig.Sandbox{Place: rig.Runc}).Lacks(); what != "" {
		rig.Missing(t, what)
	}
	rig.Need(t, "runsc")
	return rig.New(t, rig.Native)
}

func compareLine(flags string, rest ...string) []string {
	return slices.Concat([]string{"sandprof", "compare", "--json", "--repeats=1", "--starts=1"}, strings.Fields(flags), rest)
}

func tiersOf(t *testing.T, result rig.Result) map[string]comparedTier {
	t.Helper()
	var whole struct{ Tiers []comparedTier }
	must(t, json.Unmarshal([]byte(result.Stdout), &whole))
	tiers := map[string]comparedTier{}
	for _, tier := range whole.Tiers {
		tiers[tier.Name] = tier
	}
	return tiers
}

// startedFrom returns the processes whose arguments or environment name a sandbox's folder, by pid.
func startedFrom(s *rig.Sandbox) map[int]string {
	found := map[int]string{}
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		argv, _ := process.CmdLine()
		env, _ := process.Environ()
		if strings.Contains(strings.Join(append(env, argv...), " "), s.Dir) {
			found[process.PID] = strings.Join(argv, " ")
		}
	}
	return found
}

func wantOnlyLeft(t *testing.T, s *rig.Sandbox, files ...string) {
	t.Helper()
	entries, err := os.ReadDir(s.Dir)
	must(t, err)
	if !slices.EqualFunc(entries, files, func(entry os.DirEntry, name string) bool { return entry.Name() == name }) {
		t.Errorf("the folder holds %v, want %v", entries, files)
	}
	if left := startedFrom(s); len(left) > 0 {
		t.Errorf("processes were left: %v", left)
	}
}

func TestCompareRunsTheCommandAsTypedInEveryTier(t *testing.T) {
	t.Parallel()
	s := comparing(t)
	kernel := rig.Kernel(t)
	s.Env = []string{"GREETING=it's\n$HOME"}
	must(t, os.WriteFile(filepath.Join(s.Dir, "input"), []byte("42\n"), 0o600))
	const script = `set -e; read -r n <input; [ "$n,$#,$1,$2,$GREETING" = "42,2,a 'b' \$(c),,it's
\$HOME" ]; [ ! -e output ]; echo 7 >input; echo 8 >output; printf unended >/dev/stdout`
	result := succeed(t, s, compareLine("--accel tcg --vm-cpus 1 --vm-memory 256MiB --chart chart.svg --kernel "+kernel,
		"--", "sh", "-c", script, "sh", "a 'b' $(c)", "")...)

	tiers := tiersOf(t, result)
	for name, want := range map[string]struct {
		part              string
		leastMiB, mostMiB float64
	}{"none": {"processes", 0.05, 5}, "runc": {"guest", 0.5, 100}, "runsc": {"Sentry", 5, 200}, "qemu": {"VMM", 50, 600}} {
		got := tiers[name]
		if got.Status != "ran" || got.Emulated != (name == "qemu") || got.MemoryParts[want.part] <= 0 {
			t.Fatalf("%s: %s", name, asJSON(got))
		}
		wantBetween(t, name+"'s memory in MiB", got.Figures["memory_overhead_bytes"].P50/mebibyte, want.leastMiB, want.mostMiB)
		metrics := []string{"run_seconds", "io_seconds", "cold_start_seconds"}
		// CRIU works on some hosts only.
		if name == "runsc" || name == "qemu" || name == "runc" && !strings.Contains(strings.ToLower(got.Unknown["checkpoint_seconds"]), "criu") {
			metrics = append(metrics, "checkpoint_seconds", "restore_seconds", "checkpoint_bytes")
		}
		for _, metric := range metrics {
			if figure := got.Figures[metric]; figure.N != 1 || figure.P50 <= 0 {
				t.Errorf("%s's %s is %+v: %s", name, metric, figure, got.Unknown[metric])
			}
		}
		wantNear(t, name+"'s slowdown", got.Figures["io_seconds"].Slowdown, got.Figures["io_seconds"].P50/tiers["none"].Figures["io_seconds"].P50, 1e-9)
	}
	if input, _ := os.ReadFile(filepath.Join(s.Dir, "input")); string(input) != "42\n" || result.Stderr != "" {
		t.Errorf("the host's file holds %q, and standard error %q", input, result.Stderr)
	}
	wantOnlyLeft(t, s, "chart.svg", "input")
}

func TestCompareCountsTheCPUOfEachTier(t *testing.T) {
	t.Parallel()
	s := comparing(t)
	// gVisor's own clock overstates on a busy host, so only its lower bound is loose.
	spin := "import time\nwhile time.process_time() < 0.3: sum(range(100000))"
	tiers := tiersOf(t, succeed(t, s, compareLine("--tiers none,runc,runsc --starts 3 --concurrency 2", rig.Need(t, systemPython), "-Sc", spin)...))
	for name, bounds := range map[string][2]float64{"none": {0.27, 0.5}, "runc": {0.29, 0.5}, "runsc": {0.05, 5}} {
		wantBetween(t, name+"'s CPU", tiers[name].Figures["cpu_seconds"].P50, bounds[0], bounds[1])
		if starts := tiers[name].Figures["cold_start_seconds"].N; starts != 4 {
			t.Errorf("%s had %d starts, want two waves of two", name, starts)
		}
	}
}

func TestCompareSaysWhereTheCommandFails(t *testing.T) {
	t.Parallel()
	s := comparing(t)
	// Only gVisor has that file.
	script := `setsid sleep 600 & if [ -e /proc/sentry-meminfo ]; then echo noise; printf '\033[31mno such call\n' >&2; exit 7; fi`
	tiers := tiersOf(t, succeed(t, s, compareLine("--tiers none,runsc", "--launcher", "absent=no-such-launcher run", "sh", "-c", script)...))
	if got := tiers["runsc"]; got.Status != "failed" || !strings.HasSuffix(got.Reason, "status 7") || !slices.Equal(got.Output, []string{"no such call"}) || got.Figures != nil {
		t.Errorf("runsc: %s", asJSON(got))
	}
	if got := tiers["absent"]; got.Status != "unavailable" || got.Reason != "no-such-launcher is not installed" || got.Figures != nil || tiers["none"].Status != "ran" {
		t.Errorf("got %s", asJSON(tiers))
	}
	wantOnlyLeft(t, s)
}

func TestCompareReapsTheCommandsOrphans(t *testing.T) {
	t.Parallel()
	script := `pid=$(sleep 0.1 >/dev/null & echo $!); while kill -0 $pid; do sleep 0.05; done`
	succeed(t, rig.New(t, rig.Native), compareLine("--tiers none --run-timeout 30s", "sh", "-c", script)...)
}

func TestCompareCheckpointsTheRunningCommand(t *testing.T) {
	t.Parallel()
	s := comparing(t)
	// A loop, since a sleep would run out while the sandbox is saved.
	script := `for n in 1 2 3 4 5 6; do sleep 0.5; done`
	got := tiersOf(t, succeed(t, s, compareLine("--tiers runsc --checkpoint-at 1ms", "sh", "-c", script)...))["runsc"]
	if got.Figures["restore_seconds"].N != 1 {
		t.Errorf("got %s", asJSON(got))
	}
	wantOnlyLeft(t, s)
}

func TestCompareCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"none", "runc", "runsc"} {
		s := comparing(t)
		s.Terminal = true
		p := s.Start(t, "sandprof", "compare", "--tiers", tier, "sh", "-c", `trap '' TERM INT; setsid sleep 600 & exec sleep 601`)
		p.Await(t, tier+": warming up")
		must(t, p.Until("the workload", func() bool {
			// gVisor's processes cannot be seen from outside.
			running := fmt.Sprint(startedFrom(s))
			return strings.Count(running, "sleep 601") > strings.Count(running, "exec sleep 601") || strings.Contains(running, "runsc-sandbox")
		}))
		must(t, p.Signal(syscall.SIGINT))
		if result := wantStatus(t, p.Wait(t), 1); !strings.Contains(result.Stdout, "sandprof: interrupted") {
			t.Errorf("%s: %s", tier, result.Stdout)
		}
		wantOnlyLeft(t, s)
	}
}

func TestCompareMeasuresLaunchers(t *testing.T) {
	t.Parallel()
	s := comparing(t)
	// The sandbox that a daemon starts is looked for among all processes, which are then only the test's own.
	s.Isolated = true
	const gvisor = "runsc --root state --network=none --ignore-cgroups"
	const client = `mkfifo $1/in $1/out; printf '%s\0' "$@" >$1/argv; echo $1 >orders; cat $1/out & cat >$1/in; wait`
	const daemon = `while read -r dir; do mapfile -d '' argv <$dir/argv
		jq -n --args '{ociVersion: "1.0.2", root: {path: "/", readonly: true}, process: {cwd: "/", env: ["PATH=/usr/bin:/bin"], args: $ARGS.positional},
			mounts: [{type: "tmpfs", destination: "/tmp"}]}' -- "${argv[@]:2}" >$dir/config.json
		` + gvisor + ` run --bundle $dir ${argv[1]} <$dir/in >$dir/out; done <>orders`
	const wasm = `globalThis.kept = new WebAssembly.Memory({initial: 1600});
		new Uint8Array(kept.buffer).fill(1); console.log(process.argv[2]); setTimeout(() => {}, 1500)`
	rig.Need(t, "jq")
	for name, text := range map[string]string{"client": client, "daemon": daemon, "wasm.js": wasm} {
		must(t, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600))
	}
	tiers := tiersOf(t, succeed(t, s, slices.Concat([]string{"sh", "-c", `mkfifo orders; bash daemon & "$@"`, "sh"}, compareLine("--tiers none",
		"--launcher", "served=sh client {tmp} {id}", "--launcher-cleanup", "served=touch cleaned-{id}",
		"--launcher", `vm=sh -c '`+rig.Need(t, "qemu-system-x86_64")+` -M microvm -S -nodefaults -display none -daemonize && exec "$@"' sh`,
		"--launcher", "plain=sh -c 'sleep 0.5; echo $1' sh {args}", "--launcher", "wasm="+rig.Need(t, "node")+" wasm.js {args}", "echo", "hello"))...))

	cleaned, _ := filepath.Glob(filepath.Join(s.Dir, "cleaned-sandprof-*"))
	if got := tiers["served"]; got.MemoryParts["Sentry"] <= 0 || got.Figures["io_seconds"].Slowdown <= 0 || len(cleaned) < 2 {
		t.Errorf("after %d cleanups: %s", len(cleaned), asJSON(got))
	}
	if !tiers["vm"].Emulated || tiers["served"].Emulated {
		t.Errorf("only the launcher that starts QEMU emulates: %s", asJSON(tiers))
	}
	if got := tiers["plain"]; got.Status != "ran" || got.Unknown["memory_overhead_bytes"] == "" {
		t.Errorf("a launcher with neither a shell nor a module has no known overhead: %s", asJSON(got))
	}
	got := tiers["wasm"]
	if start := got.Figures["cold_start_seconds"].P50; start <= 0 || start >= got.Figures["run_seconds"].P50 || got.Unknown["io_seconds"] == "" {
		t.Errorf("got %s", asJSON(got))
	}
	// On a busy machine, the look may fall before there is a module.
	if got.Unknown["memory_overhead_bytes"] == "" {
		wantBetween(t, "the runtime's MiB, without the module's 100", mebibytes(got.MemoryParts["runtime"]), 2, 90)
	}
}
