package tree

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/proc"
)

// witnessed tells a tree of each exit, as eBPF does.
type witnessed struct {
	*machine
	exits []Exit
}

func (w *witnessed) hear([]*Process) (exits []Exit, all bool) {
	exits, w.exits = w.exits, nil
	return exits, true
}

func (w *witnessed) end(pid int, exact bool) {
	dead := w.tasks[pid]
	w.exits = append(w.exits, Exit{PID: pid, Parent: dead.parent, Program: dead.name, Life: dead.cpu, CPU: dead.cpu, Exact: exact})
	w.reap(pid, keeperPID)
}

func TestWitnessedExitsNameWhatNoLookSaw(t *testing.T) {
	for seed := range uint64(20) {
		random, exact := rand.New(rand.NewPCG(seed, 2)), seed%2 == 0
		m := &witnessed{machine: newMachine()}
		b := open(t, m.machine, runScope())
		b.Hear(m.hear)
		used, unseen := map[string]time.Duration{}, 0
		work := func(pid int, most time.Duration) {
			cpu := most/2 + time.Duration(random.Int64N(int64(most/2)))
			m.tasks[pid].cpu += cpu
			used[m.tasks[pid].name] += cpu
		}
		for range 200 {
			driver := m.spawn(rootPID, "gcc")
			for _, name := range []string{"cc1", "as"} {
				child := m.spawn(driver, name)
				work(child, map[string]time.Duration{"cc1": 9 * ms, "as": 2 * ms}[name])
				m.end(child, exact)
			}
			work(driver, ms)
			if m.end(driver, exact); random.IntN(4) == 0 {
				b.after(30*ms, Search)
				unseen += len(b.changes.Unseen)
			}
		}
		b.finish(m.machine)
		if unseen += len(b.changes.Unseen); unseen != 600 {
			t.Errorf("seed %d: %d processes were counted, want 600", seed, unseen)
		}
		for program, cpu := range used {
			slack := proc.Tick
			if !exact {
				slack += cpu / 10
			}
			b.want(t, program, cpu-slack, cpu+slack)
		}
		if want := used["gcc"] + used["cc1"] + used["as"]; b.total != want {
			t.Errorf("seed %d: the total is %v, want %v", seed, b.total, want)
		}
	}
}

func TestAProgramThatStartsAfterTheLastLookGetsItsTime(t *testing.T) {
	m := &witnessed{machine: newMachine()}
	b := open(t, m.machine, runScope())
	b.Hear(m.hear)
	child := m.spawn(rootPID, "make")
	m.tasks[child].cpu = 10 * ms
	b.after(10*ms, Search)
	m.tasks[child].name, m.tasks[child].cpu = "cc1", 50*ms
	m.end(child, true)
	b.after(50*ms, Poll)
	b.finish(m.machine)
	b.want(t, "make", 10*ms, 10*ms)
	b.want(t, "cc1", 40*ms, 40*ms)
}
