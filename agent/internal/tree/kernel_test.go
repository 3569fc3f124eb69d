package tree

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

const (
	initPID, agentPID, keeperPID, rootPID = 1, 2, 3, 4
	keeperName                            = "keeper"
)

type task struct {
	fingerprint         uint32
	name                string
	parent              int
	cpu, childCPU       time.Duration
	started, image, rss int64
	asleep              bool
	marked              bool
}

// machine is a kernel that tests drive. Like a real one, it tells children's time only in ticks.
type machine struct {
	tasks  map[int]*task
	newest int
	clock  int64
	// hidesNewest is gVisor's way.
	hidesNewest bool
	// meanwhile runs before each answer, as a workload does between two system calls.
	meanwhile func()
}

func newMachine() *machine {
	return &machine{newest: rootPID, tasks: map[int]*task{
		initPID:   {name: "init"},
		agentPID:  {name: "sampler", parent: initPID},
		keeperPID: {name: keeperName, parent: agentPID, asleep: true},
		rootPID:   {name: keeperName, parent: keeperPID},
	}}
}

func runScope() Scope {
	return Scope{Root: rootPID, Self: agentPID, CPUs: 2, Keeper: keeperPID, KeeperName: keeperName, RootProgram: "sh", AdoptsOrphans: true}
}

func (m *machine) spawn(parent int, name string) int {
	for m.newest++; m.tasks[m.newest] != nil; {
		m.newest++
	}
	m.clock++
	m.tasks[m.newest] = &task{name: name, parent: parent, started: m.clock}
	return m.newest
}

// reap ends a process. Its parent waits for it, and its children go to adopter.
func (m *machine) reap(pid, adopter int) {
	dead := m.tasks[pid]
	delete(m.tasks, pid)
	m.tasks[dead.parent].childCPU += dead.cpu + dead.childCPU
	for _, orphan := range m.tasks {
		if orphan.parent == pid {
			orphan.parent = adopter
		}
	}
}

func (m *machine) find(pid int) (*task, error) {
	if m.meanwhile != nil {
		m.meanwhile()
	}
	if found := m.tasks[pid]; found != nil {
		return found, nil
	}
	return nil, syscall.ESRCH
}

func (m *machine) List(first int, pids []int) ([]int, error) {
	for _, pid := range slices.Sorted(maps.Keys(m.tasks)) {
		if pid >= first {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}

func (m *machine) Newest() int {
	if m.hidesNewest {
		return 0
	}
	return m.newest
}

func (m *machine) CPU(pid int) (time.Duration, error) {
	found, err := m.find(pid)
	if err != nil {
		return 0, err
	}
	return found.cpu, nil
}

func (m *machine) Stat(pid int) (proc.Stat, error) {
	found, err := m.find(pid)
	if err != nil {
		return proc.Stat{}, err
	}
	state := byte('R')
	if found.asleep {
		state = 'S'
	}
	return proc.Stat{
		Name: []byte(found.name), State: state, Parent: found.parent, Threads: 1,
		ChildCPU: found.childCPU.Truncate(proc.Tick), Started: found.started, Image: found.image, RSS: found.rss,
	}, nil
}

func (m *machine) Fingerprint(pid int, _ string) uint32 {
	if found := m.tasks[pid]; found != nil {
		return found.fingerprint
	}
	return 0
}

func (m *machine) Forget(int)                         {}
func (m *machine) Program(_ int, name string) string  { return name }
func (m *machine) HasVariable(pid int, _ string) bool { return m.tasks[pid].marked }

func TestLongNamesAreCompletedWithoutArguments(t *testing.T) {
	root := t.TempDir()
	live, err := NewLive(proc.New(root))
	if err != nil {
		t.Fatal(err)
	}
	for pid, c := range []struct{ name, cmdline, want string }{
		{"x86_64-linux-gn", "/usr/bin/x86_64-linux-gnu-gcc-12\x00-c\x00", "x86_64-linux-gnu-gcc-12"},
		{"a-very-long-scr", "/bin/sh\x00./a-very-long-script.sh\x00", "a-very-long-script.sh"},
		{"npm exec --toke", "npm exec --token=secret\x00", "npm exec --toke"},
		{"cat", "/bin/catalogue\x00", "cat"},
	} {
		folder := filepath.Join(root, strconv.Itoa(pid))
		if err := os.Mkdir(folder, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(folder, "cmdline"), []byte(c.cmdline), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := live.Program(pid, c.name); got != c.want {
			t.Errorf("%q is named %q, want %q", c.cmdline, got, c.want)
		}
	}
}
