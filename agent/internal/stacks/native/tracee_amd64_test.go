package native

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, program string, arguments ...string) {
	t.Helper()
	if output, err := exec.Command(rig.Need(t, program), arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func compile(t testing.TB, flags ...string) string {
	path := filepath.Join(t.TempDir(), "walk")
	run(t, "gcc", append([]string{"-O2", "-fomit-frame-pointer", "-Wl,-z,lazy", "-o", path, "testdata/walk.c"}, flags...)...)
	return path
}

func newStore(t testing.TB) *Store {
	store := NewStore("/proc")
	t.Cleanup(store.Release)
	return store
}

// tracee is a program that is stopped at its first breakpoint.
type tracee struct {
	testing.TB
	pid    int
	memory remote.Memory
	signal syscall.Signal
}

func trace(t testing.TB, path string, arguments ...string) *tracee {
	runtime.LockOSThread()
	cmd := exec.Command(path, arguments...)
	cmd.Env, cmd.SysProcAttr = []string{"GODEBUG=asyncpreemptoff=1", "GOGC=off"}, &syscall.SysProcAttr{Ptrace: true}
	must(t, cmd.Start())
	p := &tracee{TB: t, pid: cmd.Process.Pid, memory: remote.NewSystem("/proc").Open(cmd.Process.Pid)}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		p.memory.Close()
	})
	for p.wait(); ; {
		if must(t, unix.PtraceCont(p.pid, int(p.signal))); p.wait() {
			return p
		}
	}
}

// freezeOtherThreads keeps Go's monitor from asking again and again that a slow goroutine yield.
func (p *tracee) freezeOtherThreads() {
	tids, err := proc.New("/proc").Threads(p.pid, nil)
	must(p, err)
	for _, tid := range slices.DeleteFunc(tids, func(tid int) bool { return tid == p.pid }) {
		must(p, unix.PtraceSeize(tid))
		must(p, unix.PtraceInterrupt(tid))
		_, err := unix.Wait4(tid, nil, unix.WALL, nil)
		must(p, err)
		p.Cleanup(func() { must(p, unix.PtraceDetach(tid)) })
	}
}

func (p *tracee) wait() (trapped bool) {
	var status unix.WaitStatus
	_, err := unix.Wait4(p.pid, &status, 0, nil)
	if must(p, err); !status.Stopped() {
		p.Fatalf("the program has ended with status %#x", status)
	}
	if p.signal = status.StopSignal(); p.signal == unix.SIGTRAP {
		p.signal = 0
	}
	return p.signal == 0
}

// step runs one instruction, and is false at a breakpoint.
func (p *tracee) step() bool {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SINGLESTEP, uintptr(p.pid), 0, uintptr(p.signal), 0, 0); errno != 0 {
		p.Fatal(errno)
	}
	p.wait()
	var r unix.PtraceRegs
	must(p, unix.PtraceGetRegs(p.pid, &r))
	return p.read(r.Rip, 1)[0] != 0xcc
}

func (p *tracee) read(address uint64, size int) []byte {
	parts := []remote.Part{{Address: address, Data: make([]byte, size)}}
	must(p, p.memory.Read(parts))
	return parts[0].Data
}

// snapshot is what a perf event would give.
func (p *tracee) snapshot(stackBytes int) *Snapshot {
	var r unix.PtraceRegs
	must(p, unix.PtraceGetRegs(p.pid, &r))
	s := &Snapshot{Stack: p.read(r.Rsp, stackBytes), Chain: []uint64{r.Rip}}
	for number, value := range []uint64{r.Rax, r.Rdx, r.Rcx, r.Rbx, r.Rsi, r.Rdi, r.Rbp, r.Rsp, r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15} {
		s.Set(number, value)
	}
	s.PC = r.Rip
	for fp := r.Rbp; len(s.Chain) < 127; {
		record := p.read(fp, 16)
		if len(record) < 16 {
			break
		}
		fp, s.Chain = le.Uint64(record), append(s.Chain, le.Uint64(record[8:]))
	}
	return s
}

func (p *tracee) mappings() (all []Mapping) {
	store := NewStore("/proc")
	store.readMappings(store.pathOf(p.pid, "maps"), func(m Mapping) { all = append(all, m) })
	return all
}

func framesOf(space *Space, snapshot *Snapshot) []*window.Frame {
	pcs, whole := space.Unwind(snapshot, nil)
	return space.Name(pcs, whole, nil)
}

// folded gives the functions' names from the root, with a semicolon on each side of each.
func folded(frames []*window.Frame) string {
	var text strings.Builder
	for _, frame := range slices.Backward(frames) {
		text.WriteString(";" + frame.Function)
	}
	return text.String() + ";"
}

func copyFile(t testing.TB, from, to string) {
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, os.WriteFile(to, data, 0o755))
}
