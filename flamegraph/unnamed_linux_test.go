package flamegraph_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

// placeOf returns where a function lies in a file, as the agent would find it from a mapping.
func placeOf(t *testing.T, path, function string) (segment, offset uint64) {
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, _ := file.Symbols()
	address := symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == function })].Value
	code := file.Progs[slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 })]
	return code.Off &^ 0xfff, address - code.Vaddr + code.Off
}

func TestPprofNamesStrippedCodeFromACopyWithSymbols(t *testing.T) {
	const buildID = "00112233445566778899aabbccddeeff00112233"
	dir := t.TempDir()
	run := func(program string, args ...string) string {
		command := exec.Command(rig.Need(t, program), args...)
		command.Dir, command.Stdin = dir, strings.NewReader("int crunch(int n) { return n * n; }\nint main(int n, char **_) { return crunch(n); }\n")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", program, err, output)
		}
		return string(output)
	}
	for _, linking := range []string{"-pie", "-no-pie"} {
		run("gcc", "-g", "-fPIE", linking, "-Wl,--build-id=0x"+buildID, "-o", "full", "-x", "c", "-")
		run("strip", "-o", "job", "full")
		frames := []window.Frame{{Function: "job"}}
		for _, function := range []string{"main", "crunch"} {
			code := window.Unnamed{File: filepath.Join(dir, "job"), BuildID: buildID}
			code.Segment, code.Offset = placeOf(t, filepath.Join(dir, "full"), function)
			frames = append(frames, code.Frame())
		}
		library := window.Unnamed{File: "/nowhere/libz.so.1", BuildID: "0a1b", Offset: 0x3a40}
		graph := graphOf(t, "box", []stack{{frames, time.Second}, {[]window.Frame{frames[0], library.Frame()}, 3 * time.Second}})
		if err := os.WriteFile(filepath.Join(dir, "cpu.pb.gz"), render(t, graph, flamegraph.Options{Format: flamegraph.Pprof}), 0o600); err != nil {
			t.Fatal(err)
		}
		wantWords(t, graph, flamegraph.Pprof, "/job "+buildID)
		if traces := strings.Join(strings.Fields(run("go", "tool", "pprof", "-traces", "full", "cpu.pb.gz")), " "); !strings.Contains(traces, "1s crunch main job") {
			t.Errorf("with %s, pprof shows %s", linking, traces)
		}
		for _, format := range []flamegraph.Format{flamegraph.HTML, flamegraph.SVG, flamegraph.Folded, flamegraph.Speedscope} {
			for _, lines := range []bool{false, true} {
				if text := string(render(t, graph, flamegraph.Options{Format: format, Lines: lines})); strings.Contains(text, buildID) || !strings.Contains(text, "libz.so.1+0x3a40") {
					t.Errorf("%s shows the build id, or lacks the offset", format)
				}
			}
		}
	}
}
