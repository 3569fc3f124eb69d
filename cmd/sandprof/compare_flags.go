package main

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare"
	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/tier"
	"github.com/sandprof/sandprof/internal/settings"
)

const compareUsage = `Usage: sandprof compare [flags] -- CMD...

Runs CMD under each isolation tier that is installed, and compares run time, CPU, file I/O, cold start,
memory, and checkpoint and restore. As root, each run of a built-in tier sees the host's files, and what
it writes is thrown away. The sandboxes need root, and have no network.

A TEMPLATE is a command line. In it {cmd} is CMD, {args} is CMD without its program, {id} is a fresh name,
{dir} is the working directory, and {tmp} is an empty folder.`

var builtInTiers = []string{tier.None, tier.Runc, tier.Runsc, tier.QEMU}

type compareOptions struct {
	compare.Config
	launchers, cleanups []string
	json                bool
	chart               string
}

func (o *compareOptions) parse(flags *flag.FlagSet, args []string, help io.Writer) (err error) {
	o.Tiers, o.Timeout, o.VM = slices.Clone(builtInTiers), 10*time.Minute, tier.VM{Accel: tier.Auto, Memory: 1 << 30}
	settings.ListVar(flags, &o.Tiers, "tiers", builtInTiers, "compare these built-in `TIERS`")
	settings.TextsVar(flags, &o.launchers, "launcher", "add the tier `NAME=TEMPLATE`")
	settings.TextsVar(flags, &o.cleanups, "launcher-cleanup", "run `NAME=TEMPLATE` after each instance of that launcher")
	flags.IntVar(&o.Repeats, "repeats", 5, "time the command, and a checkpoint, `N` times in each tier")
	flags.IntVar(&o.Starts, "starts", 20, "time `N` cold starts in each tier; below 100, p99 is the slowest")
	flags.IntVar(&o.Concurrency, "concurrency", 1, "start `N` instances at once")
	settings.DurationVar(flags, &o.CheckpointAt, "checkpoint-at", 0, "checkpoint this `DURATION` into the command (default: an idle instance)")
	settings.DurationVar(flags, &o.Timeout, "run-timeout", time.Millisecond, "a run fails after this `DURATION`")
	flags.IntVar(&o.ExitCode, "exit-code", 0, "a run fails unless it ends with `STATUS`")
	flags.StringVar(&o.VM.Kernel, "kernel", "", "boot the microVM from `FILE` (default: one in /boot)")
	settings.ChoiceVar(flags, &o.VM.Accel, "accel", []string{tier.Auto, tier.KVM, tier.Emulator}, "run the microVM in `MODE`; tcg emulates")
	settings.SizeVar(flags, &o.VM.Memory, "vm-memory", 128<<20, "give the microVM this `SIZE` of memory")
	flags.IntVar(&o.VM.CPUs, "vm-cpus", min(runtime.NumCPU(), 8), "give the microVM `N` vCPUs")
	flags.BoolVar(&o.json, "json", false, "print JSON, with every sample, instead of the table")
	flags.StringVar(&o.chart, "chart", "", "also draw an SVG chart in `FILE`")
	o.Command, err = settings.Parse(flags, args, settings.Options{
		Usage: compareUsage, Help: help,
		// A fleet's size for report --what-if must not start that many sandboxes.
		FlagsOnly: []string{"concurrency"},
		Examples: []string{
			"sudo sandprof compare --chart tiers.svg -- python3 -m pytest",
			"sudo sandprof compare --tiers runc,runsc --starts 200 --concurrency 8 -- true",
			"sandprof compare --tiers none --launcher 'wasm=wasmtime run app.wasm {args}' -- ./app input",
		},
	})
	if err == nil {
		err = o.check()
	}
	if err == nil {
		err = o.parseLaunchers()
	}
	return err
}

func (o *compareOptions) check() error {
	if len(o.Command) == 0 {
		return settings.Errorf("compare needs a command: sandprof compare -- CMD...")
	}
	for _, count := range []struct {
		flag               string
		value, least, most int
	}{
		{"repeats", o.Repeats, 1, 100_000}, {"starts", o.Starts, 1, 100_000}, {"concurrency", o.Concurrency, 1, 1000},
		{"vm-cpus", o.VM.CPUs, 1, 255}, {"exit-code", o.ExitCode, 0, 255},
	} {
		if count.value < count.least || count.value > count.most {
			return settings.Errorf("--%s must be between %d and %d", count.flag, count.least, count.most)
		}
	}
	if info, err := os.Stat(o.VM.Kernel); o.VM.Kernel != "" && (err != nil || !info.Mode().IsRegular()) {
		return settings.Errorf("--kernel: %q is not a file", o.VM.Kernel)
	}
	return checkChart(o.chart)
}

// checkChart refuses now what would else fail after minutes of measuring.
func checkChart(path string) error {
	if path == "" {
		return nil
	}
	folder := filepath.Dir(path)
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return settings.Errorf("--chart: there is no folder %q", folder)
	} else if !strings.EqualFold(filepath.Ext(path), ".svg") {
		return settings.Errorf("--chart: the chart is an SVG image, so %q must end in .svg", path)
	} else if err := unix.Access(folder, unix.W_OK); err != nil {
		return settings.Errorf("--chart: cannot write in %q: %v", folder, err)
	}
	return nil
}

func (o *compareOptions) parseLaunchers() error {
	named := func(name string) int {
		return slices.IndexFunc(o.Launchers, func(l tier.Launcher) bool { return l.Name == name })
	}
	for _, text := range o.launchers {
		name, template, err := cutTemplate(text)
		if err != nil {
			return settings.Errorf("--launcher %q: %v", text, err)
		} else if named(name) >= 0 || slices.Contains(builtInTiers, name) {
			return settings.Errorf("--launcher: there is a tier %q already", name)
		}
		o.Launchers = append(o.Launchers, tier.Launcher{Name: name, Start: template.WithCommand()})
	}
	for _, text := range o.cleanups {
		name, template, err := cutTemplate(text)
		if err != nil {
			return settings.Errorf("--launcher-cleanup %q: %v", text, err)
		} else if named(name) < 0 {
			return settings.Errorf("--launcher-cleanup: there is no --launcher %q", name)
		}
		o.Launchers[named(name)].Cleanup = template
	}
	return nil
}

func cutTemplate(text string) (name string, template tier.Template, err error) {
	name, text, ok := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !ok || !regexp.MustCompile(`^[\w.+-]{1,32}$`).MatchString(name) {
		return "", nil, errors.New("write NAME=TEMPLATE, with a name of up to 32 letters, digits and dashes")
	}
	template, err = tier.ParseTemplate(text)
	return name, template, err
}
