package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/settings"
)

func tokenCommand(args []string, _ io.Reader, stdout, _ io.Writer) error {
	const longestID = 256
	flags := flag.NewFlagSet("token", flag.ContinueOnError)
	write := flags.String("write-token", "", "the collector's `TOKEN` for writing")
	all := flags.String("token", "", "the collector's `TOKEN` for everything, if it has no --write-token")
	ids, err := settings.Parse(flags, args, settings.Options{
		Usage:        "Usage: sandprof token [flags] ID\n\nPrints a token that can only write, and only as the sandbox ID. It needs no connection to the collector.",
		Examples:     []string{`docker run -e SANDPROF_HEADER="authorization=Bearer $(sandprof token job-7)" IMAGE`},
		Help:         stdout,
		Interspersed: true,
	})
	switch {
	case err != nil:
		return err
	case len(ids) != 1 || ids[0] == "" || len(ids[0]) > longestID || !utf8.ValidString(ids[0]):
		return settings.Errorf("token needs one sandbox's ID, of up to %d bytes of UTF-8", longestID)
	case *write == "" && *all == "":
		return settings.Errorf("token needs the collector's token for writing; set SANDPROF_WRITE_TOKEN")
	}
	_, err = fmt.Fprintln(stdout, collector.SandboxToken(cmp.Or(*write, *all), ids[0]))
	return err
}
