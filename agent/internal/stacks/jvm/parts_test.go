package jvm

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
)

// perfFile lays out counters, each a name and then an int64 or a string.
func perfFile(counters ...any) []byte {
	le := binary.LittleEndian
	data := le.AppendUint32(le.AppendUint32(append([]byte("\xca\xfe\xc0\xc0\x01\x02\x00\x01"), make([]byte, 16)...), 32), uint32(len(counters)/2))
	for i := 0; i < len(counters); i += 2 {
		var value []byte
		name, vector := counters[i].(string)+"\x00", 0
		if text, ok := counters[i+1].(string); ok {
			value, vector = []byte(text+"\x00"), len(text)+1
		} else {
			value = le.AppendUint64(nil, uint64(counters[i+1].(int64)))
		}
		for _, word := range []int{20 + len(name) + len(value), 20, vector, 0, 20 + len(name)} {
			data = le.AppendUint32(data, uint32(word))
		}
		data = append(append(data, name...), value...)
	}
	return data
}

// startedJVM has the counters of a JVM that may be attached to. Later ones replace them.
func startedJVM(more ...any) []byte {
	return perfFile(append([]any{
		"sun.rt.createVmBeginTime", time.Now().UnixMilli(), "sun.rt.createVmEndTime", int64(1),
		"sun.rt.jvmCapabilities", "1100", "sun.rt.javaCommand", "Main", "java.property.java.vm.specification.version", "17",
		"sun.gc.generation.0.capacity", int64(100), "sun.gc.generation.0.space.0.capacity", int64(108), "sun.gc.generation.0.space.0.used", int64(10),
		"sun.gc.generation.1.capacity", int64(200), "sun.gc.generation.1.maxCapacity", int64(1 << 30), "sun.gc.generation.1.space.0.used", int64(20),
	}, more...)...)
}

func FuzzPerfData(f *testing.F) {
	f.Add(startedJVM())
	f.Fuzz(func(t *testing.T, data []byte) {
		p := parsePerfData(data)
		for _, at := range append(p.used, p.committed...) {
			if at < 0 || at+8 > len(data) {
				t.Errorf("a counter is at %d of %d bytes", at, len(data))
			}
		}
	})
}

func TestRecordingStartsWhenItsCostIsSmall(t *testing.T) {
	for _, c := range []struct {
		name             string
		processors, load float64
		gVisor, fixed    bool
		want             time.Duration
	}{
		{"a processor to spare", 2, 1, false, false, startBeside},
		{"none to spare", 2, 2, false, false, usualStart},
		{"half of one", 1, 0.25, false, false, usualStart},
		{"gVisor", 1, 1, true, false, gVisorStart},
		{"a fixed rate", 1, 1, false, true, 0},
		{"idle", 8, 0.01, false, false, -1},
	} {
		p, got := newPace(c.processors, c.gVisor), time.Duration(-1)
		for now := time.Duration(0); now < time.Hour && got < 0; now += loadSpan {
			m := stacks.Moment{Now: time.Hour + now, Used: time.Duration(c.load * float64(now)), Fixed: c.fixed}
			if p.observe(&m); p.due(&m) {
				got = m.Used
			}
		}
		if got != c.want {
			t.Errorf("%s: due after %v of CPU, want %v", c.name, got, c.want)
		}
	}
}

func TestCheckReadsTheReleaseFile(t *testing.T) {
	for _, c := range []struct{ release, library, want string }{
		{`JAVA_VERSION="21.0.1"` + "\n" + `MODULES="java.base jdk.jfr"`, "", "Java 21.0.1, through JFR"},
		{`MODULES="java.base jdk.management.jfr"`, "", "lacks the jdk.jfr module"},
		{`MODULES="java.base"`, "/lib.so", "through /lib.so"},
		{`JVM_VARIANT="Openj9"`, "", "OpenJ9"},
		{"", "", "if it has that"},
	} {
		home := t.TempDir()
		must(t, os.WriteFile(filepath.Join(home, "release"), []byte(c.release), 0o644))
		got, err := checkHome(home, c.library)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s gives %q, want %q", c.release, got, c.want)
		}
	}
}

func TestFindsAsyncProfilerBesideItsLauncher(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for _, name := range []string{"bin/asprof", "lib/libasyncProfiler.so"} {
		write(t, filepath.Join(home, name), "")
	}
	t.Setenv("ASYNC_PROFILER_HOME", "")
	t.Setenv("PATH", filepath.Join(home, "bin"))
	if got := findAsyncProfiler(); got != home+"/lib/libasyncProfiler.so" {
		t.Errorf("found %q", got)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAJVMThatJFRCouldHarmIsLeftAlone(t *testing.T) {
	for arguments, want := range map[string]string{
		"-Xss1m -XX:MaxMetaspaceSize=384m":      "",
		"-XX:MaxMetaspaceSize=2m":               noteTightClasses,
		"-XX:MaxMetaspaceSize=128m":             noteTightClasses,
		"-XX:CompressedClassSpaceSize=16777216": noteTightClasses,
		"-Djava.security.manager":               noteGuarded,
		"-Djava.security.manager=allow":         noteGuarded,
		"-Djava.security.manager=disallow":      "",
	} {
		c := counters{perfData: perfData{arguments: arguments, classesUsed: 8}, heap: binary.LittleEndian.AppendUint64(make([]byte, 8), 60<<20)}
		if got := c.hazard(); got != want {
			t.Errorf("%s gives %q, want %q", arguments, got, want)
		}
	}
}
