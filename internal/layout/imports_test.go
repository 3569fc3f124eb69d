package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/sandprof/sandprof/"

var tree = os.DirFS("../..")

// ranks is the table of docs/architecture.md. A package may import only its own folder and higher numbers.
var ranks = map[string]int{
	"cmd": 1, "agent": 2, "collector": 2, "report": 3, "exporters": 4, "platforms": 5, "flamegraph": 6, "adaptive": 7, "window": 8,
}

// forTests must stay out of both programs and of the public packages.
var forTests = []string{"internal/rig", "internal/windowtest", "internal/jfr/jfrtest", "internal/bench", "internal/soak", "examples"}

// filesEndingIn leaves out what is built, fetched or hidden.
func filesEndingIn(t *testing.T, ending string) (names []string) {
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base[0] == '.' || base == "testdata" || base == "node_modules" || slices.Contains([]string{"bin", "dist", "out"}, name)):
			return fs.SkipDir
		case strings.HasSuffix(name, ending):
			names = append(names, name)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d %s files: %v", len(names), ending, err)
	}
	return names
}

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// importGraph has the files of every system and build tag, but no tests.
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	for _, name := range filesEndingIn(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		imports := graph[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if own, ok := strings.CutPrefix(imported, module); ok {
				imports = append(imports, own)
			}
		}
		graph[path.Dir(name)] = imports
	}
	return graph
}

func topOf(pkg string) string {
	top, _, _ := strings.Cut(pkg, "/")
	return top
}

func mayReach(from, to string) bool {
	if slices.ContainsFunc(forTests, func(folder string) bool { return strings.HasPrefix(to+"/", folder+"/") }) {
		return false
	}
	return topOf(to) == "internal" || topOf(to) == topOf(from) || ranks[topOf(to)] > ranks[topOf(from)]
}

// wrongWays returns each chain of imports that breaks the order. One may lead through internal, which has no rank.
func wrongWays(graph map[string][]string) (chains []string) {
	for _, start := range slices.Sorted(maps.Keys(graph)) {
		if top := topOf(start); top == "internal" || top == "examples" {
			continue
		} else if ranks[top] == 0 {
			chains = append(chains, start+" is in no folder of the layout")
			continue
		}
		seen := map[string]bool{}
		var follow func(chain, pkg string)
		follow = func(chain, pkg string) {
			for _, next := range graph[pkg] {
				if seen[next] {
					continue
				}
				if seen[next] = true; !mayReach(start, next) {
					chains = append(chains, chain+" > "+next)
				} else if topOf(next) == "internal" {
					follow(chain+" > "+next, next)
				}
			}
		}
		follow(start, start)
	}
	return chains
}

func TestImportsRunOneWay(t *testing.T) {
	graph := importGraph(t)
	if !slices.Contains(graph["cmd/sandprof-agent"], "agent") {
		t.Fatalf("the imports of cmd/sandprof-agent were read as %v", graph["cmd/sandprof-agent"])
	}
	for _, chain := range wrongWays(graph) {
		t.Errorf("against the order of docs/architecture.md: %s", chain)
	}
}

func TestWrongWaysAreFound(t *testing.T) {
	got := wrongWays(map[string][]string{
		"agent":           {"agent/mark", "collector", "window"},
		"cmd/sandprof":    {"internal/helper", "internal/rig/browser"},
		"internal/helper": {"report"},
		"stray":           nil,
		"window":          {"internal/helper"},
	})
	want := []string{"agent > collector", "cmd/sandprof > internal/rig/browser", "stray is in no folder of the layout", "window > internal/helper > report"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
