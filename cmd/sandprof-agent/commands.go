package main

import (
	"errors"
	"flag"
	"os"
	"strconv"
	"time"

	"golang.org/x/term"

	"github.com/sandprof/sandprof/agent"
	"github.com/sandprof/sandprof/exporters/file"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/window"
)

const defaultFolder = "(default: sandprof-UID in the temporary folder)"

// profilingFlags defines the flags that run, watch and doctor share.
func profilingFlags(name string, config *agent.Config) *flag.FlagSet {
	const leastRate, mostRate, leastBudget = 0.1, 1000, 0.001
	*config = agent.Config{MaxDisk: file.DefaultMaxBytes, CPUBudget: agent.DefaultCPUBudget, Exports: []string{agent.ExportFile}}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.StringVar(&config.Out, "out", "", "keep the profile in `DIR` "+defaultFolder)
	settings.ListVar(flags, &config.Exports, "export",
		[]string{agent.ExportFile, agent.ExportStdout, agent.ExportStderr, agent.ExportOTLP, agent.ExportPyroscope},
		"send windows to `NAME`: file, stdout, stderr, otlp or pyroscope; repeatable")
	networkFlags(flags, config)
	platformFlags(flags, config)
	stackFlags(flags, config)
	settings.SizeVar(flags, &config.MaxDisk, "max-disk", file.MinBytes, "keep --out within `SIZE`, by merging old windows")
	settings.LabelsVar(flags, &config.Labels, "label", "add the label `KEY=VALUE`; repeatable")
	settings.RateVar(flags, &config.Rate, "rate", leastRate, mostRate, "read stacks `HZ` times a second (default: the rate adapts)")
	settings.ShareVar(flags, &config.CPUBudget, "cpu-budget", leastBudget, "use at most `SHARE` of one core")
	flags.BoolVar(&config.NoCPUTimers, "no-cpu-timers", false,
		"set no timers on an idle workload's CPU clocks; work may then go unsampled for a second")
	settings.ChoiceVar(flags, &config.Checkpoints, "checkpoints", []string{window.CheckpointsFull, window.CheckpointsIncremental},
		"the `KIND` of checkpoints: full moves their CPU out of the flame graph, incremental leaves it")
	flags.BoolVar(&config.Quiet, "quiet", false, "print no summary to the terminal")
	return flags
}

func stackFlags(flags *flag.FlagSet, config *agent.Config) {
	flags.BoolVar(&config.NoPerf, "no-perf", false, "use neither perf events nor eBPF; native code then has no stacks")
	flags.BoolVar(&config.NoEBPF, "no-ebpf", false, "load no eBPF program")
	flags.BoolVar(&config.Ptrace, "ptrace", false, "where perf events are missing, stop native code for a moment to read its stack")
	flags.BoolVar(&config.NoJVM, "no-jvm", false, "start no recording in Java processes; they then have no Java stacks")
	settings.TextsVar(flags, &config.GoPprof, "go-pprof", "take a Go program's profiles from net/http/pprof at `ADDRESS`; repeatable")
	flags.StringVar(&config.Uploads, "uploads", "", "take Pyroscope SDKs' uploads at `ADDRESS`, such as 127.0.0.1:4040")
}

func hookFlags(flags *flag.FlagSet, config *agent.Config) {
	flags.BoolVar(&config.NoNodeHook, "no-node-hook", false, "load nothing into Node processes; they then have no JavaScript stacks")
	flags.BoolVar(&config.NoPythonHook, "no-python-hook", false, "load nothing into Python processes; there are then no allocation stacks")
	config.Trace = agent.TraceOnGrowth
	settings.ChoiceVar(flags, &config.Trace, "trace", []string{agent.TraceOnGrowth, agent.TraceOnRequest, agent.TraceAlways},
		"`WHEN` to trace Python's allocations: growth (in short bursts), request or always")
}

func runCommand(args []string) error {
	var config agent.Config
	flags := profilingFlags("sandprof-agent run", &config)
	hookFlags(flags, &config)
	command, err := settings.Parse(flags, args, settings.Options{
		Usage: "Usage: sandprof-agent run [flags] -- COMMAND...\n\n" +
			"Runs a command and profiles it and all that it starts. Its streams, signals and\n" +
			"exit status are as they would be without the agent.",
		Examples: []string{
			"sandprof-agent run --out profile -- pytest -x",
			"sandprof-agent run --endpoint https://otel.example.com:4318 -- make test",
			"sandprof-agent run --export stdout --idle-window 30s -- python3 agent.py",
		},
	})
	if err != nil {
		return err
	}
	if len(command) == 0 {
		return settings.Errorf("run needs a command, as in: sandprof-agent run -- python3 job.py")
	}
	return settings.Errorf("%v", agent.Run(config, command))
}

func watchCommand(args []string) error {
	var config agent.Config
	var pid int
	flags := profilingFlags("sandprof-agent watch", &config)
	flags.Func("pid", "profile process `PID` and its descendants (default: every visible process)", func(text string) (err error) {
		if pid, err = strconv.Atoi(text); err != nil || pid < 1 {
			return errors.New("want a process id")
		}
		return nil
	})
	err := parseAlone(flags, args, settings.Options{
		Usage: "Usage: sandprof-agent watch [flags] [--pid PID]\n\n" +
			"Profiles processes that are already running, until they end or it is interrupted.",
		Examples: []string{"sandprof-agent watch --pid 4021 --out profile", "sandprof-agent watch --export stdout"},
	})
	if err != nil {
		return err
	}
	if err := config.Check(); err != nil {
		return settings.Errorf("%v", err)
	}
	return agent.Watch(config, pid)
}

func doctorCommand(args []string) error {
	var config agent.Config
	flags := profilingFlags("sandprof-agent doctor", &config)
	hookFlags(flags, &config)
	asJSON := flags.Bool("json", false, "print the findings as JSON")
	err := parseAlone(flags, args, settings.Options{
		Usage: "Usage: sandprof-agent doctor [flags]\n\n" +
			"Profiles a short test program with the settings of run, says what works here, and\n" +
			"delivers the result on each export. Its status is 1 if data would not arrive.",
		Examples: []string{"sandprof-agent doctor", "sandprof-agent doctor --json --endpoint https://otel.example.com:4318"},
	})
	if err != nil {
		return err
	}
	if err := config.Check(); err != nil {
		return settings.Errorf("%v", err)
	}
	return agent.Doctor(config, os.Stdout, *asJSON)
}

func archiveCommand(args []string) error {
	flags := flag.NewFlagSet("sandprof-agent archive", flag.ContinueOnError)
	folder := flags.String("out", "", "the output folder `DIR` "+defaultFolder)
	err := parseAlone(flags, args, settings.Options{
		Usage: "Usage: sandprof-agent archive [--out DIR] > FILE\n\n" +
			"Writes the output folder as a tar file that lacks no window, even while agents write to it.",
		Examples: []string{"kubectl exec sandbox -- sandprof-agent archive | sandprof report -"},
	})
	if err != nil {
		return err
	}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return settings.Errorf("archive does not write to a terminal; add > profile.tar")
	}
	return agent.Archive(*folder, os.Stdout)
}

func flushCommand(args []string) error {
	err := parseAlone(flag.NewFlagSet("sandprof-agent flush", flag.ContinueOnError), args, settings.Options{
		Usage: "Usage: sandprof-agent flush\n\n" +
			"Makes the agent of this run, or else the one that watches, export all that it has.\n" +
			"It returns once that is done, so call it before pausing or snapshotting a sandbox.",
		Examples: []string{"docker exec job sandprof-agent flush && docker pause job"},
	})
	if err != nil {
		return err
	}
	return agent.Flush()
}

func traceCommand(args []string) error {
	length := 10 * time.Second
	flags := flag.NewFlagSet("sandprof-agent trace", flag.ContinueOnError)
	settings.DurationVar(flags, &length, "for", 100*time.Millisecond, "trace for `DURATION`")
	err := parseAlone(flags, args, settings.Options{
		Usage: "Usage: sandprof-agent trace [--for DURATION]\n\n" +
			"Traces the allocations of this run's Python processes, which slows them meanwhile.\n" +
			"It returns once they have begun. sandprof flamegraph --type alloc shows the result.",
		Examples: []string{"sandprof-agent trace --for 30s"},
	})
	if err != nil {
		return err
	}
	return agent.Trace(length)
}

// parseAlone parses the flags of a command that takes no other arguments.
func parseAlone(flags *flag.FlagSet, args []string, options settings.Options) error {
	rest, err := settings.Parse(flags, args, options)
	if err == nil && len(rest) > 0 {
		return settings.Errorf("unexpected argument %q; see %s --help", rest[0], flags.Name())
	}
	return err
}
