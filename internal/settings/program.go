package settings

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Command is one of a program's commands. Its help and its completion show Name and Purpose.
type Command struct {
	Name, Purpose string
	Run           func(args []string) error
}

// Program is a set of commands, with what it answers for itself: help, its version and completion.
type Program struct {
	// Version is the one that the linker set, if any.
	Name, Version string
	// Usage has a %s for the list of commands.
	Usage    string
	Commands []Command
	// Misplaced has, by word, what to say of one that is the other program's command.
	Misplaced map[string]string
	Out       io.Writer
}

// Run does what the first argument names.
func (p *Program) Run(args []string) error {
	if len(args) == 0 {
		return Errorf("no command given; %s --help lists the commands", p.Name)
	}
	word, rest := args[0], args[1:]
	for _, c := range p.Commands {
		if c.Name == word {
			if err := c.Run(rest); !errors.Is(err, ErrVersion) {
				return err
			}
			return p.printVersion()
		}
	}
	switch {
	case slices.Contains([]string{"--version", "-version", "-v", "version"}, word):
		return p.printVersion()
	case word == CompleteFlag:
		args, err := completeProgram(p.Out, p.Commands, rest)
		if args == nil {
			return err
		}
		return p.Run(args)
	case asksForHelp(word) && len(rest) > 0 && !asksForHelp(rest[0]):
		return p.Run([]string{rest[0], "--help"})
	case asksForHelp(word):
		return p.printUsage()
	}
	return p.unknown(word)
}

func asksForHelp(word string) bool {
	return slices.Contains([]string{"--help", "-help", "-h", "help"}, word)
}

func (p *Program) printVersion() error {
	_, err := fmt.Fprintln(p.Out, p.Name, Version(p.Version))
	return err
}

func (p *Program) printUsage() error {
	var list strings.Builder
	for _, c := range p.Commands {
		fmt.Fprintf(&list, "  %-12s%s\n", c.Name, c.Purpose)
	}
	_, err := fmt.Fprintf(p.Out, p.Usage, list.String())
	return err
}

func (p *Program) unknown(word string) error {
	var names []string
	for _, c := range p.Commands {
		names = append(names, c.Name)
	}
	switch near := Nearest(word, names); {
	case p.Misplaced[word] != "":
		return Errorf("%s %s", word, p.Misplaced[word])
	case near != "":
		return Errorf("unknown command %q; did you mean %q?", word, near)
	case strings.HasPrefix(word, "-"):
		return Errorf("expected a command (%s) before %q", strings.Join(names, ", "), word)
	default:
		return Errorf("unknown command %q; the commands are %s", word, strings.Join(names, ", "))
	}
}
