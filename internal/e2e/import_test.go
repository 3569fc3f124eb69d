package e2e

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/internal/rig"
)

// through sums the stacks that have some text, as seconds or as 1e-9 bytes.
func (all stacks) through(text string) (total float64) {
	for stack, value := range all {
		if strings.Contains(stack, text) {
			total += value
		}
	}
	return total
}

func TestProfilesThatRealToolsWrite(t *testing.T) {
	t.Parallel()
	const script = `function hold() { return new Array(4e6).fill(0.5) }
		function spin() { while (process.cpuUsage().user < 4e5) for (let i = 0; i < 1e6; i++); }
		globalThis.kept = hold(); spin()`
	for _, c := range []struct {
		tool, command string
		// Each file must have a frame, with most of its CPU or 30 MiB.
		cpu, bytes map[string]string
	}{
		{tool: "node", command: "node --cpu-prof --cpu-prof-name=a --heap-prof --heap-prof-name=b -e '" + script + "'",
			cpu: map[string]string{"a": ";spin ("}, bytes: map[string]string{"b": ";hold ("}},
		{tool: "java", command: "java -XX:TieredStopAtLevel=1 -XX:StartFlightRecording=filename=a,settings=profile Spin.java",
			cpu: map[string]string{"a": "Spin.spin"}},
		{tool: "python3", command: "python3 work.py a >b", bytes: map[string]string{"a": ";work.py:9 (", "b": ";work.py:9 ("}},
		// py-spy's status is a matter of chance when its program ends.
		{tool: "py-spy", command: "py-spy record -s -f raw -o a -- python3 work.py; py-spy record -f speedscope -o b -- python3 work.py; gzip -k b",
			cpu: map[string]string{"a": ";spin (", "b.gz": ";spin ("}},
		{tool: "memray", command: "memray run -o raw work.py && memray transform -o a csv raw && memray transform -o b gprof2dot raw && memray stats --json -o c raw",
			bytes: map[string]string{"a": ";hold (", "b": ";hold (", "c": ";hold ("}},
	} {
		t.Run(c.tool, func(t *testing.T) {
			rig.Need(t, c.tool)
			s := rig.New(t, rig.Native)
			must(t, os.CopyFS(s.Dir, os.DirFS("testdata/runtimes/foreign")))
			succeed(t, s, "sh", "-c", c.command)
			for file, frame := range c.cpu {
				all := stacksOf(t, s, file)
				// These tools sample by the wall clock, so a loaded machine stretches any part.
				wantBetween(t, file+": seconds in "+frame, all.through(frame), 0.05, sum(all))
				wantNear(t, file+": the report's CPU", reportOf(t, s, file).CPU.TotalSeconds, sum(all), 1e-4)
			}
			for file, frame := range c.bytes {
				wantNear(t, file+": MiB in "+frame, 1e9*stacksOf(t, s, "--type", "alloc", file).through(frame)/mebibyte, 30, 0.05)
			}
			if c.tool == "java" {
				wantJFRUploaded(t, s, "a")
			}
			if _, err := trySandprof(s, "", "report", "raw"); c.tool == "memray" && (err == nil || !strings.Contains(err.Error(), "memray transform csv")) {
				t.Errorf("a raw capture gives %v", err)
			}
		})
	}
}

func wantJFRUploaded(t *testing.T, s *rig.Sandbox, name string) {
	file, err := os.Open(filepath.Join(s.Dir, name))
	must(t, err)
	defer file.Close()
	c := startCollector(t)
	response, err := http.Post(c.url+"/ingest?format=jfr&name=java%7Bsandbox_id=box%7D", "", file)
	must(t, err)
	must(t, response.Body.Close())
	wantNear(t, "CPU of the upload", reportOf(t, s, c.url).CPU.TotalSeconds, reportOf(t, s, name).CPU.TotalSeconds, 1e-4)
}

//go:noinline
func heldByTheTest() []byte { return make([]byte, 30*mebibyte) }

func TestGoProfilesAreImportedOnce(t *testing.T) {
	var cpu, heap bytes.Buffer
	if pprof.StartCPUProfile(&cpu) != nil {
		t.Skip("the tests are being profiled")
	}
	held := heldByTheTest()
	for start := processCPU(t); processCPU(t)-start < 200*time.Millisecond; {
		runtime.GC()
	}
	runtime.GC()
	pprof.StopCPUProfile()
	must(t, pprof.WriteHeapProfile(&heap))
	runtime.KeepAlive(held)

	c := startCollector(t)
	for name, data := range map[string][]byte{"cpu": cpu.Bytes(), "copy": cpu.Bytes(), "heap": heap.Bytes()} {
		must(t, os.WriteFile(filepath.Join(c.s.Dir, name), data, 0o600))
		sandprof(t, c.s, "import", "--to", c.url, "--as-sandbox", "box", name)
	}
	wantNear(t, "CPU in the collector", reportOf(t, c.s, c.url).CPU.TotalSeconds, reportOf(t, c.s, "cpu").CPU.TotalSeconds, 1e-6)
	for _, source := range []string{"heap", c.url} {
		all := stacksOf(t, c.s, "--type", "alloc", source)
		// It is there as held, and as allocated.
		wantNear(t, "MiB in "+source, 1e9*all.through("heldByTheTest")/mebibyte, 2*30, 0.05)
	}
}

func processCPU(t *testing.T) time.Duration {
	used, err := rawsys.ProcessCPU(0)
	must(t, err)
	return used
}
