package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/settings"
)

// TestSurfaceOfCommands reads them from the programs' help and completion.
func TestSurfaceOfCommands(t *testing.T) {
	flagLine, exceptions := regexp.MustCompile(`(?m)^  (?:(-.), )?--([a-z0-9-]+)( [A-Z])?`), regexp.MustCompile(`(?m)^These are flags only: (.*)\.$`)
	var found []string
	for _, program := range []string{"sandprof", "sandprof-agent"} {
		for _, command := range offered(t, program, "") {
			help, prefix := run(t, program, command, "--help"), program+" "+command
			found = append(found, prefix)
			var flagsOnly []string
			if match := exceptions.FindStringSubmatch(help); match != nil {
				flagsOnly = strings.Split(match[1], ", ")
			}
			for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
				short, name := match[1], "--"+match[2]
				if match[3] == "" {
					found = append(found, prefix+" "+name)
				} else {
					found = append(found, prefix+" "+name+" VALUE")
					for _, choice := range offered(t, program, command, name, "") {
						found = append(found, prefix+" "+name+" "+choice)
					}
				}
				if short != "" {
					found = append(found, prefix+" "+name+" is also "+short)
				}
				if !slices.Contains(flagsOnly, name) {
					found = append(found, prefix+" "+name+" is also "+settings.Variable(match[2]))
				}
			}
		}
	}
	listing("commands").check(t, found)
}

// offered returns the words that may stand in place of the last of some.
func offered(t *testing.T, program string, typed ...string) (words []string) {
	t.Helper()
	_, answer, _ := strings.Cut(run(t, program, append([]string{settings.CompleteFlag}, typed...)...), "\n")
	for line := range strings.Lines(answer) {
		words = append(words, strings.Fields(line)[0])
	}
	return words
}
