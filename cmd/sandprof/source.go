package main

import (
	"flag"
	"io"

	"github.com/sandprof/sandprof/exporters/source"
)

// sourceFlags defines the flags of every command that reads sources.
func sourceFlags(flags *flag.FlagSet, stdin io.Reader) *source.Reader {
	reader := &source.Reader{Stdin: stdin}
	flags.StringVar(&reader.Token, "token", "", "send `TOKEN` to a SOURCE that is a URL")
	return reader
}
