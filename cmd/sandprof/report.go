package main

import (
	"flag"
	"io"

	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/report"
)

const reportUsage = `Usage: sandprof report [flags] SOURCE...

Prints where a sandbox's time, CPU and memory went, and what could not be seen.
A SOURCE is the agent's --out directory, a file, archive or captured log, the URL of an
agent that runs with --serve, or - for standard input.`

func reportCommand(args []string, stdin io.Reader, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "print every figure as JSON")
	sandbox := flags.String("sandbox", "", "show only the sandbox with this `ID`, or whose id starts with it")
	reader := sourceFlags(flags, stdin)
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

	contents, err := reader.Read(paths)
	if err != nil {
		return err
	}
	r := report.Build(contents.Windows, contents.Corrupt, contents.Backlogs...)
	r.Sandboxes, err = ofSandbox(*sandbox, r.Sandboxes, func(s report.Sandbox) string { return s.ID })
	if err != nil {
		return err
	}
	if *asJSON {
		return r.WriteJSON(stdout)
	}
	return r.WriteText(stdout)
}
