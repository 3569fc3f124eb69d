package main

import (
	"embed"
	"flag"
	"io"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/settings"
	"github.com/sandprof/sandprof/platforms/price"
)

// The scripts know no command or flag: they ask the program, with settings.CompleteFlag.
//
//go:embed completions
var completions embed.FS

func completionCommand(args []string, _ io.Reader, stdout, _ io.Writer) error {
	shells := []string{"bash", "zsh", "fish"}
	words, err := settings.Parse(flag.NewFlagSet("completion", flag.ContinueOnError), args, settings.Options{
		Usage: `Usage: sandprof completion bash|zsh|fish

Prints the script with which a shell completes sandprof and sandprof-agent.
The Debian package and make install put it in place already.`,
		Examples: []string{
			"source <(sandprof completion bash)    # in ~/.bashrc",
			"source <(sandprof completion zsh)     # in ~/.zshrc, after compinit",
			"sandprof completion fish | source     # in ~/.config/fish/config.fish",
		},
		Help:         stdout,
		Interspersed: true,
		Words:        oneOf(shells),
	})
	if err != nil {
		return err
	} else if len(words) != 1 || !slices.Contains(shells, words[0]) {
		return settings.Errorf("completion needs one shell: %s", strings.Join(shells, ", "))
	}
	script, err := completions.ReadFile("completions/sandprof." + words[0])
	if err == nil {
		_, err = stdout.Write(script)
	}
	return err
}

// oneOf completes a command that takes a single word.
func oneOf(words []string) func(before []string) []string {
	return func(before []string) []string {
		if len(before) > 0 {
			return nil
		}
		return words
	}
}

func cardNames() (names []string) {
	for _, card := range price.Builtins() {
		names = append(names, card.Name)
	}
	return names
}

// complete answers a shell. It adds the cards, which package settings cannot know, to any flag that takes one.
func complete(args []string, stdout, stderr io.Writer) error {
	var answer strings.Builder
	err := program(strings.NewReader(""), &answer, stderr).Run(args)
	if strings.HasSuffix(answer.String(), "\tCARD\n") {
		answer.WriteString(strings.Join(cardNames(), "\n") + "\n")
	}
	if _, failure := io.WriteString(stdout, answer.String()); failure != nil {
		return failure
	}
	return err
}
