package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sandprof/sandprof/exporters/otlp"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/internal/units"
	"github.com/sandprof/sandprof/window"
)

const (
	batchBytes, batchRecords = 512 << 10, 64
	// importPatience is for a collector that says that it is busy or full.
	importPatience = 2 * time.Minute
)

func importCommand(args []string, stdin io.Reader, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("import", flag.ContinueOnError)
	to := flags.String("to", "", "send to the collector at `URL`")
	reader := sourceFlags(flags, stdin, "write-token")
	paths, err := settings.Parse(flags, args, settings.Options{
		Usage: `Usage: sandprof import --to URL [flags] SOURCE...

Sends windows to a collector. One that it has already counts once, so an import can be repeated.
A SOURCE is the agent's --out directory, a file, archive or captured log, or - for standard input.
` + profileUsage,
		Examples:     []string{"docker logs job | sandprof import --to http://localhost:4318 -"},
		Help:         stdout,
		Interspersed: true,
	})
	if err != nil {
		return err
	} else if *to == "" || len(paths) == 0 {
		return settings.Errorf("import needs --to URL and a SOURCE")
	}
	sender, err := newImporter(*to, reader)
	if err != nil {
		return settings.Errorf("%v", err)
	}
	defer sender.exporter.HangUp()
	// The token is the collector's, and no agent's.
	local := source.Reader{Stdin: stdin, Unit: reader.Unit, Sandbox: reader.Sandbox}
	corrupt, err := local.Each(paths, sender.add)
	if err == nil {
		err = sender.flush()
	}
	if err != nil {
		return fmt.Errorf("after %s windows: %w", units.Count(sender.sent), err)
	}
	if corrupt > 0 {
		fmt.Fprintf(stderr, "sandprof: warning: damaged records left out: %d\n", corrupt)
	}
	if sender.evicted > 0 {
		fmt.Fprintf(stderr, "sandprof: warning: a full ring had evicted %d windows, whose totals are not imported\n", sender.evicted)
	}
	_, err = fmt.Fprintf(stdout, "Imported %s windows.\n", units.Count(sender.sent))
	return err
}

type importer struct {
	exporter *otlp.Exporter
	batch    [][]byte
	size     int
	sent     int64
	evicted  uint64
}

func newImporter(to string, reader *source.Reader) (*importer, error) {
	options := transport.Options{Headers: http.Header{}, CAFiles: reader.CAFiles, Timeout: time.Minute, Blocked: "check that a collector listens there"}
	if _, err := transport.ParseEndpoint(to); err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	} else if reader.Token != "" && transport.AddHeader(options.Headers, "Authorization=Bearer "+reader.Token) != nil {
		return nil, errors.New("the token has a control character")
	}
	// Records are compressed already.
	exporter, err := otlp.New(otlp.Config{Endpoint: to, Compression: "none", Signals: []string{otlp.SignalLogs}, Transport: options, Getenv: func(string) string { return "" }})
	return &importer{exporter: exporter}, err
}

func (i *importer) add(w *window.Window, record []byte) error {
	if w.Evicted != nil {
		// The collector may have those very windows, and cannot tell.
		i.evicted += w.Evicted.Windows
		return nil
	}
	if i.batch, i.size = append(i.batch, record), i.size+len(record); i.size < batchBytes && len(i.batch) < batchRecords {
		return nil
	}
	return i.flush()
}

func (i *importer) flush() error {
	for giveUp := time.Now().Add(importPatience); len(i.batch) > 0; {
		err := i.exporter.SendRecords(context.Background(), i.batch)
		if failure, ok := errors.AsType[*transport.Error](err); ok && failure.RetryAfter > 0 && time.Until(giveUp) > failure.RetryAfter {
			time.Sleep(failure.RetryAfter)
			continue
		} else if err != nil {
			return err
		}
		i.sent, i.batch, i.size = i.sent+int64(len(i.batch)), nil, 0
	}
	return nil
}
