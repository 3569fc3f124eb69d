package main

import (
	"bytes"
	"io"
	"slices"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/flamegraph"
	"github.com/sandprof/sandprof/internal/settings"
)

// reportWithPage writes the page first, so that a job that is over its budget still has it.
func reportWithPage(path string, paths []string, chosen *selection, output *reportOutput, reader *source.Reader, stdout, stderr io.Writer) error {
	if slices.ContainsFunc(paths, func(from string) bool { return isSameFile(from, path) }) {
		return settings.Errorf("--html %q would overwrite a source", path)
	} else if path == "-" && (output.json || output.csv || output.bill || output.whatIf) {
		return settings.Errorf("--html - prints only the page; give it a file's name to print more")
	}
	r, streams, err := buildReport(paths, chosen, output, reader)
	if err == nil {
		err = output.checkCosts(r, io.Discard) // output.write gives the warnings
	}
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := collector.WriteHTML(&page, r, streams, output.terms); err != nil {
		return err
	}
	if err := deliverGraph(page.Bytes(), flamegraph.HTML, path, stdout, stderr); err != nil {
		return err
	}
	if path == "-" {
		stdout = io.Discard
	}
	return output.write(r, stdout, stderr)
}
