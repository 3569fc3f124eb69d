// Package compare runs one workload under each isolation tier, and shows what each costs.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/meter"
	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare/tier"
)

// Config says what to compare, and how thoroughly.
type Config struct {
	Command   []string
	Tiers     []string
	Launchers []tier.Launcher
	VM        tier.VM
	// Starts is rounded up to whole waves of Concurrency.
	Repeats, Starts, Concurrency int
	// A run must end within Timeout, with ExitCode.
	Timeout  time.Duration
	ExitCode int
	// CheckpointAt is how far into the workload a checkpoint is taken. With 0 the instance is idle.
	CheckpointAt time.Duration
	// Terminal, unless nil, shows a progress bar of at most Columns.
	Terminal io.Writer
	Columns  int
}

// Run returns what was measured even if ctx ends it early, or if its error says that something could not be removed.
func Run(ctx context.Context, config Config) (*Result, error) {
	job, err := newJob(config.Command)
	if err != nil {
		return nil, err
	}
	family := meter.Adopt()
	var contenders []*contender
	enter := func(name string, open func() (*tier.Tier, error)) {
		contenders = append(contenders, newContender(name, &config, family, open))
	}
	for _, name := range config.Tiers {
		enter(name, func() (*tier.Tier, error) { return tier.Open(ctx, name, job, config.VM) })
	}
	for _, launcher := range config.Launchers {
		enter(launcher.Name, func() (*tier.Tier, error) { return tier.OpenLauncher(ctx, launcher, job) })
	}
	hold(ctx, &config, contenders)
	family.Close()

	result := &Result{
		Command: config.Command, Machine: thisMachine(), Concurrency: config.Concurrency,
		CheckpointAtSeconds: config.CheckpointAt.Seconds(), Interrupted: ctx.Err() != nil,
	}
	for _, c := range contenders {
		result.Tiers, err = append(result.Tiers, c.finish()), errors.Join(err, c.litter)
	}
	if at := slices.Index(config.Tiers, tier.None); at >= 0 {
		result.relateTo(result.Tiers[at])
	}
	if err = errors.Join(err, os.RemoveAll(job.Scratch)); err != nil {
		return result, fmt.Errorf("cleaning up: %w", err)
	}
	return result, nil
}

func newJob(command []string) (job tier.Job, err error) {
	job = tier.Job{Command: command, Env: os.Environ()}
	if job.Dir, err = os.Getwd(); err != nil {
		return job, err
	}
	temporary, err := filepath.Abs(os.TempDir())
	if err == nil {
		job.Scratch, err = os.MkdirTemp(temporary, "sandprof-compare-")
	}
	return job, err
}

// hold has the tiers take turns in every round, so that a change in the machine's load falls on them all.
func hold(ctx context.Context, config *Config, contenders []*contender) {
	warm := false
	phases := []struct {
		name   string
		rounds int
		step   func(*contender, context.Context)
	}{
		{"setting up", 1, (*contender).open},
		{"warming up", 1, func(c *contender, ctx context.Context) { warm = c.warmUp(ctx, !warm) || warm }},
		{"run", config.Repeats, (*contender).run},
		{"cold starts", (config.Starts + config.Concurrency - 1) / config.Concurrency, (*contender).wave},
		{"checkpoint", config.Repeats, (*contender).checkpoint},
	}
	total := 0
	for _, phase := range phases {
		total += phase.rounds * len(contenders)
	}
	bar := showProgress(config.Terminal, config.Columns, total)
	defer bar.close()
	for _, phase := range phases {
		for round := range phase.rounds {
			for _, c := range contenders {
				if ctx.Err() != nil {
					return
				}
				if c.row.Status == "" {
					bar.begin(c.row.Name, phase.name, round, phase.rounds)
					phase.step(c, ctx)
					c.family.Sweep()
				}
				bar.advance()
			}
		}
	}
}
