package memory

import (
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// world is a sandbox whose figures the test sets.
type world struct {
	*Meter
	now     time.Duration
	members []*tree.Process
	// By pid: the high-water mark, and the share of anonymous memory. A negative share may not be read.
	marks, shares map[int]int64
	usage, kills  int64
	surveys       int
	patched       int64
	// beforeUsage, if set, happens just as smaps is opened.
	beforeUsage func()
}

func newWorld(gVisor bool) *world {
	w := &world{marks: map[int]int64{}, shares: map[int]int64{}}
	w.Meter = NewMeter(Config{
		Processes: w, Sandbox: sandboxOf{w}, GVisor: gVisor, SurveyShare: 0.002,
		OnPeak:    func(string, int64) {},
		LastStack: func(p *tree.Process) []window.Frame { return []window.Frame{{Function: p.Program + ".main"}} },
	})
	return w
}

func (w *world) Status(pid int) (anonymous, highest int64, ok bool) {
	at := slices.IndexFunc(w.members, func(p *tree.Process) bool { return p.PID == pid })
	return w.members[at].RSS, max(w.marks[pid], w.members[at].RSS), true
}

func (w *world) Smaps(pid int) (proc.Smaps, error) {
	if w.beforeUsage != nil {
		w.beforeUsage()
	}
	if w.surveys++; w.shares[pid] < 0 {
		return proc.Smaps{}, fs.ErrPermission
	}
	return proc.Smaps{Usage: proc.Usage{proc.ClassAnonymous: w.shares[pid], proc.ClassFile: w.patched}, Patched: w.patched}, nil
}

type sandboxOf struct{ w *world }

func (s sandboxOf) Name() string                                   { return "test" }
func (s sandboxOf) Usage() (int64, bool)                           { return s.w.usage, true }
func (s sandboxOf) Peak() (int64, bool)                            { return 0, false }
func (s sandboxOf) Parts() (cache, tmpfs, inactive int64, ok bool) { return 0, 0, 0, true }
func (s sandboxOf) OOMKills() (int64, bool)                        { return s.w.kills, true }
func (s sandboxOf) Limit() int64                                   { return 0 }

func (w *world) start(program string, rss, share int64) *tree.Process {
	p := &tree.Process{PID: len(w.shares) + 1, Program: program, RSS: rss * mebibyte, Born: w.now}
	w.members, w.shares[p.PID] = append(w.members, p), share*mebibyte
	return p
}

func (w *world) look(elapsed time.Duration, ended ...*tree.Process) *Reading {
	w.now += elapsed
	w.members = slices.DeleteFunc(w.members, func(p *tree.Process) bool { return slices.Contains(ended, p) })
	w.WatchForKills(w.now, ended, true)
	return w.Update(w.now, w.members, &tree.Changes{Ended: ended}, true)
}

func TestSpikeBetweenLooksIsFoundWithItsProgram(t *testing.T) {
	w := newWorld(false)
	w.start("database", 500, 500)
	worker := w.start("worker", 10, 10)
	w.look(time.Second)
	w.look(time.Second)
	w.marks[worker.PID], worker.Faults = 310*mebibyte, 76_800
	r := w.look(time.Second)
	want := Level{Source: "stat", Value: 510 * mebibyte, Peak: 810 * mebibyte, Program: "worker"}
	if r.RSS != want || r.PSS.Peak != want.Peak {
		t.Errorf("RSS is %+v and PSS %+v, want %+v", r.RSS, r.PSS, want)
	}
	worker.Faults++
	if r = w.look(time.Second); r.RSS.Peak != r.RSS.Value {
		t.Errorf("the old spike was counted again: %+v", r.RSS)
	}
}

func TestMemoryThatGoesDuringASurveyIsTakenOffOnce(t *testing.T) {
	for _, gVisor := range []bool{false, true} {
		w := newWorld(gVisor)
		w.usage = 300 * mebibyte
		p := w.start("python3", 220, 220)
		w.beforeUsage = func() { p.RSS, w.shares[p.PID] = 60*mebibyte, 60*mebibyte }
		w.look(time.Second)
		if heap := w.look(time.Millisecond).Heap.Value; heap != 60*mebibyte {
			t.Errorf("gVisor %v: the heap is %d MiB", gVisor, heap/mebibyte)
		}
	}
}

func TestForksCountOnce(t *testing.T) {
	for _, gVisor := range []bool{false, true} {
		w := newWorld(gVisor)
		w.usage = 207 * mebibyte
		parent := w.start("python3", 207, 207)
		w.look(time.Second)
		share := int64(23)
		if gVisor {
			share = 207 // its PSS is its RSS
		}
		w.shares[parent.PID] = share * mebibyte
		for range 8 {
			w.start("python3", 207, share)
		}
		// Both before the next survey and after it.
		for range 3 {
			r := w.look(30 * time.Millisecond)
			if r.RSS.Value != 9*w.usage || r.Heap.Peak != w.usage || r.Classes.Anonymous != w.usage {
				t.Errorf("gVisor %v: RSS is %+v, heap %+v and classes %+v", gVisor, r.RSS, r.Heap, r.Classes)
			}
			if gVisor && r.PSS.Source != "" || !gVisor && r.PSS.Peak != w.usage {
				t.Errorf("gVisor %v: PSS is %+v", gVisor, r.PSS)
			}
		}
		if w.surveys != 1+9 {
			t.Errorf("gVisor %v: smaps was read %d times, want 10", gVisor, w.surveys)
		}
		if explained := slices.ContainsFunc(w.notes(), func(n window.Note) bool { return n.Topic == window.TopicPSS }); explained != gVisor {
			t.Errorf("gVisor %v: the notes are %v", gVisor, w.notes())
		}
	}
}

func TestSurveysOfALargeHeapStayInBudget(t *testing.T) {
	w := newWorld(false)
	p := w.start("java", 16<<10, 16<<10)
	for i := range int64(6000) {
		p.RSS = (8 + i/10%2*8) << 30
		w.look(100 * time.Millisecond)
	}
	// Each takes 80 ms at least, and ten minutes allow 1.2 s.
	if w.surveys < 2 || w.surveys > 16 {
		t.Errorf("%d surveys in ten minutes", w.surveys)
	}
}

func TestUnreadableSmapsIsExplainedAndNotZero(t *testing.T) {
	w := newWorld(false)
	w.start("sibling", 50, -1)
	r := w.look(time.Second)
	if notes := w.notes(); r.Heap.Source != "" || r.PSS.Source != "" || len(notes) != 1 || notes[0].Program != "sibling" {
		t.Errorf("heap is %+v, PSS %+v and the notes %v", r.Heap, r.PSS, notes)
	}
}

func TestOnlyACountedKillOfOursIsOutOfMemory(t *testing.T) {
	for name, c := range map[string]struct {
		counted int64
		dies    string
		want    int
	}{"a plain SIGKILL": {0, "hog", 0}, "a counted kill": {1, "hog", 1}, "a neighbour's kill": {1, "cat", 0}} {
		w := newWorld(false)
		w.usage = 500 * mebibyte
		processes := map[string]*tree.Process{"hog": w.start("hog", 480, 480), "cat": w.start("cat", 1, 1)}
		w.look(time.Second)
		w.kills, w.usage = c.counted, 20*mebibyte
		w.look(time.Second, processes[c.dies])
		kills := w.Kills()
		if len(kills) != c.want {
			t.Fatalf("%s gave %+v", name, kills)
		}
		for _, kill := range kills {
			if kill.Program != "hog" || kill.RSS != 480*mebibyte || kill.Sandbox != 500*mebibyte || kill.Stack[0].Function != "hog.main" {
				t.Errorf("%s gave %+v", name, kill)
			}
		}
	}
}
