package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/sandprof/sandprof/exporters/pull"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/window"
)

const sourceUsage = `A SOURCE is the agent's --out directory, a file, archive or captured log, the URL of a
collector or of an agent that runs with --serve, or - for standard input.
` + profileUsage

const profileUsage = `A file may also be another tool's profile: pprof, folded text, speedscope, .cpuprofile,
.heapprofile, JFR, or an export of Memray or tracemalloc.`

// sourceFlags defines the flags of every command that reads sources.
func sourceFlags(flags *flag.FlagSet, stdin io.Reader, lesserToken string) *source.Reader {
	reader := &source.Reader{Stdin: stdin}
	flags.StringVar(&reader.Token, "token", "", "send `TOKEN` to a URL")
	flags.Func(lesserToken, "send `TOKEN` to a URL, if there is no --token", func(token string) error {
		reader.Token = cmp.Or(reader.Token, token)
		return nil
	})
	settings.TextsVar(flags, &reader.CAFiles, "ca-file", "also trust the CAs in `FILE`; repeatable")
	flags.Func("unit", "what 1 stands for in another tool's profile, as a `UNIT`: 99Hz, 1ms, bytes, wall or wall:50ms", func(text string) error {
		reader.Unit = text
		_, err := profiles.ParseUnit(text)
		return err
	})
	flags.StringVar(&reader.Sandbox, "as-sandbox", "", "take other tools' profiles to be of the sandbox `ID`")
	return reader
}

// askCollector has a collector make a view, if it is the only source, and reports whether it was.
func askCollector(reader *source.Reader, sources []string, path string, query url.Values, read func(http.Header, io.Reader) error) (bool, error) {
	if len(sources) != 1 || !source.IsURL(sources[0]) {
		return false, nil
	}
	if err := reader.Get(sources[0], path, query, read); !errors.Is(err, pull.ErrNotCollector) {
		return true, err
	}
	return false, nil
}

func warnLeftOut(stderr io.Writer, sandboxes int) {
	if sandboxes > 0 {
		fmt.Fprintf(stderr, "sandprof: warning: sandboxes left out, since too much of them is stored: %d; narrow the time\n", sandboxes)
	}
}

// warnPartial says each sentence once, however many answers have it.
func warnPartial(stderr io.Writer) func(string) {
	said := map[string]bool{}
	return func(sentence string) {
		if !said[sentence] {
			said[sentence] = true
			fmt.Fprintln(stderr, "sandprof: warning:", screen.Safe(sentence))
		}
	}
}

// noteAssumptions passes on what a graph of another tool's profile cannot show.
func noteAssumptions(stderr io.Writer, windows []*window.Window) {
	const most = 8
	said := map[string]bool{}
	for _, w := range windows {
		for _, note := range w.Notes {
			if w.Foreign != "" && note.Topic != window.TopicProcesses && !said[note.Reason] && len(said) < most {
				said[note.Reason] = true
				fmt.Fprintln(stderr, "sandprof: note:", screen.Safe(note.Reason))
			}
		}
	}
}

// queryOf takes names and values in turn, and leaves out those that are empty.
func queryOf(labels map[string]string, pairs ...string) url.Values {
	query := url.Values{}
	for name, value := range labels {
		query.Add("label", name+"="+value)
	}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}
