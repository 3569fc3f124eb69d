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
%s
sandprof-agent COMMAND --help lists a command's flags.

Examples:
  sandprof-agent run --out profile -- pytest
  sandprof report profile
`

func program() *settings.Program {
	const hosts = "is a command of sandprof, which reads what the agent recorded"
	return &settings.Program{
		Name: "sandprof-agent", Version: version, Usage: usage, Out: os.Stdout,
		Commands: []settings.Command{
			{Name: "run", Purpose: "run a command and profile it; also fit to be PID 1", Run: runCommand},
			{Name: "watch", Purpose: "profile a process that is already running, or all that are visible", Run: watchCommand},
			{Name: "mark", Purpose: "tell the agent that a tool call, a phase or a wait begins or ends", Run: markCommand},
			{Name: "flush", Purpose: "make the running agent export all that it has", Run: flushCommand},
			{Name: "trace", Purpose: "trace the allocations of this run's Python processes for a while", Run: traceCommand},
			{Name: "doctor", Purpose: "say what works here, and whether each export arrives", Run: doctorCommand},
			{Name: "archive", Purpose: "write the output folder as a tar file", Run: archiveCommand},
		},
		Misplaced: map[string]string{
			"report": hosts, "flamegraph": hosts, "completion": "is a command of sandprof, which prints one script for both programs",
		},
	}
}

// The supervisor that run becomes has to be the main thread.
func init() { runtime.LockOSThread() }

func main() {
	agent.RunSampler()
	// Copies, since secrets are overwritten where the kernel put them.
	var args []string
	for _, arg := range os.Args[1:] {
		args = append(args, strings.Clone(arg))
	}
	err := program().Run(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "sandprof-agent:", err)
	}
	os.Exit(settings.Status(err))
}
