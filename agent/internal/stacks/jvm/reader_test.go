package jvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/jfr/jfrtest"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// fakeJVM has this test's pid, a made-up /proc and root, and pid 7 in its namespace. It is also the reader's sink.
type fakeJVM struct {
	*testing.T
	proc, tmp string
	quits     chan os.Signal
	socket    int
	reader    *reader
	library   string
	moment    stacks.Moment
	told      []string
}

const repositoryName = "2026_01_01_00_00_00_7"

func newFakeJVM(t *testing.T, counters []byte) *fakeJVM {
	root, err := os.MkdirTemp("", "") //nolint:usetesting // A socket's path must be short.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	j := &fakeJVM{T: t, proc: fmt.Sprint(root, "/", os.Getpid()), quits: make(chan os.Signal, 1)}
	j.tmp, j.moment = j.proc+"/root/tmp", stacks.Moment{Now: time.Hour, Interval: 10 * time.Millisecond, Fixed: true}
	signal.Notify(j.quits, syscall.SIGQUIT)
	t.Cleanup(func() { signal.Stop(j.quits) })
	j.setState("S")
	j.setStatus("4")
	j.addThread(101, "Signal Dispatch")
	write(t, j.tmp+"/hsperfdata_someone/7", string(counters))
	return j
}

func (j *fakeJVM) setState(state string) {
	write(j.T, j.proc+"/stat", "1 (java) "+state+strings.Repeat(" 0", 40))
}

func (j *fakeJVM) setStatus(caught string) {
	write(j.T, j.proc+"/status", fmt.Sprintf("Name:\tjava\nUid:\t0\t%d\nGid:\t0\t%d\nNSpid:\t1\t7\nSigCgt:\t%s\n", os.Geteuid(), os.Getegid(), caught))
}

// addThread makes one whose id in the JVM's namespace is 100 less.
func (j *fakeJVM) addThread(tid int, name string) {
	write(j.T, fmt.Sprint(j.proc, "/task/", tid, "/comm"), name+"\n")
	write(j.T, fmt.Sprint(j.proc, "/task/", tid, "/status"), fmt.Sprintf("\nNSpid:\t%d\t%d\n", tid, tid-100))
}

func (j *fakeJVM) listen() {
	var err error
	j.socket, err = syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0)
	must(j.T, err)
	j.Cleanup(func() { must(j.T, syscall.Close(j.socket)) })
	must(j.T, syscall.Bind(j.socket, &syscall.SockaddrUnix{Name: j.tmp + "/.java_pid7"}))
	must(j.T, syscall.Listen(j.socket, 5))
	j.addThread(102, "Attach Listener")
}

// look lets time pass with one processor in use, or none.
func (j *fakeJVM) look(after time.Duration, busy bool) {
	if j.reader == nil {
		runtime := &Runtime{fs: proc.New(filepath.Dir(j.proc)), processors: func() float64 { return 2 }, asyncProfiler: func() string { return j.library }}
		target, err := openTarget(runtime.fs, os.Getpid())
		must(j.T, err)
		j.reader = newReader(runtime, target)
	}
	if j.moment.Now += after; busy {
		j.moment.Used += after
	}
	must(j.T, j.reader.Collect(j.moment, j))
}

// serve answers a request that has some text.
func (j *fakeJVM) serve(want, reply string) {
	j.Helper()
	connection, _, err := syscall.Accept(j.socket)
	must(j.T, err)
	file, request := os.NewFile(uintptr(connection), ""), make([]byte, 2048)
	defer file.Close()
	n, err := file.Read(request)
	if text := string(request[:n]); err != nil || strings.Count(text, "\x00") != 5 || !strings.Contains(text, want) {
		j.Fatalf("got the request %q and %v, want %q", text, err, want)
	}
	_, _ = file.WriteString(reply) // The agent may have hung up.
}

func (j *fakeJVM) wantNoRequest() {
	j.Helper()
	if _, _, err := syscall.Accept(j.socket); !errors.Is(err, syscall.EAGAIN) {
		j.Fatalf("a request was made (%v)", err)
	}
}

// start answers a request to record, and returns its settings and its chunk's path.
func (j *fakeJVM) start(chunk string) (settings, path string) {
	j.Helper()
	text, err := os.ReadFile(j.proc + "/root/" + (&flightRecorder{target: j.reader.target}).settingsFile())
	must(j.T, err)
	path = filepath.Join(j.tmp, repositoryName, chunk)
	if old := &j.reader.recording.repository; old.file != nil {
		_, err = old.file.WriteAt(jfrtest.New(time.Now()).Bytes(true), 0)
		must(j.T, err)
	}
	must(j.T, os.RemoveAll(filepath.Dir(path)))
	write(j.T, path, "")
	j.serve("JFR.start", "0\nStarted recording 1.")
	if j.reader.recording.repository.folder == "" {
		j.serve("JFR.configure", "0\nRepository path: /tmp/"+repositoryName+"\n")
	}
	j.look(lookInterval, false)
	return string(text), path
}

// end kills the JVM, and checks that only its counters are left.
func (j *fakeJVM) end(alsoLeft ...string) {
	j.Helper()
	j.setState("Z")
	j.moment.Last = true
	j.look(0, false)
	j.reader.Close()
	left, err := fs.Glob(os.DirFS(j.tmp), "*")
	if err != nil || !slices.Equal(left, append(alsoLeft, "hsperfdata_someone")) {
		j.Errorf("/tmp has %v (%v)", left, err)
	}
}

func (j *fakeJVM) wantTold(want string) {
	j.Helper()
	if !slices.ContainsFunc(j.told, func(text string) bool { return strings.Contains(text, want) }) {
		j.Errorf("the sink was not told %q, but %q", want, slices.Compact(j.told))
	}
}

func (j *fakeJVM) tell(words ...any) { j.told = append(j.told, fmt.Sprintln(words...)) }

func (j *fakeJVM) Seen(tid int, _ time.Duration, frames []*window.Frame) {
	j.tell("seen", tid, frames[0].Function)
}
func (j *fakeJVM) Used([]*window.Frame, int, time.Duration) { j.Error("a Sighted reader called Used") }
func (j *fakeJVM) Allocated(_ []*window.Frame, bytes int64) { j.tell("allocated", bytes) }
func (j *fakeJVM) Heap(name string, held, live int64)       { j.tell(name, held, live) }
func (j *fakeJVM) Note(topic window.Topic, reason string)   { j.tell(topic, reason) }

func TestNoSignalUnlessItIsCertainToAttach(t *testing.T) {
	for name, c := range map[string]struct {
		counters []any
		change   func(*fakeJVM)
		note     string
	}{
		"attach is off":   {counters: []any{"sun.rt.jvmCapabilities", "0100"}, note: "DisableAttachMechanism"},
		"still starting":  {counters: []any{"sun.rt.createVmEndTime", int64(0)}, note: "JVM"},
		"embedded":        {counters: []any{"sun.rt.javaCommand", ""}, note: "not certain"},
		"stale counters":  {counters: []any{"sun.rt.createVmBeginTime", int64(1)}, note: "no counters"},
		"a full heap":     {counters: []any{"sun.gc.generation.1.maxCapacity", int64(8 << 20)}, note: "-Xmx"},
		"archiving":       {counters: []any{"java.rt.vmArgs", "-XX:ArchiveClassesAtExit=a"}, note: "archive"},
		"no handler":      {change: func(j *fakeJVM) { j.setStatus("fffb") }, note: "not certain"},
		"no dispatcher":   {change: func(j *fakeJVM) { j.addThread(101, "java") }, note: "not certain"},
		"a lost socket":   {change: func(j *fakeJVM) { j.addThread(102, "Attach Listener") }, note: "deleted"},
		"another trigger": {change: func(j *fakeJVM) { write(j.T, j.proc+"/cwd/.attach_pid7", "") }, note: "not certain"},
	} {
		t.Run(name, func(t *testing.T) {
			j := newFakeJVM(t, startedJVM(c.counters...))
			if c.change != nil {
				c.change(j)
			}
			for range 30 {
				j.look(time.Second, true)
			}
			if j.reader.listener.signalled {
				t.Error("it was signalled")
			}
			j.end()
			j.wantTold(c.note)
		})
	}
}

func TestFollowsRecordingsThroughWorkAndRest(t *testing.T) {
	j := newFakeJVM(t, startedJVM())
	j.addThread(108, "main")
	j.look(0, true)
	<-j.quits
	j.look(time.Minute, true)
	if _, err := os.Stat(j.tmp + "/.attach_pid7"); err != nil {
		t.Fatalf("the trigger must stay until the JVM has answered: %v", err)
	}
	j.listen()
	j.look(time.Second, true)
	settings, path := j.start("a.jfr")
	if !strings.Contains(settings, ">10 ms<") {
		t.Errorf("the settings lack the fixed rate: %s", settings)
	}

	c := jfrtest.New(time.Now())
	main, work := c.Thread(8), c.Stack(false, jfrtest.Method{Class: "App", Name: "work"})
	c.Event("jdk.ExecutionSample", 0, main, work, jfrtest.Running)
	c.Event("jdk.ExecutionSample", 0, c.Thread(99), work, jfrtest.Running)
	c.Event("jdk.ObjectAllocationSample", 0, main, work, 1<<30)
	c.Event("jdk.ObjectAllocationSample", 0, main, work, 64)
	write(t, path, string(c.Bytes(false)))
	j.told = nil
	j.look(time.Second, true)
	fell := j.moment.Now
	if _, err := j.reader.Waiting(108, fell, nil); !errors.Is(err, stacks.ErrPending) {
		t.Errorf("a wait that has no sample yet gave %v", err)
	}
	c.Event("jdk.NativeMethodSample", int(time.Hour/time.Microsecond), main, c.Stack(false, jfrtest.Method{Class: "sun/nio/ch/Net", Name: "accept"}))
	write(t, path, string(c.Bytes(false)))
	j.look(time.Second, false)
	if frames, err := j.reader.Waiting(108, fell, nil); err != nil || len(frames) != 1 {
		t.Errorf("a wait in a native method gave %v and %v", frames, err)
	}
	if got := strings.Join(j.told, ""); got != "JVM heap 300 30\nseen 108 App.work\nallocated 64\nJVM heap 300 30\n" {
		t.Errorf("the sink was told:\n%s", got)
	}
	j.wantNoRequest()

	for _, step := range []struct {
		after          time.Duration
		busy, sampling bool
	}{{samplingLease * 3 / 4, true, true}, {2 * restAfter, false, false}, {restingLease * 3 / 4, false, false}, {loadSpan, true, true}} {
		j.look(step.after, step.busy)
		j.serve("JFR.stop", "0\n")
		if settings, path = j.start("b.jfr"); strings.Contains(settings, "ExecutionSample") != step.sampling {
			t.Errorf("after %+v the settings are %s", step, settings)
		}
	}

	c = jfrtest.New(time.Now())
	c.Event("jdk.NativeMethodSample", 0, c.Thread(8), c.Stack(false, jfrtest.Method{Class: "App", Name: "last"}))
	write(t, path, string(c.Bytes(true)))
	must(t, os.Remove(path))
	j.end()
	j.wantTold("seen 108 App.last")
}

func TestDeletedChunkGetsAStandIn(t *testing.T) {
	j := newFakeJVM(t, startedJVM())
	j.listen()
	j.look(0, true)
	_, path := j.start("a.jfr")
	must(t, os.RemoveAll(filepath.Dir(path)))
	j.look(time.Second, true)
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
	j.end(".java_pid7")
}

func TestOnlyARecordingThatRanOutIsReplaced(t *testing.T) {
	j := newFakeJVM(t, startedJVM())
	j.listen()
	j.look(0, true)
	finished := string(jfrtest.New(time.Now()).Bytes(true))
	_, path := j.start("a.jfr")
	write(t, path, finished)
	j.reader.recording.askedAt = time.Now().Add(-samplingLease)
	j.look(time.Second, true)
	_, path = j.start("b.jfr")
	write(t, path, finished)
	j.look(time.Second, true)
	j.look(time.Hour, true)
	j.wantNoRequest()
	write(t, j.tmp+"/2026_01_01_00_00_09_7/begun-while-exiting.jfr", "")
	j.end(".java_pid7")
}

func TestCorruptRecordingIsStopped(t *testing.T) {
	j := newFakeJVM(t, startedJVM())
	j.listen()
	j.look(0, true)
	_, path := j.start("a.jfr")
	write(t, path, strings.Repeat("junk", 100))
	j.look(time.Second, true)
	j.serve("JFR.stop", "0\n")
	j.look(time.Hour, true)
	j.wantNoRequest()
	j.end(".java_pid7")
	j.wantTold("could not be read")
}

func TestAsyncProfilerStandsInOnlyWhereItIsQuiet(t *testing.T) {
	for version, quiet := range map[string]bool{"1.8": true, "21": false} {
		j := newFakeJVM(t, startedJVM("java.property.java.vm.specification.version", version))
		j.library = "/lib/libasyncProfiler.so"
		j.listen()
		j.look(0, true)
		j.serve("JFR.start", "0\nModule jdk.jfr not found.\n")
		j.serve("JFR.configure", "0\nModule jdk.jfr not found.\n")
		j.look(time.Second, true)
		j.look(time.Second, true)
		if quiet {
			j.addThread(108, "main")
			c := jfrtest.New(time.Now())
			c.Event("jdk.ExecutionSample", 0, c.Thread(8), c.Stack(false, jfrtest.Method{Class: "App", Name: "work"}), 0)
			path := j.proc + "/root/" + j.reader.recording.engine.(*asyncProfiler).file(1)
			write(t, path, "")
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			j.serve("load\x00"+j.library+"\x00true\x00start,", "0\nreturn code: 0\n")
			j.look(time.Second, true)
			j.look(unflushedLife, true)
			j.serve("stop,log=/dev/null", "0\n0\n")
			_, err = file.Write(c.Bytes(true))
			must(t, errors.Join(err, file.Close()))
			j.look(lookInterval, true)
			j.serve("start,", "0\n0\n")
			j.wantTold("seen 108 App.work")
		} else {
			j.wantNoRequest()
			j.wantTold("Module jdk.jfr not found")
		}
		j.end(".java_pid7")
	}
}

func TestRecognisesHotSpotByItsMappings(t *testing.T) {
	for library, want := range map[string]error{"/libjvm.so": nil, "/libjvm.so\n/libj9vm29.so": errOpenJ9, "/libnode.so": stacks.ErrOtherRuntime} {
		root := t.TempDir()
		write(t, root+"/1/maps", strings.Repeat("x", 8<<10-20)+library)
		if got := New(proc.New(root), false).recognise(1); !errors.Is(got, want) {
			t.Errorf("%s gives %v, want %v", library, got, want)
		}
	}
}
