package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestAgentIsStaticAndSmall(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch, func(t *testing.T) {
			dir := rig.Bin(t)
			if arch != runtime.GOARCH {
				dir = t.TempDir()
				must(t, rig.Build(dir, "agent", "GOARCH="+arch))
			}
			path := filepath.Join(dir, "sandprof-agent")
			agent, err := elf.Open(path)
			must(t, err)
			defer agent.Close()
			if agent.Machine != machine {
				t.Errorf("built for %v, want %v", agent.Machine, machine)
			}
			for _, segment := range agent.Progs {
				if segment.Type == elf.PT_INTERP || segment.Type == elf.PT_DYNAMIC {
					t.Errorf("has a %v segment", segment.Type)
				}
			}
			info, err := os.Stat(path)
			must(t, err)
			wantBetween(t, "MiB", mebibytes(info.Size()), 1, 14)
			if arch == "arm64" && runtime.GOARCH != arch {
				superviseUnderEmulation(t, path)
			}
		})
	}
}

// The emulator has threads of its own, which the supervisor cannot end.
func superviseUnderEmulation(t *testing.T, agent string) {
	const script = `trap '' USR1; exec "$0" "$1" run --out out -- sh -c 'kill -USR1 $$; exit 4'`
	wantStatus(t, rig.New(t, rig.Native).Run(t, "sh", "-c", script, rig.Need(t, "qemu-aarch64-static"), agent), 4)
}

func TestInstall(t *testing.T) {
	stage := t.TempDir()
	install := exec.Command(rig.Need(t, "make"), "-C", "../..", "install", "BIN="+t.TempDir(), "DESTDIR="+stage, "PREFIX=/opt/sandprof")
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, program := range []string{"sandprof-agent", "sandprof"} {
		if output, err := exec.Command(filepath.Join(stage, "opt/sandprof/bin", program), "--help").CombinedOutput(); err != nil {
			t.Errorf("%s --help: %v\n%s", program, err, output)
		}
	}
}
