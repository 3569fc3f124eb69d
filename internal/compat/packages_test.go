package compat

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/sandprof/sandprof/"
	root   = "../.."
)

// packages gives the types of the module's packages from what the compiler has left in Go's cache.
type packages struct {
	types.Importer
	files *token.FileSet
	// public are the paths of those that another module can import.
	public []string
	// compiled and sources are by path.
	compiled map[string]string
	sources  map[string][]string
}

func goList(t *testing.T, args ...string) (rows [][]string) {
	t.Helper()
	// With the settings of make build, nothing is compiled again.
	cmd := exec.Command("go", append([]string{"list", "-trimpath", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := cmd.Output()
	must(t, err)
	for line := range strings.Lines(string(output)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func loadPackages(t *testing.T) *packages {
	t.Helper()
	p := &packages{files: token.NewFileSet(), compiled: map[string]string{}, sources: map[string][]string{}}
	for _, row := range goList(t, "-find", "-f", "{{.ImportPath}}\t{{.Name}}", "./...") {
		if !isInternal(row[0]) && row[1] != "main" {
			p.public = append(p.public, row[0])
		}
	}
	const format = "{{.ImportPath}}\t{{.Export}}{{range .GoFiles}}\t{{.}}{{end}}"
	for _, row := range goList(t, append([]string{"-export", "-deps", "-f", format, "./cmd/..."}, p.public...)...) {
		p.compiled[row[0]], p.sources[row[0]] = row[1], row[2:]
	}
	p.Importer = importer.ForCompiler(p.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(p.compiled[path]) })
	return p
}

// lookUp finds FOLDER.NAME in the source, since it need not be exported.
func (p *packages) lookUp(t *testing.T, qualified string) types.Type {
	t.Helper()
	folder, name, _ := strings.Cut(qualified, ".")
	var parsed []*ast.File
	for _, source := range p.sources[module+folder] {
		file, err := parser.ParseFile(p.files, filepath.Join(root, folder, source), nil, parser.SkipObjectResolution)
		must(t, err)
		parsed = append(parsed, file)
	}
	checked, err := (&types.Config{Importer: p, IgnoreFuncBodies: true}).Check(module+folder, p.files, parsed, nil)
	if must(t, err); checked.Scope().Lookup(name) == nil {
		t.Fatalf("there is no %s", qualified)
	}
	return checked.Scope().Lookup(name).Type()
}
