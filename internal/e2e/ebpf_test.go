package e2e

import (
	"encoding/base64"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

// The rate is fixed because an emulated agent is so slow that it would lower it. A warm-up has eBPF loaded before the storm.
const ebpfScript = `
mount -t tmpfs none /sys/kernel/btf
for name in storm untraced; do ln /bin/measure /bin/$name; done
each() { mkdir /work/$1; cd /work/$1; }
profile="sandprof-agent run --out out --rate 100 -- measure"

each c; $profile split-c 1.2
each rust; $profile split-rust 1.2
each untraced; untraced $profile split-go 1.2

cd /tmp; cp /bin/split-go stranger
while :; do ./stranger 0.4 0.1; done & outside=$!
each go; $profile split-go 1.2 1
each storm; cp /bin/measure brief; cp brief briefer
unshare -pf --mount-proc $profile sh -c 'split-c 0.6; storm 40'
rm brief briefer
kill $outside

cd /work; echo BEGIN; tar cz . | base64; echo END
`

func TestEBPFInAVirtualMachine(t *testing.T) {
	t.Parallel()
	s, programs := rig.New(t, rig.Native), t.TempDir()
	vm := rig.VM{Files: map[string]string{}}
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
	in := func(name string, test func(*testing.T, *rig.Sandbox)) {
		part := *s
		part.Dir += "/" + name
		t.Run(name, func(t *testing.T) { test(t, &part) })
	}

	// Without frame pointers, the program in the kernel must let every sample through.
	in("c", func(t *testing.T, s *rig.Sandbox) { wantKernelSplit(t, s, "split-c", "", "perf events") })
	in("rust", func(t *testing.T, s *rig.Sandbox) { wantKernelSplit(t, s, "split-rust", "split::", "perf events") })
	in("untraced", func(t *testing.T, s *rig.Sandbox) {
		if got := wantKernelSplit(t, s, "split-go", "main.", "eBPF on perf events"); !hasNoteSaying(got, "tracepoints") {
			t.Errorf("no note says that tracepoints are missing: %s", asJSON(got.Notes))
		}
	})
	in("go", func(t *testing.T, s *rig.Sandbox) {
		wantKernelSplit(t, s, "split-go", "main.", "eBPF on perf events")
		wall, cpu := stacksOf(t, s, "--type", "wall", "out"), stacksOf(t, s)
		for _, function := range []string{"naps", "slumber"} {
			// The program cannot tell blocking from waiting for the processor, which the stranger makes it do.
			wantBetween(t, "share of the time off the processor in "+function,
				(wall.under("main."+function)-cpu.under("main."+function))/truth(t, s, "split")[function], 0.8, 1.05)
		}
		wantNoStranger(t, wall)
	})
	in("storm", func(t *testing.T, s *rig.Sandbox) {
		got := wantBalancedBooks(t, s)
		for program, cpu := range truth(t, s, "split") {
			wantNear(t, "CPU of "+program, got.CPU.ByProgram[program], cpu, 0.02)
		}
		for _, program := range got.Programs {
			if strings.HasPrefix(program.Name, "brief") && program.Processes != 40 {
				t.Errorf("%s ran %d times, want 40", program.Name, program.Processes)
			}
		}
		wantNoStranger(t, stacksOf(t, s))
	})
}

func wantNoStranger(t *testing.T, all stacks) {
	t.Helper()
	for stack := range all {
		if strings.Contains(stack, "stranger") {
			t.Errorf("a process outside the tree shows: %s", stack)
		}
	}
}
