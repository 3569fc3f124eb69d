package main

import (
	"encoding/json"
	"flag"
	"io"
	"maps"
	"net/http"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

const reportUsage = `Usage: sandprof report [flags] SOURCE...

Prints where a sandbox's time, CPU, memory and money went, and what could not be seen.
` + sourceUsage + "\n" + timeUsage

func reportCommand(args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	var output reportOutput
	output.define(flags)
	page := flags.String("html", "", "also write the dashboard's view as one page to `FILE`; - prints only the page")
	var chosen selection
	flags.StringVar(&chosen.sandbox, "sandbox", "", "show only the sandbox with this `ID`, or whose id starts with it")
	settings.LabelsVar(flags, &chosen.labels, "label", labelUsage)
	flags.Func("from", "leave out the windows that end before `TIME`", chosen.from.set)
	flags.Func("to", "leave out the windows that start after `TIME`", chosen.to.set)
	reader := sourceFlags(flags, stdin, "read-token")
	reader.Partial = warnPartial(stderr)
	paths, err := settings.Parse(flags, args, settings.Options{
		Usage: reportUsage,
		Examples: []string{
			"sandprof report profile",
			"docker logs job | sandprof report -",
			"sandprof report --label team=ml --from -1h http://localhost:4318",
			"sandprof report --price e2b --vcpus 2 --memory 4GiB --max-cost 0.05 profile",
			"sandprof report --fleet --label job=rl-7 --node-memory 1.5TiB --node-cores 192 http://localhost:4318",
			"sandprof report --html report.html profile",
			"sandprof report --json profile | jq '.sandboxes[0].cpu.by_program'",
		},
		Help:         stdout,
		Interspersed: true,
		FlagsOnly:    []string{"label", "from", "to"},
	})
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return settings.Errorf("report needs a SOURCE: the agent's --out directory, a file, or - for standard input")
	}
	if err := output.check(); err != nil {
		return err
	}
	if err := output.fleet.check(&chosen, &output, *page); err != nil {
		return err
	} else if output.fleet.only {
		return output.fleet.print(paths, &chosen, reader, output.json, stdout)
	}
	if err := output.load(reader, paths); err != nil {
		return err
	}
	if *page != "" {
		return reportWithPage(*page, paths, &chosen, &output, reader, stdout, stderr)
	}
	r, err := loadReport(paths, &chosen, &output, reader)
	if err != nil {
		return err
	}
	warnLeftOut(stderr, len(r.LeftOut))
	return output.write(r, stdout, stderr)
}

func loadReport(paths []string, chosen *selection, output *reportOutput, reader *source.Reader) (*report.Report, error) {
	r := &report.Report{}
	if query := chosen.query(); !output.local() {
		maps.Copy(query, output.query())
		asked, err := askCollector(reader, paths, routes.ReportPath, query, func(_ http.Header, in io.Reader) error { return json.NewDecoder(in).Decode(r) })
		if asked && err == nil && len(r.Sandboxes) > 1 && output.showsFleet() {
			r.Fleet, _, err = output.fleet.ask(paths, chosen, reader)
		}
		if asked {
			return r, err
		}
	}
	r, _, err := buildReport(paths, chosen, output, reader)
	return r, err
}

// buildReport reads the windows themselves, even a collector's.
func buildReport(paths []string, chosen *selection, output *reportOutput, reader *source.Reader) (*report.Report, []*window.Stream, error) {
	var fleet *job.Answer
	contents, err := chosen.read(reader, paths)
	if err == nil && output.showsFleet() {
		fleet, err = output.fleet.beside(paths, chosen, reader, contents.Windows)
	}
	if err == nil {
		contents.Windows, err = chosen.inRange(contents.Windows)
	}
	if err != nil {
		return nil, nil, err
	}
	streams, err := chosen.of(window.Resolve(contents.Windows))
	if err != nil {
		return nil, nil, err
	}
	r := report.Metered(streams, contents.Corrupt, ofStreams(contents.Backlogs, streams, chosen)...)
	if r.Price(output.terms); len(r.Sandboxes) > 1 {
		r.Fleet = fleet
	}
	return r, streams, nil
}

// ofStreams keeps the backlogs of the chosen streams. That of a stream whose windows are all gone has no sandbox to be chosen by.
func ofStreams(backlogs []window.Backlog, streams []*window.Stream, chosen *selection) (kept []window.Backlog) {
	if len(chosen.query()) == 0 {
		return backlogs
	} else if chosen.from.text+chosen.to.text != "" {
		return nil // they speak of the end of the whole recording
	}
	known := map[string]bool{}
	for _, stream := range streams {
		known[stream.ID] = true
	}
	for _, backlog := range backlogs {
		if known[backlog.Stream] {
			kept = append(kept, backlog)
		}
	}
	return kept
}
