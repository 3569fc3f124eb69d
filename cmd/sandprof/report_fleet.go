package main

import (
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"slices"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/job"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
	"github.com/sandprof/sandprof/window"
)

// fleetFlags ask about many sandboxes as one job.
type fleetFlags struct {
	only bool
	// texts are the question's settings, by name.
	texts    map[string]*string
	question job.Question
}

func (f *fleetFlags) define(flags *flag.FlagSet) {
	flags.BoolVar(&f.only, "fleet", false, "print only the percentiles, outliers and density of the sandboxes as one job")
	f.texts = map[string]*string{
		job.MemoryName: flags.String(job.MemoryName, job.DefaultMemory, "for density, a node has this `SIZE` of memory for sandboxes"),
		job.CoresName:  flags.String(job.CoresName, "", "for density, a node has `N` cores (default: CPU is no bound)"),
		job.RiskName:   flags.String(job.RiskName, job.DefaultRisk, "for density, a node may be short of memory for this `SHARE` of the time"),
		job.BasisName:  new(job.DefaultBasis),
		job.TaskName:   flags.String(job.TaskName, job.DefaultTask, "sandboxes with the same value of the label `KEY` are rollouts of one task"),
	}
	settings.ChoiceVar(flags, f.texts[job.BasisName], job.BasisName, []string{job.DefaultBasis, job.RSSBasis}, "count this `FIGURE` of memory for density: sandbox or rss")
}

func (f *fleetFlags) check(chosen *selection, output *reportOutput, page string) (err error) {
	switch f.question, err = job.ParseQuestion(func(name string) string { return *f.texts[name] }); {
	case err != nil:
		return settings.Errorf("--%v", err)
	case f.only && chosen.sandbox != "":
		return settings.Errorf("--fleet is about many sandboxes; choose them with --label, not --sandbox")
	case f.only && (output.csv || output.bill || output.whatIf || page != "" || output.budget != report.Budget{}):
		return settings.Errorf("--fleet goes with --json, but not with --csv, --bill, --what-if, --html or a budget")
	}
	return nil
}

func (f *fleetFlags) print(paths []string, chosen *selection, reader *source.Reader, asJSON bool, stdout io.Writer) error {
	answer, asked, err := f.ask(paths, chosen, reader)
	if !asked {
		// A life that reaches beyond the range counts whole.
		var contents *source.Contents
		if contents, err = (&selection{labels: chosen.labels}).read(reader, paths); err == nil {
			answer, err = f.of(contents.Windows, chosen)
		}
	}
	switch {
	case err != nil:
		return err
	case answer.Sandboxes == 0 && answer.Pending > 0:
		return errors.New("the collector has yet to sum these sandboxes' windows; try again in a moment")
	case answer.Sandboxes == 0:
		return errors.New("no sandbox has windows that fit this label and time")
	case asJSON:
		return (&report.Report{Fleet: answer}).WriteJSON(stdout)
	}
	return (&report.Report{Fleet: answer}).WriteFleet(stdout)
}

// ask has a collector answer from its digests, if it is the only source.
func (f *fleetFlags) ask(paths []string, chosen *selection, reader *source.Reader) (answer *job.Answer, asked bool, err error) {
	query := chosen.query()
	for name, text := range f.texts {
		query.Set(name, *text)
	}
	asked, err = askCollector(reader, paths, routes.JobPath, query, func(_ http.Header, in io.Reader) error {
		answer = &job.Answer{}
		return json.NewDecoder(in).Decode(answer)
	})
	return answer, asked, err
}

// beside answers for a report that has read windows. It is nil where a collector has cut the lives in them to the range.
func (f *fleetFlags) beside(paths []string, chosen *selection, reader *source.Reader, windows []*window.Window) (*job.Answer, error) {
	if chosen.sandbox != "" || !slices.ContainsFunc(windows, func(w *window.Window) bool { return w.Sandbox.ID != windows[0].Sandbox.ID }) {
		return nil, nil
	} else if answer, asked, err := f.ask(paths, chosen, reader); asked {
		return answer, err
	} else if (chosen.from.Fixed() != 0 || chosen.to.Fixed() != 0) && slices.ContainsFunc(paths, source.IsURL) {
		return nil, nil
	}
	return f.of(windows, chosen)
}

func (f *fleetFlags) of(windows []*window.Window, chosen *selection) (*job.Answer, error) {
	streams, err := chosen.of(window.Resolve(windows))
	if err != nil {
		return nil, err
	}
	start, end, q := streams[0].Windows[0].Start, window.Instant(0), f.question
	for _, stream := range streams {
		for _, w := range stream.Windows {
			start, end = min(start, w.Start), max(end, w.End())
		}
	}
	_, q.From = chosen.from.Within(start, end)
	if _, q.To = chosen.to.Within(start, end); q.To != 0 && q.From >= q.To {
		return nil, errors.New("the time range ends before it starts")
	}
	return job.OfStreams(streams, q), nil
}
