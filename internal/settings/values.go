package settings

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/units"
)

// Each function here defines a flag whose default is what its target already holds.

// SizeVar defines a flag for a size in bytes of at least least.
func SizeVar(flags *flag.FlagSet, target *int64, name string, least int64, usage string) {
	flags.Var(&bounded[int64]{target, least, 0, units.ParseBytes, units.Bytes}, name, usage)
}

// DurationVar defines a flag for a duration of at least least.
func DurationVar(flags *flag.FlagSet, target *time.Duration, name string, least time.Duration, usage string) {
	flags.Var(&bounded[time.Duration]{target, least, 0, units.ParseDuration, units.Duration}, name, usage)
}

// ShareVar defines a flag for a share between least and 1, typed as "2%" or "0.02".
func ShareVar(flags *flag.FlagSet, target *float64, name string, least float64, usage string) {
	flags.Var(&bounded[float64]{target, least, 1, units.ParseShare, units.Percent}, name, usage)
}

// RateVar defines a flag for a frequency in hertz between least and most.
func RateVar(flags *flag.FlagSet, target *float64, name string, least, most float64, usage string) {
	hertz := func(rate float64) string { return strconv.FormatFloat(rate, 'f', -1, 64) + " Hz" }
	flags.Var(&bounded[float64]{target, least, most, units.ParseRate, hertz}, name, usage)
}

// ChoiceVar defines a flag for one of choices.
func ChoiceVar(flags *flag.FlagSet, target *string, name string, choices []string, usage string) {
	flags.Var(&choice{target, choices}, name, usage)
}

// ListVar defines a repeatable flag for any of choices. What is given replaces the default.
func ListVar(flags *flag.FlagSet, target *[]string, name string, choices []string, usage string) {
	flags.Var(&list{target: target, choices: choices}, name, usage)
}

// TextsVar defines a repeatable flag for any text.
func TextsVar(flags *flag.FlagSet, target *[]string, name, usage string) {
	flags.Var(&texts{target}, name, usage)
}

// LabelsVar defines a repeatable flag for KEY=VALUE pairs.
func LabelsVar(flags *flag.FlagSet, target *map[string]string, name, usage string) {
	flags.Var(&labels{target}, name, usage)
}

// bounded is a quantity with a unit. A most of 0 leaves the upper bound to parse.
type bounded[T ~int64 | ~float64] struct {
	target      *T
	least, most T
	parse       func(string) (T, error)
	format      func(T) string
}

func (b *bounded[T]) String() string {
	if b.target == nil || *b.target == 0 {
		return ""
	}
	return b.format(*b.target)
}

func (b *bounded[T]) Set(text string) error {
	value, err := b.parse(text)
	switch {
	case err != nil:
		return err
	case value < b.least:
		return fmt.Errorf("%q is %s, and the least is %s", text, b.format(value), b.format(b.least))
	case b.most != 0 && value > b.most:
		return fmt.Errorf("%q is %s, and the most is %s", text, b.format(value), b.format(b.most))
	}
	*b.target = value
	return nil
}

type choice struct {
	target  *string
	choices []string
}

func (c *choice) String() string {
	if c.target == nil {
		return ""
	}
	return *c.target
}

func (c *choice) Set(text string) (err error) {
	*c.target, err = choose(text, c.choices)
	return err
}

func choose(text string, choices []string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains(choices, word) {
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
	return word, nil
}

type list struct {
	target  *[]string
	choices []string
	given   bool
}

func (l *list) String() string {
	if l.target == nil {
		return ""
	}
	return strings.Join(*l.target, ", ")
}

func (l *list) Set(text string) error {
	if !l.given {
		*l.target, l.given = nil, true
	}
	items := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(items) == 0 {
		items = []string{text}
	}
	for _, item := range items {
		word, err := choose(item, l.choices)
		if err != nil {
			return err
		}
		if !slices.Contains(*l.target, word) {
			*l.target = append(*l.target, word)
		}
	}
	return nil
}

type texts struct{ target *[]string }

func (*texts) String() string { return "" }

func (t *texts) Set(text string) error {
	*t.target = append(*t.target, text)
	return nil
}

type labels struct{ target *map[string]string }

func (*labels) String() string { return "" }

func (l *labels) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if key = strings.TrimSpace(key); !ok || key == "" {
		return fmt.Errorf("%q is not of the form KEY=VALUE", text)
	}
	if *l.target == nil {
		*l.target = map[string]string{}
	}
	(*l.target)[key] = strings.TrimSpace(value)
	return nil
}

func isRepeatable(f *flag.Flag) bool {
	switch f.Value.(type) {
	case *list, *labels, *texts:
		return true
	}
	return false
}

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

// set widens the spellings of package flag's own types, and replaces their
// bare "parse error" with one that shows the value.
func set(flags *flag.FlagSet, f *flag.Flag, text string) error {
	if isSwitch(f) {
		switch strings.ToLower(text) {
		case "true", "yes", "y", "on", "1":
			return flags.Set(f.Name, "true")
		case "false", "no", "n", "off", "0":
			return flags.Set(f.Name, "false")
		}
		return fmt.Errorf("%q is neither true nor false", text)
	}
	if getter, ok := f.Value.(flag.Getter); ok {
		if _, isInt := getter.Get().(int); isInt {
			// Package flag would read a leading zero as octal.
			n, err := strconv.Atoi(strings.TrimSpace(text))
			if err != nil {
				return fmt.Errorf("%q is not a whole number", text)
			}
			text = strconv.Itoa(n)
		}
	}
	return flags.Set(f.Name, text)
}
