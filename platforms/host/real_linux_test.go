package host

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	// A first reading then always holds what its jobs found, however busy the machine.
	firstPatience = rig.Patience
	os.Exit(m.Run())
}

func open(t testing.TB, config Config) *Prober {
	t.Helper()
	p, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func only(t testing.TB, readings []Reading) Reading {
	t.Helper()
	if len(readings) != 1 {
		t.Fatalf("want one reading, got %+v", readings)
	}
	return readings[0]
}

// afresh reads with a Prober of its own, so that nothing is carried over from an earlier survey.
func afresh(t testing.TB, config Config) Reading {
	t.Helper()
	config.NoEBPF = true
	return only(t, open(t, config).Poll())
}

func overhead(r Reading) (sum Usage) {
	for _, part := range r.Overhead {
		sum.CPU, sum.Memory = sum.CPU+part.CPU, sum.Memory+part.Memory
	}
	return sum
}

func press(t *testing.T, keyboard io.Writer) {
	if _, err := io.WriteString(keyboard, "\n"); err != nil {
		t.Fatal(err)
	}
}

// checkAllocation allows the overhead a little, since its share of a binary moves as others start and end.
func checkAllocation(t *testing.T, before, after Reading) {
	t.Helper()
	if grown := after.Guest.Memory - before.Guest.Memory; grown < 170*mib || grown > 240*mib {
		t.Errorf("the guest grew by %d MiB, want 200", grown/mib)
	}
	if was, is := overhead(before).Memory, overhead(after).Memory; was == 0 || is-was > 25*mib {
		t.Errorf("the overhead went from %+v to %+v", before.Overhead, after.Overhead)
	}
	if before.Life != after.Life || before.Started.Sub(after.Started).Abs() > time.Second || after.Since != after.Started {
		t.Errorf("two probers disagree: %+v and %+v", before, after)
	}
	t.Logf("guest %+.1f MiB, overhead %+.1f MiB", float64(after.Guest.Memory-before.Guest.Memory)/mib, float64(overhead(after).Memory-overhead(before).Memory)/mib)
}

// hurried is a clock by which every reading is due.
func hurried() func() time.Time {
	var ahead time.Duration
	return func() time.Time {
		ahead += 2 * idlePeriod
		return time.Now().Add(ahead)
	}
}

// treeCPU is what the kernel says of a process and all that descend from it, in its coarse ticks.
func treeCPU(t *testing.T, p *Prober, top int) (total, margin time.Duration) {
	for _, pid := range rig.Tree(top) {
		if process, err := p.view.Process(pid); err == nil {
			total, margin = total+process.CPU+process.ChildCPU, margin+40*time.Millisecond
		}
	}
	if total == 0 {
		t.Fatal("the sandbox has used no CPU")
	}
	return total, margin
}

// commonSandbox checks that all the processes of a tree, and no other, are in one sandbox.
func commonSandbox(t *testing.T, p *Prober, top int) (id string) {
	for _, pid := range slices.Backward(rig.Tree(top)) {
		named, ok := p.SandboxOf(pid)
		if _, exists := p.view.CPU(pid); exists && (!ok || id != "" && named != id) {
			t.Errorf("process %d is in %q, not %q", pid, named, id)
		} else if ok {
			id = named
		}
	}
	if named, ok := p.SandboxOf(os.Getpid()); ok {
		t.Errorf("the test is in %q", named)
	}
	return id
}

const allocator = `
import subprocess, threading
print("ready"); input()
block = b"x" * (200 << 20)
worker = threading.Thread(target=lambda: sum(range(10**7))); worker.start(); worker.join()
subprocess.run(["python3", "-c", "sum(range(10**7))"])
print("done"); input()
`

func TestRealContainersAndGVisor(t *testing.T) {
	for place, parts := range map[rig.Place][]string{rig.Runc: {"runc"}, rig.Runsc: {"Gofer", "Sentry", "runsc"}} {
		t.Run(string(place), func(t *testing.T) {
			t.Parallel()
			process := (&rig.Sandbox{Place: place, Dir: rig.Dir(t)}).Start(t, "python3", "-uc", allocator)
			process.Await(t, "ready")
			config := Config{Under: process.Pid(), Now: hurried()}
			p := open(t, config)
			id := commonSandbox(t, p, process.Pid())
			before := only(t, p.Poll())
			if before.Sandbox.ID != id || before.Hostname != id || before.Sandbox.Runtime != string(place) {
				t.Errorf("want %s in %s, got %+v", id, place, before)
			}
			for _, name := range parts {
				if part := before.Overhead[name]; part.CPU == 0 || part.Memory == 0 || part.MemorySource == "" {
					t.Errorf("%s is %+v", name, part)
				}
			}

			press(t, process.Stdin)
			process.Await(t, "done")
			checkAllocation(t, before, afresh(t, Config{Under: process.Pid()}))
			least, _ := treeCPU(t, p, process.Pid())
			after, _ := p.Read(id)
			most, margin := treeCPU(t, p, process.Pid())
			// runc's own first processes are in its books as well as in the cgroup's.
			if total := after.Guest.CPU + overhead(after).CPU; total < least-margin || total > most+margin {
				t.Errorf("the parts add up to %v, and the kernel says %v to %v: %+v", total, least, most, after)
			}
			after = only(t, p.Poll())
			checkAllocation(t, before, after)
			if after.Counts[hostSyscalls] == 0 && !strings.Contains(strings.Join(after.Notes, ""), "system calls are not counted") {
				t.Errorf("neither a count of system calls nor a reason: %+v", after)
			}

			press(t, process.Stdin)
			process.Wait(t)
			if last := only(t, p.Poll()); !last.Ended || last.Guest.CPU < after.Guest.CPU || overhead(last).CPU < overhead(after).CPU {
				t.Errorf("after %+v came %+v", after, last)
			}
			if rest := p.Poll(); len(rest) != 0 {
				t.Errorf("after the end came %+v", rest)
			}
		})
	}
}

// A runtime goes through several programs and namespaces before its guest runs.
func TestRealSandboxIsOneFromItsStart(t *testing.T) {
	for place, want := range map[rig.Place]int{rig.Runc: 1, rig.Runsc: 3} {
		t.Run(string(place), func(t *testing.T) {
			process := (&rig.Sandbox{Place: place, Dir: rig.Dir(t)}).Start(t, "sh", "-c", "echo ready; read x")
			p := open(t, Config{Under: process.Pid(), NoEBPF: true, Now: hurried()})
			var seen []Reading
			if err := process.Until("the guest", func() bool {
				ready := strings.Contains(process.Stdout.String(), "ready")
				seen = append(seen, p.Poll()...)
				return ready
			}); err != nil {
				t.Fatal(err)
			}
			last := only(t, p.Poll())
			if delete(last.Overhead, "stubs"); len(last.Overhead) != want || last.Sandbox.Runtime != string(place) {
				t.Errorf("got %+v", last)
			}
			for _, r := range seen {
				if r.Life != last.Life || r.Sandbox.ID != last.Sandbox.ID || r.Ended || r.Guest.CPU > last.Guest.CPU {
					t.Errorf("%+v came before %+v", r, last)
				}
			}
		})
	}
}

func TestRealGuestCannotPose(t *testing.T) {
	t.Parallel()
	sandbox := &rig.Sandbox{Place: rig.Runc, Dir: rig.Dir(t), PID1: true}
	process := sandbox.Start(t, "bash", "-c", `
		(exec -a qemu-system-x86_64 sh -c 'echo first; sleep 600; :' -name victim) &
		exec -a runsc-sandbox sh -c 'echo second; read x' boot victim`)
	process.Await(t, "first")
	process.Await(t, "second")
	if got := afresh(t, Config{Under: process.Pid()}).Sandbox; got.Tier != "container" || !strings.HasPrefix(got.ID, "sandprof-") {
		t.Errorf("got %+v", got)
	}
}

func TestRealQEMU(t *testing.T) {
	t.Parallel()
	vm := rig.VM{
		Name: "probed", Bare: true, Modules: []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_balloon"},
		Flags: []string{"-device", "virtio-balloon-device,guest-stats-polling-interval=1"},
	}.Start(t, "echo ready; read x; dd if=/dev/zero of=big bs=1M count=200; echo done; read x")
	vm.Await(t, "ready")
	config := Config{Under: vm.Pid()}
	before := afresh(t, config)
	if s := before.Sandbox; s.ID != "probed" || s.Tier != "microvm" || s.Runtime != "qemu" || s.CPUs != 1 || before.Levels["ram_bytes"] != 1024*mib {
		t.Errorf("got %+v", before)
	}
	// Booting is nearly all the guest's work.
	if vmm := before.Overhead["VMM"].CPU; vmm == 0 || vmm > before.Guest.CPU {
		t.Errorf("the VMM used %v and the guest %v", vmm, before.Guest.CPU)
	}
	press(t, vm.Stdin)
	vm.Await(t, "done")
	checkAllocation(t, before, afresh(t, config))

	// The socket is free for its owner, who inflates the balloon.
	owner, err := net.Dial("unix", vm.QMP)
	if err != nil {
		t.Fatal(err)
	}
	answers := json.NewDecoder(owner)
	for _, command := range []string{"", `{"execute":"qmp_capabilities"}`, `{"execute":"balloon","arguments":{"value":1065353216}}`} {
		if _, err := io.WriteString(owner, command); err != nil || answers.Decode(&struct{}{}) != nil {
			t.Fatalf("QMP: %v", err)
		}
	}
	if held := afresh(t, config); !strings.Contains(strings.Join(held.Notes, ""), "another client") || held.Guest.CPU == 0 {
		t.Errorf("with the socket held, got %+v", held)
	}
	_ = owner.Close()
	var last Reading
	if err := vm.Until("the balloon", func() bool {
		last = afresh(t, config)
		return last.Levels["balloon_bytes"] == 8*mib && last.Levels["guest_available_bytes"] > 0
	}); err != nil {
		t.Errorf("%v: %+v", err, last)
	}
}

// With no guest to run, QEMU starts at once.
func TestRealQEMUThatDetachesWithUnnamedThreads(t *testing.T) {
	t.Parallel()
	dir := rig.Dir(t)
	// tini takes in the orphan, which keeps it in the scope.
	rig.Need(t, "tini")
	process := (&rig.Sandbox{Place: rig.Native, Dir: dir}).Start(t, "tini", "-s", "--", "sh", "-c", `"$@" && echo ready && read x`, "sh",
		rig.Need(t, "qemu-system-x86_64"), "-M", "microvm", "-m", "256", "-nodefaults", "-display", "none", "-name", "guest=plain,debug-threads=off", "-daemonize",
		"-chardev", "socket,id=m,server=on,wait=off,path="+filepath.Join(dir, "qmp"), "-mon", "chardev=m,mode=control")
	process.Await(t, "ready")
	if got := afresh(t, Config{Under: process.Pid()}); got.Sandbox.ID != "plain" || got.Sandbox.CPUs != 1 || got.Overhead["VMM"].CPU == 0 {
		t.Errorf("got %+v", got)
	}
}

// V8 lays out linear memory as Wasmtime and WasmEdge do.
func TestRealWebAssembly(t *testing.T) {
	t.Parallel()
	process := (&rig.Sandbox{Place: rig.Native, Dir: rig.Dir(t)}).Start(t, rig.Need(t, "node"), "-e", `
		const memory = new WebAssembly.Memory({initial: 16});
		process.stdin.on("data", () => { memory.grow(3200); new Uint8Array(memory.buffer).fill(1); console.log("done") });
		console.log("ready")`)
	process.Await(t, "ready")
	config := Config{Under: process.Pid(), Wasm: []int{process.Pid()}}
	before := afresh(t, config)
	if before.Sandbox.Tier != "wasm" || !strings.HasSuffix(before.Sandbox.ID, "-"+strconv.Itoa(process.Pid())) || before.Guest.Memory > 2*mib {
		t.Errorf("got %+v", before)
	}
	press(t, process.Stdin)
	process.Await(t, "done")
	checkAllocation(t, before, afresh(t, config))
}
