package e2e

import (
	"encoding/base64"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// The rate is fixed because an emulated agent is so slow that it would lower it. The stranger shares the agent's PID namespace.
const ebpfScript = `
mount -t tmpfs none /sys/kernel/btf
for name in storm untraced warm brief briefer; do ln /bin/measure /bin/$name; done
for name in stranger sleeper; do ln /bin/split-go /bin/$name; done
export profile="sandprof-agent run --out out --rate 100 -- measure"

mkdir /work/traced; cd /work/traced
cat >/tmp/traced <<'EOF'
(cd /tmp; while [ ! -e /work/traced/go ]; do usleep 300000; done; while :; do stranger 0.1 0.3; done) &
$profile sh -c 'warm $AGENT || exit; split-c 1.2; split-rust 1.2; split-go 1.2; : >go; sleeper 0.4 1; storm 60'
kill $!
EOF
unshare -pf --mount-proc sh /tmp/traced

mkdir /work/untraced; cd /work/untraced
untraced $profile sh -c 'warm $AGENT || exit; split-go 1.2; :'

cd /work; echo BEGIN; tar cz . | base64; echo END
`

func TestEBPFInAVirtualMachine(t *testing.T) {
	t.Parallel()
	s, programs := rig.New(t, rig.Native), t.TempDir()
	// The guest's clock counts instructions, at 4 ns each. Otherwise it would take the host's other work for the workload's CPU.
	vm := rig.VM{Files: map[string]string{}, Flags: []string{
		"-icount", "shift=2,sleep=off", "-append", "console=ttyS0 loglevel=0 panic=-1 reboot=t tsc=reliable no_timer_check tsc_early_khz=1000000",
	}}
	for _, name := range []string{"measure", "split-go"} {
		vm.Files["/bin/"+name] = buildKernelWorkload(t, programs, name)
	}
	for _, name := range []string{"split-c", "split-rust"} {
		path := buildKernelWorkload(t, programs, name)
		vm.Files["/bin/"+name] = path
		libraries, _ := exec.Command("ldd", path).Output()
		for word := range strings.FieldsSeq(string(libraries)) {
			if strings.HasPrefix(word, "/") {
				vm.Files[word] = word
			}
		}
	}
	console := vm.Run(t, ebpfScript)
	before, encoded, _ := strings.Cut(console, "BEGIN\n")
	encoded, _, _ = strings.Cut(encoded, "END\n")
	t.Log(before)
	archive, err := base64.StdEncoding.DecodeString(encoded)
	must(t, err)
	unpack := exec.Command("tar", "xzm", "--no-same-owner", "-C", s.Dir)
	unpack.Stdin = strings.NewReader(string(archive))
	must(t, unpack.Run())
	traced, untraced := *s, *s
	traced.Dir, untraced.Dir = s.Dir+"/traced", s.Dir+"/untraced"

	// Without frame pointers, the program in the kernel must let every sample through.
	t.Run("C", func(t *testing.T) { wantKernelSplit(t, &traced, "split-c", "", "perf events") })
	t.Run("Rust", func(t *testing.T) { wantKernelSplit(t, &traced, "split-rust", "split::", "perf events") })
	t.Run("Go", func(t *testing.T) { wantKernelSplit(t, &traced, "split-go", "main.", "eBPF on perf events") })
	t.Run("without tracepoints", func(t *testing.T) {
		if got := wantKernelSplit(t, &untraced, "split-go", "main.", "eBPF on perf events"); !hasNoteSaying(got, "tracepoints") {
			t.Errorf("no note says that tracepoints are missing: %s", asJSON(got.Notes))
		}
	})
	t.Run("waits", func(t *testing.T) { wantTimedWaits(t, &traced) })
	t.Run("storm", func(t *testing.T) { wantExactStorm(t, &traced) })
}

func wantTimedWaits(t *testing.T, s *rig.Sandbox) {
	wall, cpu := stacksOf(t, s, "--type", "wall", "out"), stacksOf(t, s)
	for _, function := range []string{"naps", "slumber"} {
		// The program cannot tell blocking from being preempted, and the CPU under a function is only sampled.
		wantBetween(t, "share of the time off the processor in "+function,
			(wall.under("main."+function)-cpu.under("main."+function))/truth(t, s, "sleeper.json")[function], 0.8, 1.1)
	}
	if got := reportOf(t, s, "out"); hasNoteSaying(got, "waits are sampled") {
		t.Errorf("eBPF did not time the waits: %s", asJSON(got.Notes))
	}
	for stack := range wall {
		if strings.Contains(stack, "stranger") {
			t.Errorf("a process outside the tree shows: %s", stack)
		}
	}
}

func wantExactStorm(t *testing.T, s *rig.Sandbox) {
	got := reportOf(t, s, "out")
	// wait4 misses the moment that a child runs on after it has been reaped, which is slow here.
	// And a reaper counts in ticks, so up to two that earlier processes left over may go to either.
	const children, lastMoment, ticks = 60, 100e-6, 0.02
	for program, cpu := range truth(t, s, "storm.json") {
		wantBetween(t, "CPU of "+program, got.CPU.ByProgram[program], 0.98*cpu, 1.02*cpu+children*lastMoment+ticks)
	}
}
