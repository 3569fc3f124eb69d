//go:build release

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

// arm64Init runs each folder's script in it, and prints all that they left.
const arm64Init = `#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /sbin /usr/sbin
/bin/busybox --install -s
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /tmp; ldconfig
export PATH=/opt:/usr/bin:/bin:/usr/sbin:/sbin
for job in /work/*; do
	cd "$job" && sh script >stdout 2>stderr </dev/null
	echo $? >status
done
echo RESULTS; tar -C /work -cz . | base64; echo RESULTS
poweroff -f
`

func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAKEFLAGS=")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// onArm64 runs scripts on an emulated machine, and returns the folder that has what each left, under its name.
func onArm64(t *testing.T, scripts map[string]string) string {
	debian := os.Getenv("TEST_ARM64_ROOT")
	kernels, _ := filepath.Glob(debian + "/boot/vmlinuz-*")
	if debian == "" || len(kernels) == 0 {
		rig.Missing(t, "what packaging/arm64-root.sh unpacks, in TEST_ARM64_ROOT")
	}
	dir := t.TempDir()
	root := dir + "/root"
	shell(t, "testdata", `cp -a "$1" "$2"; rm -r "$2/boot"; mkdir "$2/opt"; cp *.py runtimes/node/slow.cjs "$2/opt"
		"$3" -O2 -fomit-frame-pointer -mbranch-protection=standard runtimes/kernel/split.c -o "$2/opt/split-c"
		"$3" -O2 -shared -fPIC runtimes/kernel/split.c -o "$2/opt/split.abi3.so"
		GOARCH=arm64 CGO_ENABLED=0 go build -o "$2/opt/split-go" runtimes/kernel/split.go`, debian, root, rig.Need(t, "aarch64-linux-gnu-gcc"))
	must(t, rig.Build(root+"/opt", "build", "GOARCH=arm64"))
	must(t, os.WriteFile(root+"/init", []byte(arm64Init), 0o755))
	for name, script := range scripts {
		must(t, os.MkdirAll(root+"/work/"+name, 0o755))
		must(t, os.WriteFile(root+"/work/"+name+"/script", []byte(script), 0o644))
	}
	shell(t, root, `find . | "$1" cpio -o -H newc >../initramfs`, rig.Need(t, "busybox"))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	// The processor signs return addresses, with an algorithm that is quick to emulate.
	console, err := exec.CommandContext(ctx, rig.Need(t, "qemu-system-aarch64"), "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off", "-smp", "2", "-m", "2048",
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none", "-serial", "stdio",
		"-kernel", kernels[0], "-initrd", dir+"/initramfs", "-append", "console=ttyAMA0 loglevel=0 panic=-1").CombinedOutput()
	parts := strings.Split(string(console), "RESULTS")
	if err != nil || len(parts) != 3 {
		t.Fatalf("qemu: %v\n%s", err, console)
	}
	archive, err := base64.StdEncoding.DecodeString(parts[1])
	must(t, err)
	must(t, os.WriteFile(dir+"/results.tar.gz", archive, 0o644))
	shell(t, dir, "mkdir results; tar -C results -xzf results.tar.gz")
	return dir + "/results"
}

type arm64Job struct {
	script string
	status int
	check  func(t *testing.T, s *rig.Sandbox, stdout string)
}

func TestReleaseOnArm64(t *testing.T) {
	const run = "sandprof-agent run --out out --rate 50 "
	split := func(flags, program, prefix, source string) arm64Job {
		return arm64Job{script: run + flags + " -- python3 /opt/measure.py truth " + program + " 8", check: func(t *testing.T, s *rig.Sandbox, _ string) {
			wantKernelSplit(t, s, program, prefix, source)
		}}
	}
	jobs := map[string]arm64Job{
		"c-perf":       split("--no-ebpf", "split-c", "", "perf events"),
		"c-ptrace":     split("--no-perf --ptrace", "split-c", "", "native code, by ptrace stops"),
		"go-perf":      split("--no-ebpf", "split-go", "main.", "perf events"),
		"go-ebpf":      split("", "split-go", "main.", "eBPF on perf events"),
		"go-ptrace":    split("--no-perf --ptrace", "split-go", "main.", "native code, by ptrace stops"),
		"go-preempted": {script: "sandprof-agent run --out out --rate 1000 --cpu-budget 50% --no-ebpf -- split-go 10", check: wantPreemptedCallers},
		"python":       {script: "(sleep 30; touch stop) & " + run + "-- python3 /opt/split.py && sandprof report --json out", check: wantPythonOnArm64},
		"node":         {script: run + "-- node /opt/slow.cjs", check: wantNodeOnArm64},
		"extension": {
			script: run + `-- python3 -c 'import ctypes, time
def call(): ctypes.CDLL("/opt/split.abi3.so").heavy(ctypes.c_double(6))
def rest(): time.sleep(3)
call(); rest()'`,
			check: func(t *testing.T, s *rig.Sandbox, _ string) {
				wantBetween(t, "CPU in the library", stacksOf(t, s).under("heavy"), 5, 6.6)
				wantBetween(t, "seconds asleep", stacksOf(t, s, "--type", "wall", "out").under("rest"), 2.5, 3.5)
			},
		},
		"memory": {
			script: run + "--export stdout -- sandprof-agent mark run tool fill -- python3 -c 'import time; kept = [bytes([1]) * 100_000 for _ in range(1000)]; time.sleep(5)'",
			check: func(t *testing.T, s *rig.Sandbox, stdout string) {
				got, err := tryReport(s, stdout, "-")
				must(t, err)
				wantBetween(t, "MiB of RSS", mebibytes(got.Memory.RSSPeakBytes), 95, 130)
				wantBetween(t, "MiB of live heap", mebibytes(got.Memory.Live.PeakBytes), 90, 115)
				wantBetween(t, "calls", float64(toolOf(t, got, "fill").Calls), 1, 1)
			},
		},
		"signals": {
			script: "trap '' USR1 PIPE; grep SigIgn /proc/self/status; unshare -pf --mount-proc " + run + "-- sh -c 'grep SigIgn /proc/self/status; exit 4'",
			status: 4,
			check: func(t *testing.T, s *rig.Sandbox, stdout string) {
				if lines := strings.Split(stdout, "\n"); len(lines) != 3 || lines[0] != lines[1] {
					t.Errorf("the ignored signals differ under an agent that is PID 1:\n%s", stdout)
				}
				wantExitCode(t, reportOf(t, s, "out"), 4)
			},
		},
	}
	if only := os.Getenv("TEST_ARM64_JOBS"); only != "" {
		maps.DeleteFunc(jobs, func(name string, _ arm64Job) bool { return !slices.Contains(strings.Fields(only), name) })
	}
	scripts := map[string]string{}
	for name, job := range jobs {
		scripts[name] = job.script
	}
	results := onArm64(t, scripts)
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		t.Run(name, func(t *testing.T) {
			s := rig.New(t, rig.Native)
			must(t, os.CopyFS(s.Dir, os.DirFS(results+"/"+name)))
			stdout, _ := os.ReadFile(s.Dir + "/stdout") // the checks need it
			if status := shell(t, s.Dir, "cat status"); status != fmt.Sprintln(jobs[name].status) {
				t.Fatalf("status %s%s", status, shell(t, s.Dir, "cat stderr"))
			}
			jobs[name].check(t, s, string(stdout))
		})
	}
}

func wantPythonOnArm64(t *testing.T, s *rig.Sandbox, guestsReport string) {
	got, want := stacksOf(t, s), truth(t, s, "truth")
	for _, function := range []string{"first", "second", "third"} {
		share := 100 * want[function] / want["cpu"]
		wantBetween(t, "percentage in "+function, 100*got.under(function)/sum(got), share-5, share+5)
	}
	ours := reportOf(t, s, "out")
	wantNear(t, "CPU", ours.CPU.TotalSeconds, want["cpu"], 0.05)
	if !strings.Contains(guestsReport, fmt.Sprintf(`"total_seconds": %v,`, ours.CPU.TotalSeconds)) {
		t.Errorf("the arm64 sandprof has other than %v s of CPU:\n%.600s", ours.CPU.TotalSeconds, guestsReport)
	}
}

func wantNodeOnArm64(t *testing.T, s *rig.Sandbox, _ string) {
	got, want := stacksOf(t, s), truth(t, s, "split")
	for function, seconds := range want {
		share := 100 * seconds / sum(want)
		wantBetween(t, "percentage in "+function, 100*got.under(function)/(got.under("heavy")+got.under("light")), share-5, share+5)
	}
	wantNear(t, "CPU in both", got.under("heavy")+got.under("light"), sum(want), 0.1)
	if t.Failed() {
		t.Logf("stacks: %s\nnotes: %s", asJSON(got), asJSON(reportOf(t, s, "out").Notes))
	}
}

// wantPreemptedCallers checks the stacks of a goroutine that the runtime had interrupted.
// Past mcall the goroutine's own stack is not in the sample, and frame pointers skip churn's caller.
func wantPreemptedCallers(t *testing.T, s *rig.Sandbox, _ string) {
	seen := 0
	for stack := range stacksOf(t, s) {
		if strings.Contains(stack, ";main.churn (") && strings.Contains(stack, ";runtime.asyncPreempt (") && !strings.Contains(stack, ";runtime.mcall (") {
			if seen++; !strings.Contains(stack, ";main.heavy (") && !strings.Contains(stack, ";main.light (") {
				t.Errorf("a caller is missing in %s", stack)
			}
		}
	}
	if seen == 0 {
		t.Error("no sample fell in a preemption")
	}
}
