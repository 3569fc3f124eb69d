package main

import (
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
)

const reportUsage = `Usage: sandprof report [flags] SOURCE...

Prints where a sandbox's time, CPU and memory went, and what could not be seen.
A SOURCE is the agent's --out directory, a file or captured log, or - for standard input.`

func reportCommand(args []string, stdin io.Reader, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print every figure as JSON")
	sandbox := flags.String("sandbox", "", "show only the sandbox with this `ID`, or whose id starts with it")
	paths, err := settings.Parse(flags, args, settings.Options{
		Usage: reportUsage,
		Examples: []string{
			"sandprof report profile",
			"docker logs job | sandprof report -",
			"sandprof report --json profile | jq '.sandboxes[0].cpu.by_program'",
		},
		Help:         stdout,
		Interspersed: true,
	})
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return settings.Errorf("report needs a SOURCE: the agent's --out directory, a file, or - for standard input")
	}

	contents, err := source.Read(paths, stdin)
	if err != nil {
		return err
	}
	r := report.Build(contents.Windows, contents.Corrupt)
	if *sandbox != "" {
		if r.Sandboxes, err = chooseSandbox(r.Sandboxes, *sandbox); err != nil {
			return err
		}
	}
	if *asJSON {
		return r.WriteJSON(stdout)
	}
	return r.WriteText(stdout)
}

// chooseSandbox returns the one sandbox that has this id, or else starts with it.
func chooseSandbox(all []report.Sandbox, id string) ([]report.Sandbox, error) {
	var matches []report.Sandbox
	for _, s := range all {
		if s.ID == id {
			return []report.Sandbox{s}, nil
		}
		if strings.HasPrefix(s.ID, id) {
			matches = append(matches, s)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("no sandbox's id starts with %q; the source has %s", id, someIDs(all))
	case 1:
		return matches, nil
	default:
		return nil, fmt.Errorf("--sandbox %q is ambiguous: it fits %s", id, someIDs(matches))
	}
}

func someIDs(sandboxes []report.Sandbox) string {
	const most = 4
	var ids []string
	for i, s := range sandboxes {
		if i == most {
			return fmt.Sprintf("%s and %d more", strings.Join(ids, ", "), len(sandboxes)-most)
		}
		ids = append(ids, fmt.Sprintf("%q", s.ID))
	}
	return strings.Join(ids, ", ")
}
