package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/sandprof/sandprof/cmd/sandprof/internal/compare"
)

func compareCommand(args []string, _ io.Reader, stdout, stderr io.Writer) error {
	var options compareOptions
	if err := options.parse(flag.NewFlagSet("compare", flag.ContinueOnError), args, stdout); err != nil {
		return err
	}
	if file, ok := stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		options.Terminal, options.Columns = stderr, 80
		if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			options.Columns = columns
		}
	}
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	result, err := compare.Run(ctx, options.Config)
	if stop(); result == nil {
		return err
	}
	switch failed := options.write(result, stdout); {
	case err != nil:
		return err
	case failed != nil:
		return failed
	case result.Interrupted:
		return errors.New("interrupted; the figures are those measured so far")
	case !result.AnyRan():
		return errors.New("the command ran in no tier")
	}
	return nil
}

func (o *compareOptions) write(result *compare.Result, stdout io.Writer) (err error) {
	if o.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(result)
	} else {
		_, err = io.WriteString(stdout, result.Table())
	}
	if err != nil || o.chart == "" {
		return err
	}
	if err := replaceFile(o.chart, result.Chart()); err != nil {
		return fmt.Errorf("cannot write %q: %w", o.chart, err)
	}
	return nil
}
