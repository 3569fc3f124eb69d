package marks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/heap"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const (
	root     = 10
	ms       = time.Millisecond
	mebibyte = 1 << 20
)

type process struct {
	parent         int
	args           string
	cpu, childCPU  time.Duration
	rss            int64
	malloc         heap.Share
	threads        map[int]time.Duration
	commandIsEmpty bool
}

// world is a kernel, with a real tree and book on it, that the test drives.
type world struct {
	*Book
	t         *testing.T
	tree      *tree.Tree
	processes map[int]*process
	newest    int
	clock     time.Duration
	// total sums the windows so far.
	total *window.Window
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, newest: root, processes: map[int]*process{root: {args: "sh", rss: 10 * mebibyte}}}
	var err error
	if w.tree, err = tree.New(kernel{w}, tree.Scope{Root: root, CPUs: 64}); err != nil {
		t.Fatal(err)
	}
	w.Book = New(w, root, w.tree.Members(), 0)
	return w
}

type kernel struct{ *world }

func (k kernel) Newest() int                       { return k.newest }
func (k kernel) Forget(int)                        {}
func (k kernel) Program(_ int, name string) string { return name }
func (k kernel) Fingerprint(int, string) uint32    { return 0 }
func (k kernel) HasVariable(int, string) bool      { return false }

func (k kernel) List(_ int, pids []int) ([]int, error) {
	for pid := range k.processes {
		pids = append(pids, pid)
	}
	slices.Sort(pids)
	return pids, nil
}

func (k kernel) CPU(pid int) (time.Duration, error) {
	if p := k.processes[pid]; p != nil {
		return p.cpu, nil
	}
	return 0, syscall.ESRCH
}

func (k kernel) Stat(pid int) (proc.Stat, error) {
	p := k.processes[pid]
	if p == nil {
		return proc.Stat{}, syscall.ESRCH
	}
	name := strings.Fields(p.args)[0]
	return proc.Stat{Name: []byte(name), State: 'R', Parent: p.parent, Threads: 1, RSS: p.rss, ChildCPU: p.childCPU, Image: int64(pid)}, nil
}

func (w *world) Parent(pid int) (int, bool) {
	stat, err := kernel{w}.Stat(pid)
	return stat.Parent, err == nil
}

func (w *world) Arguments(pid int) []string {
	if p := w.processes[pid]; p != nil && !p.commandIsEmpty {
		return strings.Fields(p.args)
	}
	return nil
}

func (w *world) ThreadCPU(pid, tid int) (time.Duration, bool) {
	return w.processes[pid].threads[tid], true
}

func (w *world) Outline(_ time.Duration, p *tree.Process, allocator string) heap.Share {
	if allocator == heap.Glibc && w.processes[p.PID] != nil {
		return w.processes[p.PID].malloc
	}
	return heap.Share{}
}

func (w *world) start(parent int, args string) int {
	w.newest++
	w.processes[w.newest] = &process{parent: parent, args: args, rss: 2 * mebibyte}
	return w.newest
}

func (w *world) exit(pid int) {
	p := w.processes[pid]
	w.processes[p.parent].childCPU += p.cpu + p.childCPU
	delete(w.processes, pid)
	for _, child := range w.processes {
		if child.parent == pid {
			child.parent = root
		}
	}
}

// work lets time pass, in which some processes run.
func (w *world) work(length time.Duration, pids ...int) {
	w.clock += length
	for _, pid := range pids {
		w.processes[pid].cpu += length
	}
}

func (w *world) look() {
	w.clock += time.Microsecond
	w.Account(w.clock, w.tree.Update(w.clock, tree.Audit), true)
	w.Weigh(func(p *tree.Process) int64 { return p.RSS }, 0)
}

func (w *world) post(pid int, text string) *Line {
	w.t.Helper()
	line, err := Parse(text)
	if err != nil {
		w.t.Fatal(err)
	}
	line.Sender, line.Trusted = pid, true
	w.Post(line)
	return line
}

// say sends a line that waits for its look, and tell one with readings that does not.
func (w *world) say(pid int, text string) error {
	line := w.post(pid, text)
	w.look()
	return line.Refusal
}

func (w *world) tell(pid int, text string) {
	w.post(pid, fmt.Sprintf("%s\tat=%d\tcpu=%d\trss=%d", text, w.clock, w.processes[pid].cpu, w.processes[pid].rss))
}

// drain closes a window, which must be stored as it is.
func (w *world) drain() *window.Window {
	w.t.Helper()
	w.look()
	closed := &window.Window{Wall: w.clock - w.sums.start}
	w.Drain(closed)
	record, err := window.Encode(closed)
	if err != nil {
		w.t.Fatal(err)
	}
	stored, err := window.Decode(record)
	if err != nil {
		w.t.Fatal(err)
	}
	w.total = window.Fold(w.total, stored, 1)
	return w.total
}

func (w *world) of(name string) *window.Activity {
	w.t.Helper()
	all := w.drain().Marks.Activities
	at := slices.IndexFunc(all, func(a window.Activity) bool { return a.Name == name })
	if at < 0 {
		w.t.Fatalf("there is no %q in %+v", name, all)
	}
	return &all[at]
}

func (w *world) wantCPU(name string, cpu, nested, shared time.Duration) {
	w.t.Helper()
	if a := w.of(name); (a.CPU-cpu).Abs()+(a.Nested-nested).Abs()+(a.Shared-shared).Abs() > ms {
		w.t.Errorf("%s has %v of CPU, %v nested and %v shared; want %v, %v and %v", name, a.CPU, a.Nested, a.Shared, cpu, nested, shared)
	}
}

func (w *world) wantRetained(name string, mebibytes int64) {
	w.t.Helper()
	if got := w.of(name).Retained(); got != mebibytes*mebibyte {
		w.t.Errorf("%s retains %.1f MiB, want %d", name, float64(got)/mebibyte, mebibytes)
	}
}

func TestACallCoversItsProcessAndThoseWithoutANearerOne(t *testing.T) {
	w := newWorld(t)
	_ = w.say(root, "begin tool outer")
	plain, marked := w.start(root, "cc1"), w.start(root, "make")
	_ = w.say(marked, "begin tool inner\tuntil=exit")
	grandchild := w.start(marked, "ld")
	w.work(100*ms, root, plain, grandchild)
	w.look()
	w.work(50*ms, grandchild) // found only in its parent's counters
	w.exit(grandchild)
	w.exit(marked)
	w.look()
	w.work(100*ms, plain)
	_ = w.say(root, "end tool outer")
	w.work(time.Second, root, plain)
	w.wantCPU("inner", 150*ms, 0, 0)
	w.wantCPU("outer", 450*ms, 150*ms, 0)
	if a := w.of("inner"); a.Calls != 1 || a.Unclosed != 0 || (a.Wall-150*ms).Abs() > ms {
		t.Errorf("the inner call is %+v", a)
	}
}

func TestMarksBetweenTwoLooksDivideTheCPUExactly(t *testing.T) {
	w := newWorld(t)
	for range 100 {
		w.tell(root, "begin tool busy")
		w.work(3*ms, root)
		w.tell(root, "end tool busy")
		w.tell(root, "begin wait calm")
		w.work(7 * ms)
		w.tell(root, "end wait calm")
	}
	w.wantCPU("busy", 300*ms, 0, 0)
	w.wantCPU("calm", 0, 0, 0)
	if waited := w.Waited(); waited != 700*ms {
		t.Errorf("it waited for %v", waited)
	}
}

func TestAMarkThatALookOvertookStillDividesTheCPU(t *testing.T) {
	w := newWorld(t)
	late := func(text string, by time.Duration, meanwhile func()) {
		line := fmt.Sprintf("%s\tat=%d\tcpu=%d", text, w.clock, w.processes[root].cpu)
		w.work(by, root)
		meanwhile()
		w.post(root, line)
		w.look()
	}
	w.tell(root, "begin tool outer")
	w.work(200*ms, root)
	late("begin tool inner", 120*ms, w.look)
	w.work(280*ms, root)
	late("end tool inner", 50*ms, w.look)
	w.wantCPU("inner", 400*ms, 0, 0)
	w.wantCPU("outer", 650*ms, 400*ms, 0)

	// A window that is closed keeps what it has.
	late("end tool outer", 30*ms, func() { w.drain() })
	w.wantCPU("outer", 680*ms, 400*ms, 0)
}

func TestOverlappingCallsShareOnlyWhatCannotBeTold(t *testing.T) {
	w := newWorld(t)
	_ = w.say(root, "begin tool first\tid=1")
	child := w.start(root, "grep")
	w.look()
	w.work(ms)
	_ = w.say(root, "begin tool second\tid=2")
	w.work(100*ms, root, child)
	w.wantCPU("first", 150*ms, 0, 50*ms)
	w.wantCPU("second", 50*ms, 0, 50*ms)
}

func TestThreadsKeepTheirOwnCPU(t *testing.T) {
	w := newWorld(t)
	w.tell(root, "begin tool light\tid=1\tthread=11\tthread_cpu=0")
	w.tell(root, "begin tool heavy\tid=2\tthread=12\tthread_cpu=0")
	w.work(time.Second, root)
	w.processes[root].threads = map[int]time.Duration{11: 100 * ms, 12: 700 * ms}
	w.wantCPU("light", 200*ms, 0, 100*ms)
	w.work(time.Second, root)
	w.processes[root].threads[12] += 900 * ms
	w.tell(root, fmt.Sprintf("end tool light\tid=1\tthread=11\tthread_cpu=%d", 200*ms))
	w.wantCPU("light", 300*ms, 0, 100*ms)
	w.wantCPU("heavy", 1700*ms, 0, 100*ms)
}

func TestAnUnclosedCallEndsWithItsProcess(t *testing.T) {
	w := newWorld(t)
	careless, hasty := w.start(root, "a"), w.start(root, "b")
	_ = w.say(careless, "begin tool unclosed")
	_ = w.say(hasty, "begin tool closed")
	w.work(time.Second)
	w.exit(careless)
	w.exit(hasty)
	w.look()
	// Its last line was still in the socket when the look found it gone.
	if err := w.say(hasty, "end tool closed"); err != nil {
		t.Error(err)
	}
	w.work(time.Minute)
	if a, b := w.of("unclosed"), w.of("closed"); a.Unclosed != 1 || b.Unclosed != 0 || a.Wall.Round(time.Second) != time.Second {
		t.Errorf("the calls are %+v and %+v", a, b)
	}
}

func TestMemoryGoesToTheCallThatKeepsIt(t *testing.T) {
	w := newWorld(t)
	p := w.processes[root]
	p.malloc = heap.Share{Held: mebibyte, Live: mebibyte}
	// As in glibc, what is freed stays resident, and is used again.
	allocate := func(mebibytes int64) {
		p.malloc.Live += mebibytes * mebibyte
		more := max(p.malloc.Live-p.malloc.Held, 0)
		p.malloc.Held, p.rss = p.malloc.Held+more, p.rss+more
	}
	during := func(name string, mebibytes ...int64) {
		_ = w.say(root, "begin tool "+name)
		for _, change := range mebibytes {
			allocate(change)
		}
		_ = w.say(root, "end tool "+name)
	}
	for range 10 {
		during("borrower", 30, -30)
		during("loader", 20)
		during("keeper", 5)
		during("unloader", -20)
	}
	for name, mebibytes := range map[string]int64{"keeper": 50, "borrower": 0, "loader": 0, "unloader": 0} {
		w.wantRetained(name, mebibytes)
	}
	p.rss, p.malloc = mebibyte, heap.Share{} // it exits, after its last mark
	w.wantRetained("keeper", 50)
}

func TestMemoryThatCannotBeToldIsSharedAndSaysSo(t *testing.T) {
	w := newWorld(t)
	late := func(text string) {
		line, _ := Parse(text)
		line.Sender, line.Trusted = root, true
		w.PostLate(line, w.clock)
		w.work(10 * ms)
	}
	_ = w.say(root, "begin tool alone")
	w.processes[root].rss += 3 * mebibyte
	_ = w.say(root, "end tool alone")
	for range 5 {
		for _, name := range []string{"keeper", "bystander"} {
			late("begin tool " + name)
			late("end tool " + name)
		}
		w.processes[root].rss += 4 * mebibyte
		w.look()
	}
	_ = w.say(root, "begin tool last")
	for name, want := range map[string][2]int64{"alone": {3, 0}, "keeper": {10, 10}, "bystander": {10, 10}} {
		if a := w.of(name); a.Retained() != want[0]*mebibyte || a.SharedRetained() != want[1]*mebibyte {
			t.Errorf("%s retains %d bytes, %d of them shared; want %v MiB", name, a.Retained(), a.SharedRetained(), want)
		}
	}
}

func TestADaemonIsRetainedWhileItLives(t *testing.T) {
	w := newWorld(t)
	launcher := w.start(root, "launch")
	w.look()
	daemon := w.start(launcher, "server")
	w.processes[daemon].rss = 40 * mebibyte
	w.look()
	w.exit(launcher)
	w.wantRetained("launch", 40)
	w.exit(daemon)
	w.wantRetained("launch", 0)
}

func TestStepsAreTopLevelCommandsUntilAToolIsMarked(t *testing.T) {
	w := newWorld(t)
	wrapper := w.start(root, "timeout 5 make")
	inner := w.start(w.start(wrapper, "make all"), "pip install secret")
	slow := w.start(root, "git clone secret")
	w.processes[slow].commandIsEmpty = true
	w.work(10*ms, inner, slow)
	w.look()
	w.processes[slow].commandIsEmpty = false
	_ = w.say(root, "event tool x")
	w.start(root, "ls")
	var names []string
	for _, a := range w.drain().Marks.Activities {
		names = append(names, fmt.Sprint(a.Kind, " ", a.Name, " ", a.CPU))
	}
	if want := []string{"install pip install 10ms", "step git clone 10ms", "step make 10ms", "tool x 0s"}; !slices.Equal(names, want) {
		t.Errorf("the calls are %q, want %q", names, want)
	}
}

func TestStrangersAndFloodsAreRefusedOrFolded(t *testing.T) {
	w := newWorld(t)
	w.processes[3] = &process{args: "stranger"}
	w.post(3, "event tool foreign").Trusted = false
	for range 2 {
		w.tell(root, "event tool regular")
	}
	w.drain()
	for i := range 2 * maxOpen {
		w.tell(root, fmt.Sprintf("begin tool flood %d\tid=%[1]d", i))
	}
	w.tell(root, "event tool regular")
	w.look()
	if m := w.sums.marks; m.Refused != maxOpen || m.Folded < maxOpen-window.MaxActivities || len(w.sums.activities) > window.MaxActivities {
		t.Errorf("%d were refused and %d folded, and %d names are held", m.Refused, m.Folded, len(w.sums.activities))
	}
	if regular := w.of("regular"); regular.Calls != 3 || w.total.Marks.Refused != maxOpen+1 {
		t.Errorf("the regular tool has %d calls, and %d lines were refused", regular.Calls, w.total.Marks.Refused)
	}
}

func TestCallsBecomeSpansOfTheirCallersTraces(t *testing.T) {
	caller := window.ParseTraceparent("00-11111111111111111111111111111111-1111111111111111-01")
	const other, unsampled = "00-22222222222222222222222222222222-2222222222222222-01", "00-33333333333333333333333333333333-3333333333333333-00"
	w := newWorld(t)
	w.Trace(Tracing{Caller: caller, Random: rand.Uint64})
	for _, line := range []string{
		"begin phase act", "begin tool outer\ttraceparent=" + caller.String(), "begin tool inner", "event ready", "end tool inner", "end tool outer",
		"begin tool far\ttraceparent=" + other, "end tool far", "begin tool unseen\ttraceparent=" + unsampled, "end tool unseen", "end phase act",
	} {
		_ = w.say(root, line)
		w.work(10*ms, root)
	}
	linked, spans := map[string]time.Duration{}, map[string]window.Call{"": {Span: caller}, "other": {Span: window.ParseTraceparent(other)}}
	for share, cpu := range w.Shares() {
		marks := share.Scope.Marks()
		linked[marks[len(marks)-1].Name] += cpu
	}
	for _, c := range w.sums.marks.Calls {
		spans[c.Name] = c
	}
	for name, parent := range map[string]string{"act": "", "outer": "act", "inner": "outer", "ready": "inner", "far": "other"} {
		if c := spans[name]; c.Parent != spans[parent].Span || c.Span.Trace != c.Parent.Trace || c.Span == c.Parent {
			t.Errorf("%s is %+v, want a child of %q", name, c, parent)
		}
	}
	if inner := spans["inner"]; len(spans) != 7 || inner.CPU != 20*ms || linked[inner.Span.String()] != 20*ms {
		t.Errorf("the spans are %+v, and the linked CPU %v", spans, linked)
	}
	for range 2 * window.MaxCalls {
		w.tell(root, "begin tool many")
		w.tell(root, "end tool many")
	}
	if total := w.drain(); total.Marks.Untraced != window.MaxCalls+5 {
		t.Errorf("%d calls are counted as untraced", total.Marks.Untraced)
	}
}

func TestAPauseIsNoPartOfACall(t *testing.T) {
	w := newWorld(t)
	_ = w.say(root, "begin tool long")
	w.work(time.Second)
	w.drain()
	w.work(time.Hour)
	w.Skip(w.clock)
	w.work(time.Second)
	_ = w.say(root, "end tool long")
	if a := w.of("long"); a.Wall.Round(time.Second) != 2*time.Second || time.Duration(a.Histograms.Wall.Quantile(1)) != a.Wall {
		t.Errorf("the call is %+v", a)
	}
}

func TestUnderAPhaseEverySecondCountsOnceWhateverHappens(t *testing.T) {
	for seed := range uint64(40) {
		random, w := rand.New(rand.NewPCG(seed, 5)), newWorld(t)
		_ = w.say(root, "begin phase all")
		_ = w.say(root, "begin tool rest")
		var used time.Duration
		var begun int64
		for range 400 {
			pids, _ := kernel{w}.List(0, nil)
			pid, name := pids[random.IntN(len(pids))], fmt.Sprint("tool t", random.IntN(4), []string{"", "\tid=1", "\tid=2\tparent=1"}[random.IntN(3)])
			switch random.IntN(10) {
			case 0:
				w.start(pid, "child")
				w.look()
			case 1:
				if pid != root {
					w.exit(pid)
					w.look()
				}
			case 2:
				w.tell(pid, "begin "+name)
				begun++
			case 3:
				w.tell(pid, "end "+name)
			case 4:
				w.processes[pid].rss = (1 + random.Int64N(50)) * mebibyte
				w.drain()
			case 5: // a look has overtaken it
				w.post(pid, fmt.Sprintf("begin %s\tat=%d\tcpu=%d", name, w.clock, max(w.processes[pid].cpu-proc.Tick, 0)))
				begun++
			default:
				length := time.Duration(1+random.IntN(3)) * proc.Tick
				w.work(length, pid)
				used += length
			}
		}
		w.look()
		w.Finish()
		var tools time.Duration
		var calls int64
		for _, a := range w.drain().Marks.Activities {
			if a.Kind == window.KindTool {
				tools, calls = tools+a.CPU-a.Nested, calls+a.Calls
			}
			if a.Retained() < 0 {
				t.Errorf("seed %d: %s retains %d bytes", seed, a.Name, a.Retained())
			}
		}
		if phase := w.of("all").CPU; phase != used || tools != used || calls != begun+1 {
			t.Errorf("seed %d: of %v the phase has %v and the tools %v, in %d of %d calls", seed, used, phase, tools, calls, begun+1)
		}
		if len(w.nodes) > len(w.processes)+maxRetired || len(w.live) > len(w.processes) {
			t.Errorf("seed %d: %d nodes are held for %d processes", seed, len(w.nodes), len(w.processes))
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{"begin tool x", "end wait\tid=1", "event ready  a b \tat=1\tcpu=9\trss=3\tused=1\tfree=9\tpeak=5", "begin checkpoint\tcovers=sandbox\towner=parent"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse(text); err == nil {
			w := newWorld(t)
			for range 2 {
				w.post(root, text)
				w.post(99, text)
				w.work(ms, root)
				w.drain()
			}
		}
	})
}
