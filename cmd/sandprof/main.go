// Command sandprof reads what sandprof-agent recorded.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/sandprof/sandprof/internal/settings"
)

// version is set by the linker.
var version string

type command struct {
	name, purpose string
	run           func(args []string, stdin io.Reader, stdout, stderr io.Writer) error
}

func commands() []command {
	return []command{
		{"report", "print where the time and memory went, as one screen or as JSON", reportCommand},
		{"flamegraph", "draw or export the stacks as a flame graph", flamegraphCommand},
		{"compare", "run a command under each isolation tier, and show what each costs", compareCommand},
		{"cards", "list the price cards, or print one to edit", cardsCommand},
		{"collect", "take in many sandboxes' windows, and join them with their host's figures", collectCommand},
		{"import", "send a folder or a log to a collector", importCommand},
		{"move", "copy a collector's embedded store into ClickHouse", moveCommand},
		{"load", "replay recorded windows to a collector, as many made-up sandboxes", loadCommand},
		{"token", "make a token with which one sandbox writes to a collector", tokenCommand},
		{"completion", "print the script with which bash, zsh or fish completes both programs", completionCommand},
	}
}

func main() {
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit status: 2 for a mistake in the call, 3 for a budget, and 1 for any other failure.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var err error
	if len(args) > 0 && args[0] == settings.CompleteFlag {
		err = complete(args, stdout, stderr)
	} else {
		err = program(stdin, stdout, stderr).Run(args)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(stderr, "sandprof:", err)
	}
	if _, over := errors.AsType[overBudgetError](err); over {
		return statusOverBudget
	}
	return settings.Status(err)
}

func program(stdin io.Reader, stdout, stderr io.Writer) *settings.Program {
	p := &settings.Program{Name: "sandprof", Version: version, Usage: usage, Out: stdout, Misplaced: map[string]string{}}
	for _, c := range commands() {
		run := func(args []string) error { return c.run(args, stdin, stdout, stderr) }
		p.Commands = append(p.Commands, settings.Command{Name: c.name, Purpose: c.purpose, Run: run})
	}
	for _, name := range []string{"run", "watch", "mark", "flush", "trace", "doctor", "archive"} {
		p.Misplaced[name] = "is a command of sandprof-agent, which runs inside the sandbox"
	}
	return p
}

const usage = `Usage: sandprof COMMAND [flags] [SOURCE...]
       sandprof --version

Shows where a sandbox's CPU and memory went, from what sandprof-agent recorded.
` + sourceUsage + `

Commands:
%s
sandprof COMMAND --help lists a command's flags.

Examples:
  sandprof-agent run --out profile -- pytest
  sandprof report profile
  sandprof flamegraph -o flame.html profile
`
