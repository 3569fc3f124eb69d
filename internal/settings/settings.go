// Package settings fills a command's flags from its arguments, from SANDPROF_*
// variables and from the config file, in that order of precedence.
//
// The agent runs it in front of every workload, so it keeps to the cheap parts
// of the standard library and does nothing at package initialisation.
package settings

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// DefaultFile is read, if it exists, when no config file is named.
const DefaultFile = "/etc/sandprof.conf"

const configFlag = "config"

// Options describe a command. The zero value suits one without help text.
type Options struct {
	// Usage is the synopsis and description that --help prints above the flags.
	// Examples are printed below them, one a line.
	Usage    string
	Examples []string
	// Words completes an argument that is no flag, given those before it. Without it the synopsis
	// decides: one with SOURCE gets files, and one with " -- " gets programs.
	Words func(before []string) []string
	// Help receives what --help and CompleteFlag print. It is os.Stdout if nil.
	Help io.Writer

	// Interspersed lets flags follow other arguments. Without it the first word
	// that is not a flag ends the flags, as a wrapper of other commands needs.
	Interspersed bool
	// Short maps one-letter spellings to the flags they stand for.
	Short map[string]string
	// FlagsOnly are not read from variables or the file, where they mean something else.
	FlagsOnly []string

	// Getenv is os.Getenv if nil, and File is DefaultFile if empty.
	Getenv func(string) string
	File   string
}

// Error is a mistake in how a command was called. It reads as one line.
type Error struct{ message string }

func (e *Error) Error() string { return e.message }

// Errorf returns an *Error.
func Errorf(format string, args ...any) error { return &Error{fmt.Sprintf(format, args...)} }

// Status is the exit status for a command's error: 0 for none and for
// flag.ErrHelp, 2 for an *Error, and 1 for any other.
func Status(err error) int {
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if _, ok := errors.AsType[*Error](err); ok {
		return 2
	}
	return 1
}

// Variable returns the name of the environment variable for a flag.
func Variable(name string) string {
	return "SANDPROF_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Parse sets flags and returns the arguments that are not flags. It adds
// --config itself. After printing the help or a completion it returns flag.ErrHelp; any other
// error but ErrVersion is an *Error. A word in back quotes in a flag's usage names its value.
func Parse(flags *flag.FlagSet, args []string, options Options) ([]string, error) {
	options.fillDefaults()
	flags.String(configFlag, "", "read settings from `FILE` (default "+DefaultFile+", if present)")

	if len(args) > 0 && args[0] == CompleteFlag {
		_, err := io.WriteString(options.Help, complete(flags, args[1:], options))
		return nil, cmp.Or(err, flag.ErrHelp)
	}
	fromArgs, rest, err := readArguments(flags, args, options)
	if errors.Is(err, flag.ErrHelp) {
		if _, err := io.WriteString(options.Help, help(flags, options)); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	fromVariables, err := readVariables(flags, options.Getenv)
	if err != nil {
		return nil, err
	}
	fromFile, err := readFile(flags, configPath(fromVariables, fromArgs), options.File)
	if err != nil {
		return nil, err
	}
	foreign := func(s setting) bool { return slices.Contains(options.FlagsOnly, s.name) }
	return rest, apply(flags, slices.DeleteFunc(fromFile, foreign), slices.DeleteFunc(fromVariables, foreign), fromArgs)
}

func (o *Options) fillDefaults() {
	if o.Help == nil {
		o.Help = os.Stdout
	}
	if o.Getenv == nil {
		o.Getenv = os.Getenv
	}
	if o.File == "" {
		o.File = DefaultFile
	}
}

// setting is one value for a flag. Its origin says where a person will find it.
type setting struct{ name, value, origin string }

func readVariables(flags *flag.FlagSet, getenv func(string) string) (found []setting, err error) {
	flags.VisitAll(func(f *flag.Flag) {
		variable := Variable(f.Name)
		text := strings.TrimSpace(getenv(variable))
		if text == "" || err != nil {
			return
		}
		values := []string{text}
		if isRepeatable(f) {
			if values, err = splitList(text); err != nil {
				err = Errorf("%s: %v", variable, err)
			}
		}
		for _, value := range values {
			found = append(found, setting{f.Name, value, variable})
		}
	})
	return found, err
}

// configPath returns the last config file that sources name.
func configPath(sources ...[]setting) (path string) {
	for _, source := range sources {
		for _, s := range source {
			if s.name == configFlag {
				path = s.value
			}
		}
	}
	return path
}

// apply sets each flag from the last source that has it. Labels are the
// exception: each key is a setting of its own, so all sources contribute.
func apply(flags *flag.FlagSet, sources ...[]setting) error {
	winner := map[string]int{}
	for rank, source := range sources {
		for _, s := range source {
			winner[s.name] = rank
		}
	}
	for rank, source := range sources {
		for _, s := range source {
			f := flags.Lookup(s.name)
			if _, merges := f.Value.(*labels); !merges && winner[s.name] != rank {
				continue
			}
			if err := set(flags, f, s.value); err != nil {
				return Errorf("%s: %v", s.origin, err)
			}
		}
	}
	return nil
}
