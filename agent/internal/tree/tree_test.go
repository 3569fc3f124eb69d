package tree

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// books sums a tree's charges.
type books struct {
	*Tree
	now       time.Duration
	byProgram map[string]time.Duration
	total     time.Duration
}

func open(t *testing.T, m *machine, scope Scope) *books {
	t.Helper()
	tree, err := New(m, scope)
	if err != nil {
		t.Fatal(err)
	}
	return &books{Tree: tree, byProgram: map[string]time.Duration{}}
}

func (b *books) add(changes *Changes) {
	for _, charge := range changes.Charges {
		b.byProgram[charge.Program] += charge.CPU
	}
	b.total += changes.CPU
}

func (b *books) after(elapsed time.Duration, depth Depth) {
	b.now += elapsed
	b.add(b.Update(b.now, depth))
}

func (b *books) finish(m *machine) {
	m.reap(rootPID, keeperPID)
	b.add(b.Finish(b.now+ms, m.tasks[keeperPID].childCPU))
}

func (b *books) want(t *testing.T, program string, low, high time.Duration) {
	t.Helper()
	if got := b.byProgram[program]; got < low || got > high {
		t.Errorf("%s has %v, want %v to %v; all: %v", program, got, low, high, b.byProgram)
	}
}

// Processes start, run and are reaped at random, also between the reads of one look.
func TestBooksBalanceWhateverTheTiming(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		m := newMachine()
		m.hidesNewest = seed%2 == 1
		b := open(t, m, runScope())
		var used time.Duration
		workload := func() []int {
			return slices.DeleteFunc(slices.Sorted(maps.Keys(m.tasks)), func(pid int) bool { return pid < rootPID })
		}
		step := func() {
			pids := workload()
			switch pid := pids[random.IntN(len(pids))]; random.IntN(6) {
			case 0:
				if len(pids) < 20 {
					m.spawn(pid, []string{"cc1", "as", "git"}[random.IntN(3)])
				}
			case 1:
				if pid != rootPID {
					m.reap(pid, keeperPID)
				}
			default:
				cpu := time.Duration(random.IntN(30_000)) * time.Microsecond
				m.tasks[pid].cpu += cpu
				used += cpu
			}
		}
		m.meanwhile = func() {
			if random.IntN(8) == 0 {
				step()
			}
		}
		for range 150 {
			for range random.IntN(10) {
				step()
			}
			b.after(time.Duration(1+random.IntN(100))*ms, Depth(random.IntN(4)))
			if b.total > used {
				t.Fatalf("seed %d: %v charged of %v used", seed, b.total, used)
			}
		}
		m.meanwhile = nil
		for _, pid := range workload()[1:] {
			m.reap(pid, keeperPID)
		}
		if b.finish(m); b.total != used {
			t.Fatalf("seed %d: %v charged of %v used", seed, b.total, used)
		}
	}
}

func TestBriefProcessesAreNamedFromOneSighting(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	m.tasks[rootPID].name, m.tasks[rootPID].asleep = "sh", true
	for range 500 {
		for name, life := range map[string]time.Duration{"cat": ms, "sed": 3 * ms} {
			pid := m.spawn(rootPID, name)
			b.after(time.Microsecond, Search)
			m.tasks[pid].cpu, b.now = life, b.now+life
			m.reap(pid, keeperPID)
		}
	}
	b.finish(m)
	b.want(t, "cat", 450*ms, 550*ms)
	b.want(t, "sed", 1450*ms, 1550*ms)
}

func TestUnseenProcessesAreNotPutDownToSeenOnes(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	m.tasks[rootPID].name = "make"
	b.after(ms, Search)
	for range 20 {
		seen := m.spawn(rootPID, "cat")
		b.after(ms, Search)
		m.reap(seen, keeperPID)
		b.after(ms, Glance)
		for range 50 {
			static := m.spawn(rootPID, "static")
			m.tasks[static].cpu = 2 * ms
			m.reap(static, keeperPID)
		}
		b.after(100*ms, Glance)
	}
	b.finish(m)
	b.want(t, "[unseen children of make]", 1800*ms, 2000*ms)
}

func TestChildrenThatNobodyWaitsForDoNotSwallowLaterCPU(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	m.tasks[rootPID].name = "sh"
	ignored := m.spawn(rootPID, "worker")
	m.tasks[ignored].cpu = 5 * time.Second
	b.after(time.Second, Sweep)
	delete(m.tasks, ignored)
	for range 4 {
		b.after(time.Second, Sweep)
	}
	later := m.spawn(rootPID, "static")
	m.tasks[later].cpu = time.Second
	m.reap(later, keeperPID)
	b.finish(m)
	b.want(t, "worker", 5*time.Second, 5*time.Second+50*ms)
	if b.total != 6*time.Second {
		t.Errorf("the total is %v, want 6s", b.total)
	}
}

func TestReusedPIDIsANewProcess(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	first := m.spawn(rootPID, "first")
	m.spawn(initPID, "stranger")
	m.tasks[first].cpu = 100 * ms
	b.after(100*ms, Sweep)
	m.reap(first, keeperPID)
	m.newest = rootPID
	m.tasks[m.spawn(initPID, "stranger")].cpu = time.Hour
	for range 3 {
		b.after(time.Second, Sweep)
	}
	if b.Member(first) != nil || b.total != 100*ms {
		t.Errorf("a stranger was followed: %v", b.byProgram)
	}
}

func TestRestoredProcessesAreTheSameOnes(t *testing.T) {
	for _, after := range []time.Duration{10 * ms, 700 * ms} {
		m := newMachine()
		b := open(t, m, runScope())
		worker := m.spawn(rootPID, "worker")
		m.tasks[worker].cpu = 500 * ms
		b.after(time.Second, Sweep)
		for _, task := range m.tasks {
			task.started, task.cpu = 1000, 0
		}
		m.tasks[worker].cpu = after
		changes := b.Update(2*time.Second, Sweep)
		if !changes.Restored || changes.Churned() || changes.CPU != after {
			t.Errorf("with %v used since the restore, the changes are %+v", after, changes)
		}
	}
}

// The snapshot is taken before each of a look's reads in turn, and the worker may end before the agent runs again.
func TestARestoreInMidLookNeitherLosesNorRepeatsCPU(t *testing.T) {
	for reads := range 12 {
		for _, ends := range []bool{false, true} {
			m := newMachine()
			b := open(t, m, runScope())
			worker := m.spawn(rootPID, "worker")
			m.tasks[worker].cpu, m.tasks[keeperPID].cpu = 500*ms, 50*ms
			b.after(time.Second, Sweep)
			left := reads
			m.meanwhile = func() {
				if left--; left != -1 {
					return
				}
				for _, task := range m.tasks {
					task.started, task.cpu = 1000, 0
				}
				if m.tasks[worker].cpu = 200 * ms; ends {
					m.reap(worker, keeperPID)
				}
			}
			for range 4 {
				b.after(100*ms, Audit)
			}
			if !ends {
				m.reap(worker, keeperPID)
			}
			if b.finish(m); b.total != 700*ms || b.Member(keeperPID) == nil {
				t.Errorf("restored after %d reads, ending %v: %v", reads, ends, b.byProgram)
			}
		}
	}
}

func TestOrphansAreKnownByTheirEnvironmentWithoutASubreaper(t *testing.T) {
	m := newMachine()
	scope := runScope()
	scope.AdoptsOrphans = false
	b := open(t, m, scope)
	ours, theirs := m.spawn(initPID, "daemon"), m.spawn(initPID, "stranger")
	m.tasks[ours].marked, m.tasks[ours].cpu, m.tasks[theirs].cpu = true, time.Second, time.Second
	b.after(time.Second, Sweep)
	b.want(t, "daemon", time.Second, time.Second)
	b.want(t, "stranger", 0, 0)
}

func TestProgramFollowsExecAndNotTitles(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	root := m.tasks[rootPID]
	step := func(task *task, name string, image int64) {
		task.name, task.image, task.rss = name, image, 300<<20
		task.cpu += ms
		b.after(10*ms, Search)
	}
	step(root, "node", 1)
	step(root, "npm pw=secret", 1)
	child := m.spawn(rootPID, "")
	step(m.tasks[child], "npm pw=secret", 1)
	if p := b.Member(child); p.Program != "node" || p.RSS != 0 {
		t.Errorf("a fresh fork is %q, and holds %d bytes of its own", p.Program, p.RSS)
	}
	if b.after(forkSettles, Glance); b.Member(child).RSS == 0 {
		t.Error("a fork that stays has no RSS")
	}
	step(m.tasks[child], "db: pw=secret", 2)
	if want := (map[string]time.Duration{"node": 3 * ms, "db": ms}); !maps.Equal(b.byProgram, want) {
		t.Errorf("programs are %v, want %v", b.byProgram, want)
	}
}

func TestATitleIsToldFromAnExecWithoutAnImage(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	root := m.tasks[rootPID]
	for _, step := range []struct {
		name        string
		fingerprint uint32
		want        string
	}{{"node", 1, "node"}, {"npm run build", 1, "node"}, {"grep", 2, "grep"}, {"sed", 0, "sed"}, {"awk", 0, "awk"}} {
		root.name, root.fingerprint, root.cpu = step.name, step.fingerprint, root.cpu+ms
		if b.after(10*ms, Search); b.Member(rootPID).Program != step.want {
			t.Errorf("%+v is named %q", step, b.Member(rootPID).Program)
		}
	}
}

func TestAnExecIsToldBeforeTheChildThatFollowedIt(t *testing.T) {
	m := newMachine()
	b := open(t, m, runScope())
	parent := m.spawn(rootPID, "sh")
	b.after(10*ms, Search)
	m.tasks[parent].name, m.tasks[parent].cpu = "pip", ms
	m.spawn(parent, "gcc")
	var started []string
	for _, p := range b.Update(b.now+10*ms, Search).Started {
		started = append(started, p.Program)
	}
	if !slices.Equal(started, []string{"pip", "gcc"}) {
		t.Errorf("%v started", started)
	}
}

func TestWatchCountsFromItsStart(t *testing.T) {
	for root, want := range map[int]time.Duration{rootPID: 2 * time.Second, 0: 3 * time.Second} {
		m := newMachine()
		child := m.spawn(rootPID, "python3")
		m.tasks[child].cpu, m.tasks[rootPID].childCPU = time.Hour, time.Hour
		b := open(t, m, Scope{Root: root, Self: agentPID, CPUs: 2})
		m.tasks[child].cpu += 2 * time.Second
		m.tasks[initPID].cpu += time.Second
		m.tasks[agentPID].cpu += time.Second
		b.after(2*time.Second, Sweep)
		m.reap(child, initPID)
		b.after(time.Second, Sweep)
		if b.total != want {
			t.Errorf("with root %d the total is %v, want %v", root, b.total, want)
		}
	}
	if _, err := New(newMachine(), Scope{Root: 99}); err == nil {
		t.Error("watching a process that does not exist gave no error")
	}
}
