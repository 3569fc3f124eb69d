package flamegraph

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/flamegraph/internal/render"
	"github.com/sandprof/sandprof/internal/web"
)

// Format names a way to write a graph.
type Format string

// The formats.
const (
	HTML       Format = "html"
	SVG        Format = "svg"
	Folded     Format = "folded"
	Pprof      Format = "pprof"
	Speedscope Format = "speedscope"
)

// formats lists each format's renderer and its file extensions, the usual one first.
var formats = map[Format]struct {
	write      func(io.Writer, *render.Profile) error
	extensions []string
}{
	HTML:       {render.HTML, []string{".html", ".htm"}},
	SVG:        {render.SVG, []string{".svg"}},
	Folded:     {render.Folded, []string{".folded", ".collapsed", ".txt"}},
	Pprof:      {render.Pprof, []string{".pb.gz", ".pprof", ".prof", ".pprof.gz"}},
	Speedscope: {render.Speedscope, []string{".speedscope.json", ".json"}},

	web.DataFormat: {render.PageData, []string{"." + web.DataFormat}},
}

// FormatOf returns the format that a file's extension stands for.
func FormatOf(path string) (Format, bool) {
	path = strings.ToLower(path)
	for format, entry := range formats {
		if slices.ContainsFunc(entry.extensions, func(extension string) bool { return strings.HasSuffix(path, extension) }) {
			return format, true
		}
	}
	return "", false
}

// Extension returns the usual end of a file name, with its dot, or "" for an unknown format.
func (f Format) Extension() string {
	if entry, ok := formats[f]; ok {
		return entry.extensions[0]
	}
	return ""
}

// Options say how to write a graph.
type Options struct {
	Format Format
	// Lines gives each line of a function its own frame. Pprof always has lines.
	Lines bool
}

// Write renders the graph. The same graph and options always give the same bytes.
func (g *Graph) Write(w io.Writer, options Options) error {
	entry, ok := formats[options.Format]
	if !ok {
		return fmt.Errorf("unknown flame graph format %q", options.Format)
	}
	profile := g.profile
	profile.Lines = options.Lines
	return entry.write(w, &profile)
}
