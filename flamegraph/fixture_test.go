package flamegraph_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/window"
)

const windowWall = 10 * time.Second

var (
	recordingStart = time.Date(2026, 3, 4, 9, 30, 0, 0, time.UTC)
	allFormats     = []flamegraph.Format{flamegraph.HTML, flamegraph.SVG, flamegraph.Folded, flamegraph.Pprof, flamegraph.Speedscope}
)

type stack struct {
	frames []window.Frame
	cpu    time.Duration
}

// call reads frames written as "function" or "function file line".
func call(cpu time.Duration, frames ...string) stack {
	s := stack{cpu: cpu}
	for _, text := range frames {
		frame := window.Frame{Function: text}
		if parts := strings.Fields(text); len(parts) == 3 {
			line, _ := strconv.Atoi(parts[2])
			frame = window.Frame{Function: parts[0], File: parts[1], Line: line}
		}
		s.frames = append(s.frames, frame)
	}
	return s
}

// record returns one stream with a window for each list of stacks, sampled every 10 ms.
func record(t testing.TB, sandbox string, contents ...[]stack) []*window.Window {
	t.Helper()
	var windows []*window.Window
	link := window.Link{Stream: "stream-" + sandbox}
	for _, stacks := range contents {
		w := &window.Window{
			Sandbox:  window.Sandbox{ID: sandbox},
			Start:    window.InstantOf(recordingStart.Add(link.Totals.Wall)),
			Wall:     windowWall,
			Programs: map[string]window.Program{},
		}
		builder := window.NewStackBuilder()
		for _, s := range stacks {
			builder.Add(s.frames, int64(s.cpu/(10*time.Millisecond)), int64(s.cpu))
			program := s.frames[0].Function
			w.Programs[program] = window.Program{CPU: w.Programs[program].CPU + s.cpu}
		}
		w.Stacks = builder.Profile()
		link.Totals.Wall += w.Wall
		link.Totals.CPU += w.CPU()
		w.Link = link
		if _, err := window.Encode(w); err != nil {
			t.Fatal(err)
		}
		link.Seq, link.Parent = link.Seq+1, w.ID
		windows = append(windows, w)
	}
	return windows
}

// session is 10 s of CPU: 8 in Python, of which 4 under parse, and 2 in a compiler.
func session() []stack {
	return []stack{
		call(2500*time.Millisecond, "python3", "main /app/cli.py 10", "parse /app/parser.py 21"),
		call(500*time.Millisecond, "python3", "main /app/cli.py 10", "parse /app/parser.py 30"),
		call(time.Second, "python3", "main /app/cli.py 10", "parse /app/parser.py 30", "parse /app/parser.py 21"),
		call(3*time.Second, "python3", "main /app/cli.py 12", "dumps /usr/lib/python3.12/json/__init__.py 231"),
		call(time.Second, "python3", window.FrameNotSampled),
		call(2*time.Second, "cc1", window.FrameNoStacks),
	}
}

// laterSession is session with parse faster, the compiler gone and a linker new.
func laterSession() []stack {
	return []stack{
		call(time.Second, "python3", "main /app/cli.py 10", "parse /app/parser.py 21"),
		call(3*time.Second, "python3", "main /app/cli.py 12", "dumps /usr/lib/python3.12/json/__init__.py 231"),
		call(time.Second, "ld", window.FrameNoStacks),
	}
}

// awkwardNames have each broken some profiler's output.
var awkwardNames = []string{
	"café", "функция", "计算", "𠮷", `<img src=x onerror="alert(1)">`, "</script><!--", "a&amp;b]]>", `it's "quoted"`,
	"{{script}}", "semi;colon", "new\nline", "\x1b[31mred\x00", "\u202eturned", `back\slash`,
}

// spelledOut is how those that cannot be shown as they are appear to a reader.
var spelledOut = map[string]string{"new\nline": `new\x0aline`, "\x1b[31mred\x00": `\x1b[31mred\x00`, "\u202eturned": `\u202eturned`}

const awkwardFile = "/app/ż💡.py"

func awkwardSession() []stack {
	var stacks []stack
	for _, name := range awkwardNames {
		stacks = append(stacks, stack{[]window.Frame{{Function: "python3"}, {Function: name, File: awkwardFile, Line: 1}}, time.Second})
	}
	return stacks
}

func randomSession(random *rand.Rand) []stack {
	stacks := make([]stack, 1+random.IntN(20))
	for i := range stacks {
		frames := []string{fmt.Sprint("program", random.IntN(3))}
		for range 1 + random.IntN(5) {
			frames = append(frames, fmt.Sprintf("f%d /app/a.py %d", random.IntN(3), 1+random.IntN(2)))
		}
		stacks[i] = call(time.Duration(1+random.Int64N(1e9)), frames...)
	}
	return stacks
}

func build(t testing.TB, windows []*window.Window, selection flamegraph.Selection) *flamegraph.Graph {
	t.Helper()
	graph, err := flamegraph.Build(window.Resolve(windows), selection)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func graphOf(t testing.TB, sandbox string, stacks []stack) *flamegraph.Graph {
	t.Helper()
	return build(t, record(t, sandbox, stacks), flamegraph.Selection{})
}

func diff(t testing.TB, base, current []stack, normalize bool) *flamegraph.Graph {
	t.Helper()
	graph, err := flamegraph.Diff(graphOf(t, "before", base), graphOf(t, "after", current), normalize)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func render(t testing.TB, graph *flamegraph.Graph, options flamegraph.Options) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := graph.Write(&out, options); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func between(t testing.TB, from, to string) flamegraph.Selection {
	t.Helper()
	start, errFrom := flamegraph.ParseBound(from)
	end, errTo := flamegraph.ParseBound(to)
	if errFrom != nil || errTo != nil {
		t.Fatal(errFrom, errTo)
	}
	return flamegraph.Selection{From: start, To: end}
}

// folded returns the last value on each line of a graph's folded form, by the text before it.
func folded(t testing.TB, graph *flamegraph.Graph) map[string]time.Duration {
	t.Helper()
	values := map[string]time.Duration{}
	for line := range strings.Lines(string(render(t, graph, flamegraph.Options{Format: flamegraph.Folded}))) {
		text, value := cutValue(t, strings.TrimSuffix(line, "\n"))
		values[text] += value
	}
	return values
}

func cutValue(t testing.TB, line string) (string, time.Duration) {
	t.Helper()
	at := strings.LastIndexByte(line, ' ')
	value, err := strconv.ParseInt(line[at+1:], 10, 64)
	if err != nil || at < 0 {
		t.Fatalf("folded line %q has no value", line)
	}
	return line[:at], time.Duration(value)
}

func sum(values map[string]time.Duration) (total time.Duration) {
	for _, value := range values {
		total += value
	}
	return total
}
