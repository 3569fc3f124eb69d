package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

var flamegraphHelp = settings.Options{
	Usage: `Usage: sandprof flamegraph [flags] SOURCE...

Draws where the CPU, the wall-clock time or the allocations went, or exports the stacks for other tools.
` + sourceUsage + "\n" + timeUsage,
	Examples: []string{
		"sandprof flamegraph -o flame.html profile",
		"sandprof flamegraph --from -5m --lines -o last.svg profile",
		"sandprof flamegraph --tool search -o search.html profile",
		"sandprof flamegraph --type wall -o wall.html profile",
		"sandprof flamegraph --type alloc -o alloc.html profile",
		"sandprof flamegraph --type cost --price e2b --vcpus 2 --memory 4GiB -o cost.html profile",
		"sandprof flamegraph --diff before -o diff.html after",
		"sandprof flamegraph -o cpu.pb.gz profile && go tool pprof -top cpu.pb.gz",
	},
	Interspersed: true,
	FlagsOnly:    []string{"label"},
	Short:        map[string]string{"o": "output"},
}

// graphSelection is the part of a source that is drawn.
type graphSelection struct {
	flamegraph.Selection
	selection
}

type flamegraphFlags struct {
	kind, format, output, diff string
	lines, normalize           bool
	selection                  graphSelection
	prices                     priceFlags
	// baseOverrides turn selection into the base's.
	baseOverrides []func(*graphSelection) error
	baseLabels    map[string]string
}

func (f *flamegraphFlags) define() *flag.FlagSet {
	flags := flag.NewFlagSet("flamegraph", flag.ContinueOnError)
	f.kind = "cpu"
	settings.ChoiceVar(flags, &f.kind, "type", []string{"cpu", "wall", "alloc", "cost"}, "the `TYPE` of profile: cpu, wall, alloc or cost")
	f.prices.define(flags)
	settings.ChoiceVar(flags, &f.format, "format", []string{"html", "svg", "folded", "pprof", "speedscope"},
		"write this `FORMAT`: html, svg, folded, pprof or speedscope (default: by -o's extension, else html)")
	flags.StringVar(&f.output, "output", "", "write to `FILE`, or - for standard output")
	flags.BoolVar(&f.lines, "lines", false, "give each line of a function its own frame")
	flags.StringVar(&f.diff, "diff", "", "show the change from the source `BASE`")
	flags.BoolVar(&f.normalize, "normalize", false, "with --diff, scale BASE to the same total, to compare shares")

	selector := func(name, usage string, set func(s *graphSelection, text string) error) {
		flags.Func(name, usage, func(text string) error { return set(&f.selection, text) })
		value, _ := flag.UnquoteUsage(flags.Lookup(name))
		flags.Func("base-"+name, "use this `"+value+"` for BASE in place of --"+name+"'s", func(text string) error {
			f.baseOverrides = append(f.baseOverrides, func(s *graphSelection) error { return set(s, text) })
			return set(&graphSelection{}, text)
		})
	}
	named := func(name, usage string, field func(*graphSelection) *string) {
		selector(name, usage, func(s *graphSelection, text string) error {
			*field(s) = text
			return nil
		})
	}
	named("sandbox", "show only the sandbox whose id is or starts with `ID`", func(s *graphSelection) *string { return &s.sandbox })
	named("tool", "show only the time of the tool, step or install `NAME`", func(s *graphSelection) *string { return &s.Tool })
	named("phase", "show only the time of the phase or wait `NAME`", func(s *graphSelection) *string { return &s.Phase })
	named("branch", "show only the branch `NAME`, with its past", func(s *graphSelection) *string { return &s.Branch })
	selector("from", "start at `TIME`", func(s *graphSelection, text string) error { return s.from.set(text) })
	selector("to", "end at `TIME`", func(s *graphSelection, text string) error { return s.to.set(text) })
	settings.LabelsVar(flags, &f.selection.labels, "label", labelUsage)
	settings.LabelsVar(flags, &f.baseLabels, "base-label", "use this `KEY=VALUE` for BASE in place of --label's")
	return flags
}

func (f *flamegraphFlags) check(sources []string) error {
	switch {
	case len(sources) == 0:
		return settings.Errorf("flamegraph needs a SOURCE: the agent's --out directory, a file, or - for standard input")
	case f.diff == "" && (f.normalize || len(f.baseOverrides)+len(f.baseLabels) > 0):
		return settings.Errorf("--normalize and the --base-* flags need --diff BASE")
	case f.diff == "-" && slices.Contains(sources, "-"):
		return settings.Errorf("standard input cannot be both BASE and a SOURCE")
	case slices.ContainsFunc(append([]string{f.diff}, sources...), func(path string) bool { return isSameFile(path, f.output) }):
		return settings.Errorf("-o %q would overwrite a source", f.output)
	}
	return nil
}

func (f *flamegraphFlags) chooseFormat() (flamegraph.Format, error) {
	if f.format != "" {
		return flamegraph.Format(f.format), nil
	}
	if format, ok := flamegraph.FormatOf(f.output); ok {
		return format, nil
	}
	if extension := filepath.Ext(f.output); extension != "" {
		return "", settings.Errorf("no format has the extension %q; use .html, .svg, .folded, .pb.gz or .json, or give --format", extension)
	}
	return flamegraph.HTML, nil
}

func flamegraphCommand(args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	var f flamegraphFlags
	help := flamegraphHelp
	help.Help = stdout
	flags := f.define()
	reader := sourceFlags(flags, stdin, "read-token")
	reader.Partial = warnPartial(stderr)
	sources, err := settings.Parse(flags, args, help)
	if err != nil {
		return err
	}
	if err := f.check(sources); err != nil {
		return err
	}
	format, err := f.chooseFormat()
	if err != nil {
		return err
	}
	if f.kind == string(flamegraph.Cost) {
		// Both sides of a diff have the same prices, so that it shows only what they did.
		if err := f.prices.load(reader, sources, []string{f.diff}); err != nil {
			return err
		}
	}
	var rendered bytes.Buffer
	if err := f.render(&rendered, format, sources, reader, stderr); err != nil {
		return err
	}
	return deliverGraph(rendered.Bytes(), format, f.output, stdout, stderr)
}

func (f *flamegraphFlags) render(out io.Writer, format flamegraph.Format, sources []string, reader *source.Reader, stderr io.Writer) error {
	s := &f.selection
	s.Type, s.Pricer = flamegraph.Type(f.kind), asking(report.Pricer(f.prices.terms))
	if f.diff == "" && (s.Type != flamegraph.Cost || !f.prices.local()) {
		query := queryOf(nil, "format", string(format), "type", f.kind, "tool", s.Tool, "phase", s.Phase, "branch", s.Branch, "lines", strconv.FormatBool(f.lines))
		if maps.Copy(query, s.query()); s.Type == flamegraph.Cost {
			maps.Copy(query, f.prices.query())
		}
		asked, err := askCollector(reader, sources, routes.FlamegraphPath, query, func(header http.Header, in io.Reader) error {
			leftOut, _ := strconv.Atoi(header.Get(routes.LeftOutHeader))
			warnLeftOut(stderr, leftOut)
			if unpriced, _ := strconv.Atoi(header.Get(routes.UnpricedHeader)); unpriced > 0 {
				fmt.Fprintf(stderr, "sandprof: warning: sandboxes without a cost are left out: %d; sandprof report says which flags they need\n", unpriced)
			}
			if header.Get(routes.TotalHeader) == "0" {
				warnEmpty(stderr, s.Type, "the collector's windows")
			}
			_, err := io.Copy(out, in)
			return err
		})
		if asked {
			return err
		}
	}
	graph, err := f.graph(sources, reader, stderr)
	if err != nil {
		return err
	}
	return graph.Write(out, flamegraph.Options{Format: format, Lines: f.lines})
}

func (f *flamegraphFlags) graph(sources []string, reader *source.Reader, stderr io.Writer) (*flamegraph.Graph, error) {
	current, err := loadGraph(sources, f.selection, reader, stderr)
	if err != nil || f.diff == "" {
		return current, err
	}
	selection := f.selection
	if len(f.baseLabels) > 0 {
		selection.labels = f.baseLabels
	}
	for _, override := range f.baseOverrides {
		if err := override(&selection); err != nil {
			return nil, err
		}
	}
	base, err := loadGraph([]string{f.diff}, selection, reader, stderr)
	if err != nil {
		return nil, fmt.Errorf("--diff: %w", err)
	}
	return flamegraph.Diff(base, current, f.normalize)
}

func loadGraph(paths []string, selection graphSelection, reader *source.Reader, stderr io.Writer) (*flamegraph.Graph, error) {
	contents, err := selection.read(reader, paths)
	if err != nil {
		return nil, err
	}
	streams, err := selection.of(window.Resolve(contents.Windows))
	if err != nil {
		return nil, err
	}
	selection.From, selection.To = selection.from.Bound, selection.to.Bound
	graph, err := flamegraph.Build(streams, selection.Selection)
	if err != nil {
		return nil, err
	}
	if noteAssumptions(stderr, contents.Windows); contents.Corrupt > 0 {
		fmt.Fprintf(stderr, "sandprof: warning: damaged records left out of %s: %d\n", strings.Join(paths, ", "), contents.Corrupt)
	}
	if graph.Total() == 0 {
		warnEmpty(stderr, selection.Type, strings.Join(paths, ", "))
	}
	return graph, nil
}

func warnEmpty(stderr io.Writer, kind flamegraph.Type, sources string) {
	switch kind {
	case flamegraph.Cost:
		fmt.Fprintf(stderr, "sandprof: warning: nothing was billed in the chosen part of %s\n", sources)
	case flamegraph.Wall:
		fmt.Fprintf(stderr, "sandprof: warning: no thread ran or waited in the chosen part of %s\n", sources)
	case flamegraph.Alloc:
		fmt.Fprintf(stderr, "sandprof: warning: no allocations were traced or sampled in the chosen part of %s; see sandprof-agent trace --help\n", sources)
	default:
		fmt.Fprintf(stderr, "sandprof: warning: no CPU was used in the chosen part of %s\n", sources)
	}
}
