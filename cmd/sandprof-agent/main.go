// Command sandprof-agent profiles a workload from inside its sandbox.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/sandprof/sandprof/agent"
	"github.com/sandprof/sandprof/internal/settings"
)

// version is set by the linker.
var version string

type command struct {
	settings.Command
	run func(args []string) error
}

func commands() []command {
	named := func(name, purpose string, run func([]string) error) command {
		return command{settings.Command{Name: name, Purpose: purpose}, run}
	}
	return []command{
		named("run", "run a command and profile it; also fit to be PID 1", runCommand),
		named("watch", "profile a process that is already running, or all that are visible", watchCommand),
		named("mark", "tell the agent that a tool call, a phase or a wait begins or ends", markCommand),
		named("flush", "make the running agent export all that it has", flushCommand),
		named("trace", "trace the allocations of this run's Python processes for a while", traceCommand),
		named("doctor", "say what works here, and whether each export arrives", doctorCommand),
		named("archive", "write the output folder as a tar file", archiveCommand),
	}
}

const usage = `Usage: sandprof-agent COMMAND [flags]
       sandprof-agent --version

Profiles CPU and memory from inside a sandbox, with no privileges and no change to the workload.

Commands:
%s
sandprof-agent COMMAND --help lists a command's flags.

Examples:
  sandprof-agent run --out profile -- pytest
  sandprof report profile
`

// The supervisor that run becomes has to be the main thread.
func init() { runtime.LockOSThread() }

func main() {
	agent.RunSampler()
	// Copies, since secrets are overwritten where the kernel put them.
	var args []string
	for _, arg := range os.Args[1:] {
		args = append(args, strings.Clone(arg))
	}
	err := dispatch(args)
	if errors.Is(err, settings.ErrVersion) {
		err = dispatch([]string{"--version"})
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "sandprof-agent:", err)
	}
	os.Exit(settings.Status(err))
}

func dispatch(args []string) error {
	if len(args) == 0 {
		return settings.Errorf("no command given; sandprof-agent --help lists the commands")
	}
	var listed []settings.Command
	var names []string
	for _, c := range commands() {
		if c.Name == args[0] {
			return c.run(args[1:])
		}
		listed, names = append(listed, c.Command), append(names, c.Name)
	}
	switch args[0] {
	case "--version", "-version", "-v", "version":
		_, err := fmt.Println("sandprof-agent", settings.Version(version))
		return err
	case settings.CompleteFlag:
		args, err := settings.CompleteProgram(os.Stdout, listed, args[1:])
		if args == nil {
			return err
		}
		return dispatch(args)
	case "--help", "-help", "-h", "help":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"})
		}
		var list strings.Builder
		for _, c := range listed {
			fmt.Fprintf(&list, "  %-12s%s\n", c.Name, c.Purpose)
		}
		_, err := fmt.Printf(usage, list.String())
		return err
	case "report", "flamegraph":
		return settings.Errorf("%s is a command of sandprof, which reads what the agent recorded", args[0])
	case "completion":
		return settings.Errorf("sandprof completion prints one script for both programs")
	default:
		return settings.Errorf("unknown command %q; the commands are %s", args[0], strings.Join(names, ", "))
	}
}
