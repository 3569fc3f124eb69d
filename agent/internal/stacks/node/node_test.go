package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

const pid = 4242

// heard is a stacks.Sink that keeps a line for each call.
type heard struct {
	lines   []string
	deepest int
}

func (h *heard) add(format string, args ...any) {
	h.lines = append(h.lines, fmt.Sprintf(format, args...))
}

func (h *heard) text(frames []*window.Frame) string {
	h.deepest = max(h.deepest, len(frames))
	var words []string
	for _, f := range frames[:min(len(frames), 4)] {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s@%s:%d", f.Function, f.File, f.Line), "@:0"))
	}
	return strings.Join(words, " < ")
}

func (h *heard) Seen(tid int, at time.Duration, frames []*window.Frame) {
	h.add("%d at %v in %s", tid, at, h.text(frames))
}
func (h *heard) Used([]*window.Frame, int, time.Duration) { h.add("used") }
func (h *heard) Allocated(f []*window.Frame, bytes int64) { h.add("%d bytes in %s", bytes, h.text(f)) }
func (h *heard) Heap(name string, held, live int64)       { h.add("%s %d/%d", name, live, held) }
func (h *heard) Note(_ window.Topic, reason string)       { h.add("%s", reason) }

// scene is a runtime with a /proc of files, and a hook that the test plays.
type scene struct {
	*testing.T
	root    string
	runtime *Runtime
	reader  stacks.Reader
	hook    net.Conn
	moment  stacks.Moment
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newScene(t *testing.T) *scene {
	root, err := os.MkdirTemp("", "node") //nolint:usetesting // A socket's path is short, and t.TempDir's may not be.
	must(t, err)
	folder, err := Install(root)
	must(t, err)
	s := &scene{T: t, root: root, runtime: Listen(proc.New(root), folder, "@sandprof/1"), moment: stacks.Moment{Interval: 4 * time.Millisecond}}
	t.Cleanup(func() {
		s.runtime.Close()
		_ = os.RemoveAll(root)
	})
	return s
}

func (s *scene) file(name, text string) {
	path := filepath.Join(s.root, name)
	must(s, os.MkdirAll(filepath.Dir(path), 0o755))
	must(s, os.WriteFile(path, []byte(text), 0o644))
}

// connect has the runtime's own pid as the kernel's word, as in older gVisor.
func (s *scene) connect() {
	var err error
	s.hook, err = net.Dial("unix", s.runtime.socket)
	must(s, err)
	s.Cleanup(func() { _ = s.hook.Close() })
	_, err = fmt.Fprintf(s.hook, "{\"pid\":%d}\n", pid)
	must(s, err)
}

func (s *scene) attach() *scene {
	var err error
	s.reader, err = s.runtime.Attach(pid)
	must(s, err)
	return s
}

func connected(t *testing.T) *scene {
	s := newScene(t)
	s.connect()
	return s.attach()
}

// says sends text as the hook, and checks what the next look hands over.
func (s *scene) says(text string, want ...string) {
	s.Helper()
	if text != "" {
		_, err := s.hook.Write([]byte(text))
		must(s, err)
	}
	var got heard
	s.moment.Now += time.Second
	must(s, s.reader.Collect(s.moment, &got))
	if !slices.Equal(got.lines, want) {
		s.Errorf("after %.200q it gives\n%q, want\n%q", text, got.lines, want)
	}
}

func (s *scene) waits(tid int, want string, wantErr error) {
	s.Helper()
	frames, err := s.reader.Waiting(tid, time.Second, nil)
	if got := new(heard).text(frames); got != want || !errors.Is(err, wantErr) {
		s.Errorf("it waits in %q, %v; want %q, %v", got, err, want, wantErr)
	}
}

const (
	tree = `"strings":["","file:///a%20b/x.mjs?v=2","work","(idle)","(program)","(garbage collector)"],` +
		`"nodes":[-1,0,1,1, 0,2,1,7, -1,3,0,0, -1,4,0,0, -1,5,0,0]`
	inWork = "work@/a b/x.mjs:7 < (anonymous)@/a b/x.mjs:1"
)

func TestReportsBecomeStacks(t *testing.T) {
	s := connected(t)
	s.says(`{"tid":9,` + tree + `,"seen":[1000,1,`)
	s.says(`2000,2,3000,3,2500,1,4000,4,5000,99],"allocated":[64,1]}`+"\nnonsense\n",
		"9 at 1ms in "+inWork, "9 at 2ms in [event loop]", "9 at 3ms in [native]", "9 at 4ms in [garbage collector]", "64 bytes in "+inWork)
}

func TestHeapsAreSummedOverLiveThreads(t *testing.T) {
	s := connected(t)
	s.says(`{"tid":1,"held":100,"live":10}`+"\n"+`{"tid":2,"held":50,"live":5}`+"\n"+`{"tid":1}`+"\n", "V8 10/100", "V8 15/150")
	s.says(`{"tid":2,"ended":true}`+"\n", "V8 10/100")
}

func TestLossIsNoted(t *testing.T) {
	s := connected(t)
	s.says(`{"lost":true}`+"\n", lostReports)
	const piece = longestLine / 16
	for range 16 {
		s.says(strings.Repeat("x", piece))
	}
	s.says("x", lostReports)
	s.says(`{"tid":1,"held":1}`+"\n"+`{"tid":1,"held":2}`+"\n", "V8 0/2")
}

func TestHookIsToldOfRatesAndOfWork(t *testing.T) {
	s := connected(t)
	s.says("")
	s.moment.Interval = 15 * time.Millisecond
	s.says(`{"asleep":true}` + "\n")
	s.moment.Used += wakeCPU / 2
	s.says("")
	s.moment.Used += wakeCPU / 2
	s.says("")
	s.moment.Interval, s.moment.Fixed = time.Millisecond, true
	s.says("")
	s.says("")
	const want = `{"interval":10000,"fixed":false}` + "\n" + `{"interval":15000,"fixed":false}` + "\n" + `{"interval":1000,"fixed":true}` + "\n"
	got := make([]byte, 1024)
	if n, _ := s.hook.Read(got); string(got[:n]) != want {
		t.Errorf("it was told\n%s", got[:n])
	}
}

func TestWaiting(t *testing.T) {
	s := connected(t)
	s.says(`{"tid":9,"blocked":1,` + tree + "}\n")
	s.waits(9, inWork, nil)
	s.waits(10, "", nil)
	_, _ = s.reader.Stack(9, nil)
	s.says(`{"tid":9,"sampling":true,"resting":1,"restingAt":400000,` + tree + "}\n")
	s.says(`{"tid":9,"sampling":true,"resting":1,"restingAt":900000,` + tree + "}\n")
	s.waits(9, "", stacks.ErrPending)
	s.says(`{"tid":9,"sampling":true,"resting":2,"restingAt":1100000,` + tree + "}\n")
	s.waits(9, frameEventLoop, nil)
	s.says(`{"tid":9,"resting":1,` + tree + "}\n" + `{"tid":9}` + "\n")
	s.waits(9, inWork, nil)
}

func TestAPollIsTheEventLoopsUnlessAReportComes(t *testing.T) {
	s := connected(t)
	s.file("4242/task/4242/syscall", fmt.Sprint(unix.SYS_EPOLL_PWAIT, " 0x11\n"))
	s.says("")
	s.waits(pid, frameEventLoop, stacks.ErrPending)
	s.moment.Now += reportLag
	s.says("")
	s.waits(pid, frameEventLoop, nil)
	s.says(`{"tid":4242,"blocked":1,` + tree + "}\n")
	s.waits(pid, inWork, nil)
}

func TestThreadsOfAnotherNamespace(t *testing.T) {
	s := newScene(t)
	s.file("4242/task/4250/status", "Name:\tnode\nNSpid:\t4250\t19\n")
	s.file("4242/task/4251/status", "Name:\tnode\nNSpid:\t4251\t9\n")
	r := &reader{runtime: s.runtime, pid: pid, link: &link{ownPID: 1}}
	if main, worker := r.outerID(1), r.outerID(9); main != pid || worker != 4251 {
		t.Errorf("they are %d and %d", main, worker)
	}
}

func TestNodeIsTakenBeforeItsHookConnects(t *testing.T) {
	s := newScene(t)
	if _, err := s.runtime.Attach(pid); !errors.Is(err, stacks.ErrOtherRuntime) {
		t.Errorf("a stranger gives %v", err)
	}
	s.file("4242/stat", "")
	must(t, os.Symlink("/usr/bin/node", filepath.Join(s.root, "4242/exe")))
	if _, err := Without(s.runtime.fs, "off").Attach(pid); err == nil || err.Error() != "off" {
		t.Errorf("without the hook it gives %v", err)
	}
	// This is also the moment to put back a hook that was deleted.
	must(t, os.RemoveAll(s.runtime.folder))
	s.attach().says("")
	s.moment.Used = helloCPU
	s.says("", notLoaded)
	s.connect()
	s.says(`{"tid":1,"held":1}`+"\n", "V8 0/1")
	s.reader.Close()
	s.attach().says(`{"tid":1,"held":2}`+"\n", "V8 0/2")
}

func TestOnlyDeadSocketsAreSwept(t *testing.T) {
	s := newScene(t)
	killed := Listen(s.runtime.fs, s.runtime.folder, "@sandprof/2")
	killed.listener.Close()
	for _, socket := range []string{s.runtime.socket, killed.socket} {
		must(t, os.Chtimes(socket, time.Time{}, time.Now().Add(-time.Hour)))
	}
	Listen(s.runtime.fs, s.runtime.folder, "@sandprof/3").Close()
	if left, _ := filepath.Glob(filepath.Join(s.runtime.folder, "*.sock")); !slices.Equal(left, []string{s.runtime.socket}) {
		t.Errorf("%q are left", left)
	}
}

func TestOptions(t *testing.T) {
	const ours = "--require /h/preload.cjs"
	for users, want := range map[string]string{"": ours, `-r "a b"`: ours + ` -r "a b"`, "-x " + ours: "-x " + ours} {
		if got := Options("/h", users); got != want {
			t.Errorf("%q becomes %q", users, got)
		}
	}
	for text, want := range map[string]bool{
		"node --permission a.js": true, "node --experimental-permission": true, "tool --permission-mode x": false,
		"tool --permission-mode x; node --permission": true,
	} {
		if Forbids(text) != want {
			t.Errorf("Forbids(%q) is not %t", text, want)
		}
	}
}

func FuzzReports(f *testing.F) {
	f.Add([]byte(`{"tid":9,` + tree + `,"seen":[1000,1],"allocated":[64,1],"resting":1,"blocked":0,"held":9,"live":3}` + "\n"))
	f.Add([]byte(`{"tid":1,"nodes":[0,0,0,0,2,-1,9,-5,1,0,0,0],"seen":[1,0,2,1,3,2,4,-1]}` + "\n" + `{"tid":1,"ended":true}` + "\n"))
	chain := []byte(`{"tid":1,"nodes":[-1,0,0,0`)
	for parent := range 2 * stacks.MaxDepth {
		chain = fmt.Appendf(chain, ",%d,0,0,0", parent)
	}
	f.Add(append(chain, `],"seen":[1,1000]}`+"\n"...))
	f.Fuzz(func(t *testing.T, text []byte) {
		r := &reader{runtime: &Runtime{}, link: &link{unread: text}}
		var got heard
		if r.link.split(func(line []byte) { r.take(line, stacks.Moment{}, &got) }); got.deepest > stacks.MaxDepth {
			t.Errorf("a stack has %d frames", got.deepest)
		}
	})
}
