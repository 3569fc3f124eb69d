package flamegraph_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/rig"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var pageData = regexp.MustCompile(`(?s)<script id="data" type="application/json">(.*?)</script>`)

// reviewable returns a rendering as text: for a page its data, and for pprof its dump.
func reviewable(t *testing.T, graph *flamegraph.Graph, options flamegraph.Options) []byte {
	t.Helper()
	out := render(t, graph, options)
	switch options.Format {
	case flamegraph.HTML:
		return append(pageData.FindSubmatch(out)[1], '\n')
	case flamegraph.Pprof:
		parsed, err := profile.ParseData(out)
		if err != nil {
			t.Fatal(err)
		}
		if graph.Total() > 0 && parsed.TimeNanos != recordingStart.UnixNano() {
			t.Errorf("the profile starts at %d", parsed.TimeNanos)
		}
		parsed.TimeNanos = 0 // the dump gives it in the local zone
		return []byte(parsed.String())
	default:
		return out
	}
}

func TestGolden(t *testing.T) {
	for _, c := range []struct {
		name    string
		graph   *flamegraph.Graph
		lines   bool
		formats []flamegraph.Format
	}{
		{"session", graphOf(t, "box", session()), false, allFormats},
		{"diff", diff(t, session(), laterSession(), false), false, allFormats},
		{"idle", graphOf(t, "box", nil), false, allFormats},
		{"lines", graphOf(t, "box", session()), true, []flamegraph.Format{flamegraph.Folded, flamegraph.Speedscope}},
	} {
		for _, format := range c.formats {
			path := filepath.Join("testdata", c.name+"."+string(format)+".golden")
			got := reviewable(t, c.graph, flamegraph.Options{Format: format, Lines: c.lines})
			if *update {
				if err := os.WriteFile(path, got, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s differs (%v); run with -update to accept:\n%s", path, err, got)
			}
		}
	}
}

func TestAwkwardNamesStayText(t *testing.T) {
	graph := graphOf(t, "<b>box</b>", awkwardSession())
	output := func(format flamegraph.Format) []byte { return render(t, graph, flamegraph.Options{Format: format}) }
	exact := func(name string) string { return name }
	shown := func(name string) string { return cmp.Or(spelledOut[name], name) }

	type jsonFrames struct{ Frames []struct{ Name, File string } }
	labels := func(from jsonFrames) (found []string) {
		for _, frame := range from.Frames {
			found = append(found, frame.Name+" ("+frame.File+")")
		}
		return found
	}
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check := func(format string, found []string, spelling func(string) string) {
		for _, name := range awkwardNames {
			if want := spelling(name) + " (" + awkwardFile + ")"; !slices.Contains(found, want) {
				t.Errorf("%s lacks %q among %q", format, want, found)
			}
		}
	}

	var page jsonFrames
	must(json.Unmarshal(pageData.FindSubmatch(output(flamegraph.HTML))[1], &page))
	check("html", labels(page), exact)

	var speedscope struct{ Shared jsonFrames }
	must(json.Unmarshal(output(flamegraph.Speedscope), &speedscope))
	check("speedscope", labels(speedscope.Shared), exact)

	parsed, err := profile.ParseData(output(flamegraph.Pprof))
	must(err)
	var found []string
	for _, function := range parsed.Function {
		found = append(found, function.Name+" ("+function.Filename+")")
	}
	check("pprof", found, exact)

	var svg struct {
		Title  string   `xml:"title"`
		Frames []string `xml:"g>title"`
	}
	must(xml.Unmarshal(output(flamegraph.SVG), &svg))
	for i, title := range svg.Frames {
		svg.Frames[i], _, _ = strings.Cut(title, "\n")
	}
	check("svg", svg.Frames, shown)
	if !strings.HasPrefix(svg.Title, "<b>box</b>") {
		t.Errorf("the SVG's title is %q", svg.Title)
	}

	found = nil
	for text := range folded(t, graph) {
		found = append(found, strings.Split(text, ";")[1])
	}
	check("folded", found, func(name string) string { return strings.ReplaceAll(shown(name), ";", `\x3b`) })
}

// FuzzNames checks that no name can break the structure of a text format.
func FuzzNames(f *testing.F) {
	for _, name := range append(awkwardNames, "bad\xffbyte", "\ufffe", "") {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		windows := record(t, "box", []stack{call(time.Second, "python3", "f a.py 1")})
		function := windows[0].Stacks.Function[1]
		function.Name, function.Filename, windows[0].Sandbox.ID = name, name, name
		graph := build(t, windows, flamegraph.Selection{})

		text := render(t, graph, flamegraph.Options{Format: flamegraph.Folded})
		if !utf8.Valid(text) || bytes.Count(text, []byte("\n")) != 1 || bytes.Count(text, []byte(";")) != 1 {
			t.Errorf("folded is not one line of two frames: %q", text)
		}
		var svg struct {
			Frames []string `xml:"g>title"`
		}
		if err := xml.Unmarshal(render(t, graph, flamegraph.Options{Format: flamegraph.SVG}), &svg); err != nil || len(svg.Frames) != 2 {
			t.Errorf("the SVG has frames %q: %v", svg.Frames, err)
		}
		page := render(t, graph, flamegraph.Options{Format: flamegraph.HTML})
		if !utf8.Valid(page) || bytes.Count(page, []byte("</script>")) != 2 || !json.Valid(pageData.FindSubmatch(page)[1]) {
			t.Error("the page's data is not whole")
		}
	})
}

func TestGoToolPprofOpensIt(t *testing.T) {
	goTool := rig.Need(t, "go")
	for _, c := range []struct {
		graph *flamegraph.Graph
		flags string
		want  []string
	}{
		{graphOf(t, "box", session()), "-lines", []string{`Type: cpu`, `Duration: 10s, Total samples = 10s`, `3.50s 35.00% .* parse /app/parser.py:21\n`}},
		{graphOf(t, "box", session()), "-sample_index=samples", []string{`of 1000 total`, ` 400 40.00% .* parse\n`}},
		{graphOf(t, "box", awkwardSession()), "-filefunctions", []string{`𠮷 /app/ż💡.py`}},
		{graphOf(t, "box", []stack{call(time.Second, "python3", "<module> /app/a.py 1", "C.f.<locals>.<lambda> /app/a.py 2")}), "-functions",
			[]string{` <module>\n`, ` C.f.<locals>.<lambda>\n`}},
		{diff(t, session(), laterSession(), false), "-functions", []string{`of 10s total`, ` -3s 30.00% .* parse\n`}},
	} {
		path := filepath.Join(t.TempDir(), "cpu.pb.gz")
		if err := os.WriteFile(path, render(t, c.graph, flamegraph.Options{Format: flamegraph.Pprof}), 0o600); err != nil {
			t.Fatal(err)
		}
		var complaints bytes.Buffer
		command := exec.Command(goTool, "tool", "pprof", "-top", "-unit=auto", c.flags, path)
		command.Stderr = &complaints
		top, err := command.Output()
		if err != nil || complaints.Len() > 0 {
			t.Fatalf("pprof: %v: %s", err, &complaints)
		}
		for _, want := range c.want {
			if !regexp.MustCompile(want).Match(top) {
				t.Errorf("no %q in:\n%s", want, top)
			}
		}
	}
}

func TestFormatsAndExtensions(t *testing.T) {
	for _, format := range allFormats {
		if got, ok := flamegraph.FormatOf("dir.svg/Flame" + strings.ToUpper(format.Extension())); got != format || !ok {
			t.Errorf("%s's extension stands for %q", format, got)
		}
	}
	if got, ok := flamegraph.FormatOf("flame.png"); ok {
		t.Errorf(".png stands for %q", got)
	}
	if err := graphOf(t, "box", nil).Write(&bytes.Buffer{}, flamegraph.Options{Format: "png"}); err == nil {
		t.Error("an unknown format was written")
	}
}
