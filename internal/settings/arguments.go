package settings

import (
	"flag"
	"strings"
)

// readArguments stands in for FlagSet.Parse, which spells flags with one dash,
// prints the whole usage at every mistake, and cannot wait for other sources.
func readArguments(flags *flag.FlagSet, args []string, options Options) (found []setting, rest []string, err error) {
	for len(args) > 0 {
		arg := args[0]
		switch isFlag := len(arg) > 1 && arg[0] == '-'; {
		case arg == "--":
			return found, append(rest, args[1:]...), nil
		case !isFlag && !options.Interspersed:
			return found, args, nil
		case !isFlag:
			rest, args = append(rest, arg), args[1:]
			continue
		}
		var s setting
		if s, args, err = readFlag(flags, args, options.Short); err != nil {
			return nil, nil, err
		}
		found = append(found, s)
	}
	return found, rest, nil
}

// readFlag takes one flag and its value off the front of args.
func readFlag(flags *flag.FlagSet, args []string, short map[string]string) (setting, []string, error) {
	typed, value, hasValue := strings.Cut(strings.TrimPrefix(args[0][1:], "-"), "=")
	args = args[1:]
	name := strings.ReplaceAll(typed, "_", "-")
	if long, ok := short[name]; ok {
		name = long
	}
	f := flags.Lookup(name)
	switch {
	case f == nil && (name == "help" || name == "h"):
		return setting{}, nil, flag.ErrHelp
	case f == nil:
		return setting{}, nil, unknownFlag(flags, typed)
	case hasValue:
	case isSwitch(f):
		value = "true"
	case len(args) == 0 || strings.HasPrefix(args[0], "--"):
		placeholder, _ := flag.UnquoteUsage(f)
		return setting{}, nil, Errorf("%s needs a value: %[1]s %s", spell(name), placeholder)
	default:
		value, args = args[0], args[1:]
	}
	return setting{name, value, spell(name)}, args, nil
}

func unknownFlag(flags *flag.FlagSet, name string) error {
	if near := Nearest(name, flagNames(flags)); near != "" {
		return Errorf("unknown flag %s; did you mean %s?", printable(spell(name)), spell(near))
	}
	return Errorf("unknown flag %s; --help lists the flags", printable(spell(name)))
}

func spell(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func flagNames(flags *flag.FlagSet) (names []string) {
	flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
	return names
}
