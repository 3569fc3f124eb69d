package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/load"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/units"
)

// loadCall is what sandprof load was asked for.
type loadCall struct {
	fleet    load.Fleet
	delivery load.Delivery
	bounds   load.Bounds
	to       string
	seed     int
	asJSON   bool
}

func loadCommand(args []string, stdin io.Reader, stdout, _ io.Writer) error {
	flags := flag.NewFlagSet("load", flag.ContinueOnError)
	call := loadFlags(flags)
	reader := sourceFlags(flags, stdin, "write-token")
	paths, err := settings.Parse(flags, args, settings.Options{
		Usage: `Usage: sandprof load --to URL [flags] SOURCE...

Replays recorded windows as many made-up sandboxes, to try a collector and its store. What it sends stays there.
` + sourceUsage,
		Examples: []string{
			"sandprof load --to http://localhost:4318 --sandboxes 2400 --max-time 5m profile",
			"sandprof load --to http://localhost:4318 --sandboxes 10000 --backfill --batch 128 --json profile",
		},
		Help:         stdout,
		Interspersed: true,
		// A --to that is meant for import must not get made-up sandboxes.
		FlagsOnly: []string{"to"},
	})
	if err != nil {
		return err
	} else if call.to == "" || len(paths) == 0 {
		return settings.Errorf("load needs --to URL and a SOURCE")
	} else if err := call.complete(reader); err != nil {
		return err
	}
	// The token is the collector's, and goes to no other server.
	if len(paths) > 1 || paths[0] != call.to {
		reader.Token = ""
	}
	generator, err := call.prepare(reader, paths)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	result, err := generator.Run(ctx, call.delivery, call.bounds)
	if unanswered := result.Sent.Windows - result.Acknowledged.Windows; err == nil && unanswered > 0 {
		err = fmt.Errorf("windows that were sent and not acknowledged: %s", units.Count(unanswered))
	}
	if result.Requests == 0 && err != nil {
		return err
	} else if call.asJSON {
		return cmp.Or(err, writeLoadJSON(stdout, call.fleet, result))
	}
	return cmp.Or(err, writeLoadText(stdout, call.fleet, result))
}

func loadFlags(flags *flag.FlagSet) *loadCall {
	c := &loadCall{
		fleet:  load.Fleet{Life: 17 * time.Minute, Spread: load.UsualSpread, Ramp: time.Minute, Busy: 0.2, OwnCode: load.UsualOwnCode},
		bounds: load.Bounds{Time: time.Hour},
	}
	flags.StringVar(&c.to, "to", "", "send to the collector at `URL`")
	flags.IntVar(&c.fleet.Sandboxes, "sandboxes", 100, "make up `N` sandboxes")
	flags.IntVar(&c.bounds.Windows, "max-windows", 1_000_000, "stop after `N` windows")
	settings.DurationVar(flags, &c.bounds.Time, "max-time", time.Millisecond, "stop after `DURATION`")
	settings.DurationVar(flags, &c.fleet.Life, "life", time.Second, "a sandbox's median lifetime, as a `DURATION`")
	settings.DurationVar(flags, &c.fleet.Ramp, "ramp", 0, "start the sandboxes evenly over `DURATION`")
	settings.ShareVar(flags, &c.fleet.Busy, "busy", 0, "the `SHARE` of its time in which a sandbox works")
	settings.ShareVar(flags, &c.fleet.OwnCode, "own-code", 0, "the `SHARE` of stacks that end in a task's own functions")
	flags.IntVar(&c.fleet.Tasks, "tasks", 0, "divide the sandboxes among `N` tasks (default one for every 16)")
	flags.StringVar(&c.fleet.Job, "job", "", "label the sandboxes job=`NAME`, and begin their ids with it (default load-SEED)")
	flags.IntVar(&c.seed, "seed", 1, "the same `N` gives the same fleet")
	flags.BoolVar(&c.delivery.Backfill, "backfill", false, "put the fleet in the past, and send it as fast as it is taken")
	flags.IntVar(&c.delivery.Batch, "batch", 1, "send up to `N` windows in a request; with 1, as agents do")
	flags.IntVar(&c.delivery.Senders, "senders", 0, "make up to `N` requests at once (default 32, or 4 with --batch)")
	flags.BoolVar(&c.asJSON, "json", false, "print the totals as JSON")
	return c
}

// complete fills in the defaults that depend on other flags, and checks them all.
func (c *loadCall) complete(reader *source.Reader) (err error) {
	const sandboxesPerTask, longestJob, longest = 16, 200, 30 * 24 * time.Hour
	fleet, how := &c.fleet, &c.delivery
	fleet.Seed, fleet.Job = uint64(c.seed), cmp.Or(fleet.Job, fmt.Sprint("load-", c.seed))
	fleet.Tasks = cmp.Or(fleet.Tasks, min((fleet.Sandboxes-1)/sandboxesPerTask+1, load.MostTasks))
	if how.Senders == 0 {
		if how.Senders = 32; how.Batch > 1 {
			how.Senders = 4
		}
	}
	for _, count := range []struct {
		flag        string
		value, most int
	}{
		{"sandboxes", fleet.Sandboxes, 5_000_000}, {"tasks", fleet.Tasks, load.MostTasks}, {"max-windows", c.bounds.Windows, 1_000_000_000},
		{"batch", how.Batch, 8192}, {"senders", how.Senders, 512},
	} {
		if count.value < 1 || count.value > count.most {
			return settings.Errorf("--%s: %d is outside 1 to %s", count.flag, count.value, units.Count(int64(count.most)))
		}
	}
	if max(fleet.Life, fleet.Ramp) > longest {
		return settings.Errorf("--life and --ramp may be 30 days at most")
	} else if len(fleet.Job) > longestJob || !utf8.ValidString(fleet.Job) || strings.ContainsFunc(fleet.Job, unicode.IsControl) {
		return settings.Errorf("--job: a name has up to %d bytes of UTF-8, and no control character", longestJob)
	} else if how.To, err = transport.ParseEndpoint(c.to); err != nil {
		return settings.Errorf("--to: %v", err)
	}
	if how.Token, how.CAFiles = reader.Token, reader.CAFiles; how.Token != "" {
		how.SandboxToken = func(id string) string { return collector.SandboxToken(how.Token, id) }
	}
	return nil
}

// prepare lets go of the source, which may be large, before the run.
func (c *loadCall) prepare(reader *source.Reader, paths []string) (*load.Generator, error) {
	contents, err := reader.Read(paths)
	if err != nil {
		return nil, err
	}
	return load.New(contents.Windows, c.fleet)
}
