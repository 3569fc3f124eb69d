package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/agent"
	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/internal/units"
)

const markUsage = `Usage: sandprof-agent mark [flags] begin|end|event KIND [NAME]
       sandprof-agent mark [flags] run KIND NAME -- COMMAND...

Marks a call for the process that runs this command, and returns once the agent has
taken its reading. KIND is tool, phase, wait, checkpoint, restore or ready.
Without an agent it does nothing, and run only runs its command.`

func markWords(before []string) []string {
	switch len(before) {
	case 0:
		return []string{"begin", "end", "event", "run"}
	case 1:
		return []string{"tool", "phase", "wait", "checkpoint", "restore", "ready"}
	}
	return nil
}

func markCommand(args []string) error {
	mark := agent.Mark{Traceparent: os.Getenv(agent.TraceparentVariable)}
	flags := flag.NewFlagSet("sandprof-agent mark", flag.ContinueOnError)
	flags.BoolVar(&mark.WholeSandbox, "whole-sandbox", false, "cover every profiled process, not only the caller and its descendants")
	flags.Func("traceparent", "make the call's span a child of `TRACEPARENT` (default: that variable)", func(text string) error {
		mark.Traceparent = text
		return nil
	})
	var cost *string
	flags.Func("cost", "the call cost `USD`, as a model's does", func(text string) error {
		cost = &text
		return nil
	})
	options := settings.Options{Usage: markUsage, Words: markWords, FlagsOnly: []string{"cost"}, Examples: []string{
		"sandprof-agent mark run tool tests -- pytest -x",
		"sandprof-agent mark begin wait model; ask-the-model; sandprof-agent mark end --cost 0.012 wait model",
		"sandprof-agent mark event ready",
	}}
	// Flags stand before the kind, since a name can be any text.
	words, err := settings.Parse(flags, args, options)
	if err != nil {
		return err
	}
	if len(words) > 1 && strings.HasPrefix(words[1], "-") && strings.Trim(words[1], "-") != "" && !slices.Contains(args[:len(args)-len(words)], "--") {
		// The flags follow the verb, which goes back in front of the kind.
		kind := slices.IndexFunc(words, func(word string) bool { return agent.Mark{Kind: word}.Check() == nil })
		if kind < 2 {
			kind = len(words)
		}
		return markCommand(slices.Concat(args[:len(args)-len(words)], words[1:kind], words[:1], words[kind:]))
	}
	if len(words) < 2 {
		return settings.Errorf("mark needs a verb and a kind, as in: sandprof-agent mark begin tool search")
	}
	if mark.Kind = words[1]; cost != nil {
		// It may come from a model's answer, which must not fail a script or leave the call open.
		if mark.Cost, err = units.ParseDollars(*cost); err != nil {
			fmt.Fprintln(os.Stderr, "sandprof-agent: --cost is left out:", err)
		}
	}
	if words[0] == "run" {
		return runMarked(mark, words[2:])
	}
	mark.Name = strings.Join(words[2:], " ")
	send := map[string]func() error{"begin": mark.Begin, "end": mark.End, "event": mark.Event}[words[0]]
	if send == nil {
		return settings.Errorf("unknown verb %q; the verbs of mark are begin, end, event and run", words[0])
	}
	err = send()
	if mistake := mark.Check(); mistake != nil {
		return settings.Errorf("%v", mistake)
	}
	if err != nil {
		// What depends on a name or on the agent must not fail a script.
		fmt.Fprintln(os.Stderr, "sandprof-agent:", err)
	}
	return nil
}

func runMarked(mark agent.Mark, words []string) error {
	name, command := words[:min(len(words), 1)], words[min(len(words), 1):]
	if at := slices.Index(words, "--"); at == 0 || at == 1 {
		name, command = words[:at], words[at+1:]
	}
	if len(command) == 0 {
		return settings.Errorf("mark run needs a command, as in: sandprof-agent mark run tool tests -- pytest")
	}
	mark.Name = strings.Join(name, " ")
	mark.Run(command)
	return nil
}
