package e2e

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandprof/sandprof/internal/jfr"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/report"
)

// splitClass compiles the Java workload once.
var splitClass = sync.OnceValues(func() ([]byte, error) {
	out, err := os.MkdirTemp("", "java")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(out) }()
	javac := exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "--release", "8", "-nowarn", "-d", out, "testdata/runtimes/java/Split.java")
	javac.Stdout, javac.Stderr = os.Stdout, os.Stderr
	if err := javac.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(out, "work", "Split.class"))
})

// withJava returns a sandbox that has the workload.
func withJava(t *testing.T, place rig.Place) *rig.Sandbox {
	rig.Need(t, "javac")
	rig.Need(t, "/usr/bin/java")
	class, err := splitClass()
	must(t, err)
	s := rig.New(t, place)
	addWorkloads(t, s)
	must(t, os.Mkdir(filepath.Join(s.Dir, "work"), 0o755))
	must(t, os.WriteFile(filepath.Join(s.Dir, "work", "Split.class"), class, 0o644))
	return s
}

// java leaves out the optimising compiler, which halves the CPU that a test takes.
func java(arguments string) []string {
	return strings.Fields("/usr/bin/java -XX:TieredStopAtLevel=1 -Xmx512m " + arguments)
}

func wantJavaNote(t *testing.T, got *report.Sandbox, topic, text string) {
	t.Helper()
	if !slices.ContainsFunc(notesOn(got, topic), func(note report.Note) bool { return strings.Contains(note.Reason, text) }) {
		t.Errorf("no note on %s says %q: %s", topic, text, asJSON(got.Notes))
	}
}

func TestJavaSplitHeapAndAllocations(t *testing.T) {
	t.Parallel()
	for place, flags := range map[rig.Place]string{rig.Native: "", rig.Runsc: "--rate 50"} {
		t.Run(string(place), func(t *testing.T) {
			if runtime.NumCPU() == 1 {
				flags = "--rate 50" // With no processor to spare the recording would start late.
			}
			s := withJava(t, place)
			workload := "mkfifo flushed; " + strings.Join(java("work.Split recorded phases=3600 hoard settle"), " ") +
				" <flushed | while read asked; do sandprof-agent flush; cp -r out/. alive; echo; done >flushed"
			succeed(t, s, profiled(flags, measured("sh", "-c", workload)...)...)

			wantBalancedBooks(t, s)
			want, all := truth(t, s, "split.json"), stacksOf(t, s)
			// Of the true CPU of all three, so that a sample which is lost counts against the split.
			for _, method := range splitFunctions {
				share := 100 * want[method] / sum(want)
				wantBetween(t, "percentage in "+method, 100*all.under("work.Split."+method)/sum(want), share-5, share+5)
			}
			// The process's other allocators are counted in too.
			memory := reportOf(t, s, "alive").Memory
			wantBetween(t, "MiB of heap in use", mebibytes(memory.HeapLiveBytes), 64, 160)
			wantBetween(t, "MiB of heap held", mebibytes(memory.HeapHeldBytes), mebibytes(memory.HeapLiveBytes), 600)
			allocated := stacksOf(t, s, "--type", "alloc", "out").under("work.Split.hoard") * 1e9
			wantBetween(t, "MiB allocated by hoard", allocated/mebibyte, 32, 140)
		})
	}
}

func TestJavaStreamsAreUntouched(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, flags, options, steps, topic, note string }{
		{name: "brief", topic: "stacks", note: "ended before it was recorded", steps: "split=1"},
		{name: "few signals", flags: "--rate 50", options: "-Xrs", steps: "recorded split=1"},
		{name: "no attach", flags: "--rate 50", options: "-XX:+DisableAttachMechanism", steps: "split=1", topic: "stacks", note: "DisableAttachMechanism"},
		{name: "no counters", flags: "--rate 50", options: "-XX:-UsePerfData -XX:+DisableAttachMechanism", steps: "split=700", topic: "heap", note: "UsePerfData"},
		{name: "turned off", flags: "--rate 50 --no-jvm", steps: "split=1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := withJava(t, rig.Native)
			bare := succeed(t, s, java(c.options+" work.Split say=before say=after")...)
			got := succeed(t, s, profiled(c.flags, java(c.options+" work.Split say=before "+c.steps+" say=after")...)...)
			if got.Stdout != bare.Stdout || got.Stderr != bare.Stderr {
				t.Errorf("streams are %q and %q, want %q and %q", got.Stdout, got.Stderr, bare.Stdout, bare.Stderr)
			}
			if c.note != "" {
				wantJavaNote(t, reportOf(t, s, "out"), c.topic, c.note)
			}
			if recorded := stacksOf(t, s).under("work.Split.split") > 0; recorded != strings.Contains(c.steps, "recorded") {
				t.Errorf("has Java stacks: %v", recorded)
			}
		})
	}
}

// The JVM is another user's, in a container with Docker's restrictions, and is killed.
func TestKilledJavaLeavesNoFiles(t *testing.T) {
	t.Parallel()
	s := withJava(t, rig.Runc)
	must(t, os.Chmod(s.Dir, 0o777))
	workload := "mkfifo -m 666 said; setpriv --reuid 65534 --regid 65534 --clear-groups " +
		strings.Join(java("work.Split recorded split=1 say=done until=never"), " ") + " >said 2>&1 & head -1 said; sleep 2; kill -9 $!; wait"
	got := succeed(t, s, "sh", "-c", `sandprof-agent run --out out --rate 50 -- sh -c "$0"; ls -A /tmp`, workload)
	for line := range strings.Lines(got.Stdout) {
		if strings.Contains(line, "_pid") || strings.HasPrefix(line, "2") || strings.HasSuffix(line, ".jfc\n") {
			t.Errorf("/tmp still has %s", line)
		}
	}
	if !strings.HasPrefix(got.Stdout, "done\n") || stacksOf(t, s).under("work.Split.main") == 0 {
		t.Errorf("want Java stacks and only the program's output, got %q and %s", got.Stdout, asJSON(reportOf(t, s, "out").Notes))
	}
}

// The JVM has a PID namespace and a recording of its own. The agent comes and goes, and sees what that recording sees.
func TestWatchedJavaKeepsItsOwnRecording(t *testing.T) {
	t.Parallel()
	s := withJava(t, rig.Native)
	s.Isolated = true // The agent must see no process but the test's.
	jcmd, tool := rig.Need(t, "jcmd"), rig.Need(t, "jfr")
	options := "-Xlog:jfr+startup=off -XX:StartFlightRecording=name=mine,filename=mine.jfr "
	got := succeed(t, s, "sh", "-ec", `sandprof-agent watch --out out --rate 50 & agent=$!
		unshare --pid --fork --mount-proc `+strings.Join(java(options+"work.Split recorded split=2300 until=stop"), " ")+` & target=$!
		until [ -s split.json ]; do kill -0 $target; sleep 0.2; done
		sleep 2
		kill $agent
		wait $agent || [ $? = 143 ]
		`+jcmd+` -J-XX:TieredStopAtLevel=1 work.Split JFR.check >recordings
		touch stop
		wait $target`)
	recordings, err := os.ReadFile(filepath.Join(s.Dir, "recordings"))
	must(t, err)
	if text := string(recordings); !strings.Contains(text, "name=mine") || strings.Contains(text, "sandprof") || got.Stdout+got.Stderr != "" {
		t.Errorf("want only the user's recording and no output, got %q and %q", text, got.Stdout+got.Stderr)
	}

	path := filepath.Join(s.Dir, "mine.jfr")
	theirs, ours := printedSamples(t, tool, path), readSamples(t, path)
	if !maps.Equal(theirs, ours) {
		t.Errorf("samples by method are %v, but jfr print has %v", ours, theirs)
	}
	// JFR counts samples and the agent weighs them by CPU, so on a busy machine only their order is the same.
	all := stacksOf(t, s)
	for _, pair := range [][2]string{{"mix", "first"}, {"first", "second"}, {"second", "third"}, {"third", "hoard"}} {
		more, less := "work.Split."+pair[0], "work.Split."+pair[1]
		if theirs[more] <= theirs[less] || all.under(more) <= all.under(less) {
			t.Errorf("%s and %s have %v and %v samples in jfr print, and %.2f and %.2f s", more, less, theirs[more], theirs[less], all.under(more), all.under(less))
		}
	}
}

// printedSamples counts the execution samples under each of the workload's methods, as the JDK reads them.
func printedSamples(t *testing.T, tool, path string) map[string]float64 {
	text, err := exec.Command(tool, "-J-XX:TieredStopAtLevel=1", "print", "--events", "jdk.ExecutionSample", "--stack-depth", "64", path).Output()
	must(t, err)
	counts := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if name, _, _ := strings.Cut(strings.TrimSpace(line), "("); strings.HasPrefix(name, "work.") {
			counts[name]++
		}
	}
	return counts
}

func readSamples(t *testing.T, path string) map[string]float64 {
	data, err := os.ReadFile(path)
	must(t, err)
	counts := map[string]float64{}
	must(t, jfr.Read(bytes.NewReader(data), int64(len(data)), func(e *jfr.Event) {
		for _, frame := range e.Frames {
			if e.Kind == jfr.Execution && strings.HasPrefix(frame.Function, "work.") {
				counts[frame.Function]++
			}
		}
	}))
	return counts
}
