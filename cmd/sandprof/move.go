package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/units"
)

func moveCommand(args []string, _ io.Reader, stdout, stderr io.Writer) error {
	var config collector.Config
	flags := flag.NewFlagSet("move", flag.ContinueOnError)
	flags.StringVar(&config.Data, "data", "", "read the windows that a collector has kept in `DIR`")
	clickHouseFlags(flags, &config)
	settings.TextsVar(flags, &config.CAFiles, "ca-file", "also trust the CAs in `FILE`; repeatable")
	rest, err := settings.Parse(flags, args, settings.Options{
		Usage: `Usage: sandprof move --data DIR --clickhouse URL [flags]

Copies a stopped collector's embedded store into ClickHouse, and leaves its file as it is.
A window that is there already counts once, so a move can be repeated.`,
		Examples: []string{"sandprof move --data /var/lib/sandprof --clickhouse http://clickhouse:8123"},
		Help:     stdout,
	})
	if err != nil {
		return err
	} else if len(rest) > 0 || config.Data == "" || len(config.ClickHouse) == 0 {
		return settings.Errorf("move needs --data DIR and --clickhouse URL, and takes only flags")
	} else if err := config.Check(); err != nil {
		return settings.Errorf("%v", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	told := time.Now()
	moved, err := collector.Move(ctx, config, func(so collector.Moved) {
		if time.Since(told) > 10*time.Second {
			told = time.Now()
			fmt.Fprintf(stderr, "sandprof: %s sandboxes so far\n", units.Count(so.Sandboxes))
		}
	})
	if err != nil {
		return err
	} else if moved.Damaged > 0 {
		fmt.Fprintf(stderr, "sandprof: warning: damaged records left out: %d\n", moved.Damaged)
	}
	_, err = fmt.Fprintf(stdout, "Moved %s windows of %s sandboxes. Start the collector with the same --data and --clickhouse; sandprof.db can then be deleted.\n",
		units.Count(moved.Windows), units.Count(moved.Sandboxes))
	return err
}
