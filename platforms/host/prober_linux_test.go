package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rig"
)

func firecracker(pid, parent int, id string) task {
	return task{pid: pid, parent: parent, cpu: 10, threads: []thread{{"fc_vcpu 0", 8}}, argv: "firecracker --no-api --id " + id}
}

func TestNewNamesWhatIsMissing(t *testing.T) {
	m := newFixture(t)
	for want, config := range map[string]Config{
		"no such file":   {Root: t.TempDir()},
		"no process 77 ": {Root: m.root, Under: 77},
		"no process 78 ": {Root: m.root, Wasm: []int{78}},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUnderKeepsToDescendants(t *testing.T) {
	m := newFixture(t)
	m.run(task{pid: 10, parent: 1, argv: "sh"}, task{pid: 20, parent: 10, argv: "sh"}, firecracker(30, 20, "in"), firecracker(40, 1, "out"))
	config := m.config()
	config.Under = 10
	p := open(t, config)
	if _, ok := p.SandboxOf(40); ok || only(t, p.Poll()).Sandbox.ID != "in" {
		t.Error("the scope was not kept")
	}
}

func TestReadingsAreSpreadOverThePeriod(t *testing.T) {
	const count = 40
	m := newFixture(t)
	for i := range count {
		m.run(firecracker(10*(i+1), 1, fmt.Sprint(i)))
	}
	p := m.open()
	p.Poll()
	readings := map[string]int{}
	for second := range 31 {
		m.clock.Add(int64(time.Second))
		due := p.Poll()
		if len(due) > count/3 {
			t.Errorf("%d readings in second %d", len(due), second)
		}
		for _, r := range due {
			readings[r.Sandbox.ID]++
		}
	}
	if counts := slices.Collect(maps.Values(readings)); len(counts) != count || slices.Min(counts) < 3 || slices.Max(counts) > 4 {
		t.Errorf("in three periods: %v", readings)
	}
}

func TestIdleSandboxIsReadLessUntilItWakes(t *testing.T) {
	m, vm := newFixture(t), firecracker(10, 1, "vm")
	m.run(vm)
	p := m.open()
	count := func(seconds int) (readings int) {
		for range seconds {
			m.clock.Add(int64(time.Second))
			readings += len(p.Poll())
		}
		return readings
	}
	count(60)
	if readings := count(90); readings != 3 {
		t.Errorf("%d readings in 90 idle seconds", readings)
	}
	for count(1) == 0 {
		continue
	}
	vm.cpu, vm.threads[0].cpu = 50, 45
	m.run(vm)
	if count(12) == 0 {
		t.Error("no reading came after it woke")
	}
}

func TestSandboxesComeAndGo(t *testing.T) {
	m := newFixture(t)
	m.run(task{pid: 10, parent: 1, argv: "sh launch"})
	p := m.open()
	if _, ok := p.Read("vm"); ok || len(p.Poll()) != 0 {
		t.Fatal("a shell is a sandbox")
	}
	vm := firecracker(10, 1, "vm")
	m.run(vm)
	if id, _ := p.SandboxOf(10); id != "vm" {
		t.Fatalf("after its exec the process is in %q", id)
	}
	m.run(firecracker(20, 1, "vm"))
	if r, ok := p.Read("vm-20"); !ok || r.Guest.CPU != 8*tick {
		t.Errorf("the second of one name gives %+v", r)
	}
	m.poll(p)

	// What a sandbox used up to the poll before its end counts, though no reading was due.
	vm.cpu, vm.threads[0].cpu = 50, 45
	m.run(vm)
	p.Poll()
	m.end(10)
	m.run(firecracker(30, 1, "vm"))
	got := p.Poll()
	if len(got) != 2 || !got[0].Ended || got[0].Guest.CPU != 45*tick || got[1].Ended || got[1].Sandbox.ID != "vm" || got[0].Life == got[1].Life {
		t.Errorf("at a restart, got %+v", got)
	}
	m.end(20, 30)
	m.poll(p)
	if _, ok := p.Read("vm"); ok || len(m.poll(p)) != 0 || len(p.probes)+len(p.bySandbox) != 0 {
		t.Error("an ended sandbox is remembered")
	}
}

func TestSilentVMMHoldsNothingUp(t *testing.T) {
	firstPatience = time.Millisecond
	defer func() { firstPatience = rig.Patience }()
	m := newFixture(t)
	m.run(task{pid: 10, parent: 1, argv: "firecracker --id vm --api-sock /api"})
	listener := m.listen("api")
	p := m.open()
	p.Poll()
	connection, err := listener.Accept()
	m.check(err)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			p.Poll()
			_, read := p.Read("vm")
			if _, named := p.SandboxOf(10); !read || !named {
				t.Error("the sandbox is not known")
			}
		})
	}
	callers.Wait()
	m.check(connection.Close())
	m.check(listener.Close())
	settle(p)
	r, _ := p.Read("vm")
	wantNote(t, r, "the API of Firecracker could not be read")
	m.check(p.Close())
	if _, ok := p.Read("vm"); ok || len(p.Poll()) != 0 {
		t.Error("a closed prober reads")
	}
}

func TestSurveysKeepToTheirBudget(t *testing.T) {
	m := newFixture(t)
	vm := firecracker(10, 1, "vm")
	vm.memory = []region{heap(2), heap(1024)}
	m.run(vm)
	p := m.open()
	p.Poll()
	// Until a survey can be afforded, the VMM's growth is taken for the guest's.
	vm.memory[0] = heap(5)
	m.run(vm)
	waited := 0
	for m.poll(p)["vm"].Overhead["VMM"].Memory != 5*mib && waited < 100 {
		waited++
	}
	// A GiB costs 12 ms, of which 6 are given at the start, and a poll here earns 620 µs.
	if waited < 10 || waited > 12 {
		t.Errorf("the second survey came after %d polls", waited)
	}
}
