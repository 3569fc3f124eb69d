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

const usage = `Usage: sandprof-agent COMMAND [flags]
       sandprof-agent --version

Profiles CPU and memory from inside a sandbox, with no privileges and no change to the workload.

Commands:
  run         run a command and profile it; also fit to be PID 1
  watch       profile a process that is already running, or all that are visible
  mark        tell the agent that a tool call, a phase or a wait begins or ends
  flush       make the running agent export all that it has
  trace       trace the allocations of this run's Python processes for a while
  doctor      say what works here, and whether each export arrives
  archive     write the output folder as a tar file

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
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "sandprof-agent:", err)
	}
	os.Exit(settings.Status(err))
}

func dispatch(args []string) error {
	if len(args) == 0 {
		return settings.Errorf("no command given; sandprof-agent --help lists the commands")
	}
	switch args[0] {
	case "run":
		return runCommand(args[1:])
	case "watch":
		return watchCommand(args[1:])
	case "mark":
		return markCommand(args[1:])
	case "flush":
		return flushCommand(args[1:])
	case "trace":
		return traceCommand(args[1:])
	case "doctor":
		return doctorCommand(args[1:])
	case "archive":
		return archiveCommand(args[1:])
	case "--version", "-version", "-v", "version":
		_, err := fmt.Println("sandprof-agent", settings.Version(version))
		return err
	case "--help", "-help", "-h", "help":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"})
		}
		_, err := fmt.Print(usage)
		return err
	case "report", "flamegraph":
		return settings.Errorf("%s is a command of sandprof, which reads what the agent recorded", args[0])
	default:
		return settings.Errorf("unknown command %q; the commands are run, watch, mark, flush, trace, doctor and archive", args[0])
	}
}
