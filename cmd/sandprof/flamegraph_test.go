package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/window"
)

// writeStackLog writes a captured log of 10 s windows in which work uses these
// seconds of CPU. A negative number is a window that was lost.
func writeStackLog(t *testing.T, path, sandbox string, seconds ...int) {
	t.Helper()
	var log bytes.Buffer
	exporter := stdout.New(&log)
	link := window.Link{Stream: sandbox}
	for _, used := range seconds {
		cpu := (time.Duration(used) * time.Second).Abs()
		stacks := window.NewStackBuilder()
		stacks.Add([]window.Frame{{Function: "python3"}, {Function: "work", File: "/app/a.py", Line: 7}}, 1, int64(cpu))
		w := &window.Window{
			Sandbox: window.Sandbox{ID: sandbox}, Start: window.Instant(1e18).Add(link.Totals.Wall), Wall: 10 * time.Second,
			Programs: map[string]window.Program{"python3": {CPU: cpu}}, Stacks: stacks.Profile(),
		}
		link.Totals.Wall += w.Wall
		link.Totals.CPU += cpu
		w.Link = link
		record, err := window.Encode(w)
		if err == nil && used >= 0 {
			err = exporter.Export(w, record)
		}
		if err != nil {
			t.Fatal(err)
		}
		link.Seq, link.Parent = link.Seq+1, w.ID
	}
	if err := os.WriteFile(path, log.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
}

// enterStackLogs changes to a new folder that holds new.log and old.log.
func enterStackLogs(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	writeStackLog(t, "new.log", "new", 1, -2, 5)
	writeStackLog(t, "old.log", "old", 4)
}

// drawFlamegraph runs a command line, with old.log as its standard input.
func drawFlamegraph(t *testing.T, line string) (status int, out, complaint string) {
	t.Helper()
	var output, errors strings.Builder
	status = run(strings.Fields("flamegraph "+line), strings.NewReader(textOfFile(t, "old.log")), &output, &errors)
	return status, output.String(), errors.String()
}

func textOfFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFlamegraphFlags(t *testing.T) {
	enterStackLogs(t)
	const work, lost = "python3;work (/app/a.py) ", "[lost windows] "
	for line, want := range map[string]string{
		"--type cpu new.log":                          work + "6000000000\n" + lost + "2000000000\n",
		"--lines -o - -":                              "python3;work (/app/a.py:7) 4000000000\n",
		"new.log old.log --sandbox ol":                work + "4000000000\n",
		"--from -10s --to 26s new.log":                work + "3000000000\n",
		"--diff old.log new.log":                      work + "4000000000 6000000000\n" + lost + "0 2000000000\n",
		"--diff - --normalize new.log":                work + "8000000000 6000000000\n" + lost + "0 2000000000\n",
		"--diff old.log --to 5s new.log":              work + "2000000000 500000000\n",
		"--diff old.log --base-to 1s --to 5s new.log": work + "400000000 500000000\n",
	} {
		if status, out, complaint := drawFlamegraph(t, "--format folded "+line); status != 0 || out != want || complaint != "" {
			t.Errorf("%s: status %d, output %q and %q; want %q", line, status, out, complaint, want)
		}
	}
}

func TestFlamegraphSumsToTheReportsTotal(t *testing.T) {
	enterStackLogs(t)
	var printed bytes.Buffer
	var report struct {
		Sandboxes []struct {
			CPU struct {
				Total float64 `json:"total_seconds"`
			}
		}
	}
	run([]string{"report", "--json", "new.log"}, nil, &printed, io.Discard)
	if err := json.Unmarshal(printed.Bytes(), &report); err != nil {
		t.Fatal(err)
	}
	_, out, _ := drawFlamegraph(t, "--format folded new.log")
	var total int
	for line := range strings.Lines(out) {
		value, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]))
		total += value
	}
	if want := int(math.Round(report.Sandboxes[0].CPU.Total * 1e9)); total != want || total != 8e9 {
		t.Errorf("folded sums to %d and the report to %d, want 8 s", total, want)
	}
}

func TestFlamegraphFailsInOneLineAndChangesNoFile(t *testing.T) {
	enterStackLogs(t)
	if err := os.WriteFile("kept.html", []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	source := textOfFile(t, "new.log")
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"-o kept.html", 2, "needs a SOURCE"},
		{"-o kept.html --type cost new.log", 2, "give --price CARD --vcpus N --memory SIZE"},
		{"-o kept.html --format png new.log", 2, "png"},
		{"-o kept.html --from noon new.log", 2, "not an offset"},
		{"-o kept.html --diff old.log --base-to noon new.log", 2, "not an offset"},
		{"-o kept.html --normalize new.log", 2, "need --diff"},
		{"-o kept.html --diff - -", 2, "standard input cannot be both"},
		{"-o flame.png new.log", 2, `extension ".png"`},
		{"-o ./new.log --format svg new.log", 2, "would overwrite a source"},
		{"-o kept.html absent", 1, "absent"},
		{"-o kept.html --diff absent new.log", 1, "--diff: "},
		{"-o kept.html --sandbox other new.log", 1, `"other"`},
		{"-o kept.html --from 1h new.log", 1, "outside the recording"},
		{"-o absent/flame.svg new.log", 1, `cannot write "absent/flame.svg": no such file`},
		{"--format svg -o . new.log", 1, "is a directory"},
	} {
		status, out, complaint := drawFlamegraph(t, c.line)
		if status != c.status || out != "" || strings.Count(complaint, "\n") != 1 || !strings.Contains(complaint, c.want) {
			t.Errorf("%s: status %d, output %q and %q; want %d and %q", c.line, status, out, complaint, c.status, c.want)
		}
	}
	if files, _ := os.ReadDir("."); len(files) != 3 || textOfFile(t, "kept.html") != "kept" || textOfFile(t, "new.log") != source {
		t.Errorf("the folder changed: %v", files)
	}
}

func TestFlamegraphFormatFollowsTheExtension(t *testing.T) {
	enterStackLogs(t)
	for line, start := range map[string]string{
		"a.html": "<!doctype", "a": "<!doctype", "a.svg": "<?xml", "a.folded": "python3;", "a.pb.gz": "\x1f\x8b",
		"a.json": `{"$schema"`, "b.svg --format folded": "python3;",
	} {
		status, out, complaint := drawFlamegraph(t, "new.log -o "+line)
		if status != 0 || out+complaint != "" || !strings.HasPrefix(textOfFile(t, strings.Fields(line)[0]), start) {
			t.Errorf("-o %s: status %d, output %q and %q; want a file that starts with %q", line, status, out, complaint, start)
		}
	}
	if _, out, _ := drawFlamegraph(t, "new.log"); !strings.HasPrefix(out, "<!doctype") {
		t.Errorf("a pipe got %.40q", out)
	}
}

func TestFlamegraphKeepsLinksModesAndPipes(t *testing.T) {
	enterStackLogs(t)
	for _, err := range []error{os.WriteFile("private", nil, 0o600), os.Symlink("private", "link"), syscall.Mkfifo("pipe", 0o600)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	pipe, err := os.OpenFile("pipe", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	_, want, _ := drawFlamegraph(t, "--format folded new.log")
	drawFlamegraph(t, "--format folded -o link new.log")
	drawFlamegraph(t, "--format folded -o pipe new.log")
	if info, err := os.Stat("private"); err != nil || info.Mode() != 0o600 || textOfFile(t, "private") != want {
		t.Errorf("the link's target is %v (%v)", info, err)
	}
	if got, err := io.ReadAll(pipe); string(got) != want {
		t.Errorf("the pipe got %q (%v)", got, err)
	}
}

func TestFlamegraphAtATerminalWritesANewFile(t *testing.T) {
	enterStackLogs(t)
	controller, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer controller.Close()
	defer terminal.Close()
	var said strings.Builder
	for _, format := range []string{"html", "html", "folded", "pprof"} {
		run([]string{"flamegraph", "--format", format, "new.log"}, nil, terminal, &said)
	}
	files, _ := filepath.Glob("flamegraph*")
	if want := "Wrote flamegraph.html\nWrote flamegraph-2.html\nWrote flamegraph.pb.gz\n"; said.String() != want || len(files) != 3 {
		t.Fatalf("said %q and wrote %v, want %q", &said, files, want)
	}
	start := make([]byte, len("python3;"))
	if _, err := io.ReadFull(controller, start); string(start) != "python3;" {
		t.Errorf("the terminal got %q (%v)", start, err)
	}
}

func TestFlamegraphFlagsAreConfigKeys(t *testing.T) {
	new(flamegraphFlags).define().VisitAll(func(f *flag.Flag) {
		if !settings.IsKey(f.Name) {
			t.Errorf("a config file cannot hold %s", f.Name)
		}
	})
}
