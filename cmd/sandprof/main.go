// Command sandprof reads what sandprof-agent recorded.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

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
	err := dispatch(args, stdin, stdout, stderr)
	if errors.Is(err, settings.ErrVersion) {
		err = dispatch([]string{"--version"}, stdin, stdout, stderr)
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(stderr, "sandprof:", err)
	}
	if _, over := errors.AsType[overBudgetError](err); over {
		return statusOverBudget
	}
	return settings.Status(err)
}

func dispatch(args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return settings.Errorf("no command given; sandprof --help lists the commands")
	}
	switch args[0] {
	case "--version", "-version", "-v", "version":
		_, err := fmt.Fprintln(stdout, "sandprof", settings.Version(version))
		return err
	case settings.CompleteFlag:
		return complete(args[1:], stdout, stderr)
	case "--help", "-help", "-h", "help":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"}, stdin, stdout, stderr)
		}
		_, err := io.WriteString(stdout, usage())
		return err
	}
	var names []string
	for _, c := range commands() {
		if c.name == args[0] {
			return c.run(args[1:], stdin, stdout, stderr)
		}
		names = append(names, c.name)
	}
	return unknownCommand(args[0], names)
}

func unknownCommand(word string, names []string) error {
	switch near := settings.Nearest(word, names); {
	case slices.Contains([]string{"run", "watch", "mark", "flush", "trace", "doctor", "archive"}, word):
		return settings.Errorf("%s is a command of sandprof-agent, which runs inside the sandbox", word)
	case near != "":
		return settings.Errorf("unknown command %q; did you mean %q?", word, near)
	case strings.HasPrefix(word, "-"):
		return settings.Errorf("expected a command (%s) before %q", strings.Join(names, ", "), word)
	default:
		return settings.Errorf("unknown command %q; the commands are %s", word, strings.Join(names, ", "))
	}
}

func usage() string {
	var list strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&list, "  %-12s%s\n", c.name, c.purpose)
	}
	return `Usage: sandprof COMMAND [flags] [SOURCE...]
       sandprof --version

Shows where a sandbox's CPU and memory went, from what sandprof-agent recorded.
` + sourceUsage + `

Commands:
` + list.String() + `
sandprof COMMAND --help lists a command's flags.

Examples:
  sandprof-agent run --out profile -- pytest
  sandprof report profile
  sandprof flamegraph -o flame.html profile
`
}
