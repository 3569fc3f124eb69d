package settings

import (
	"cmp"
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
	f, typed, value, hasValue := lookUp(flags, args[0], short)
	switch args = args[1:]; {
	case f == nil && (typed == "help" || typed == "h"):
		return setting{}, nil, flag.ErrHelp
	case f == nil && typed == "version":
		return setting{}, nil, ErrVersion
	case f == nil:
		return setting{}, nil, unknownFlag(flags, typed)
	case hasValue:
	case isSwitch(f):
		value = "true"
	case len(args) == 0 || strings.HasPrefix(args[0], "--"):
		placeholder, _ := flag.UnquoteUsage(f)
		return setting{}, nil, Errorf("%s needs a value: %[1]s %s", spell(f.Name), placeholder)
	default:
		value, args = args[0], args[1:]
	}
	return setting{f.Name, value, spell(f.Name)}, args, nil
}

// lookUp returns the flag that arg names, or nil.
func lookUp(flags *flag.FlagSet, arg string, short map[string]string) (f *flag.Flag, typed, value string, hasValue bool) {
	typed, value, hasValue = strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
	name := strings.ReplaceAll(typed, "_", "-")
	return flags.Lookup(cmp.Or(short[name], name)), typed, value, hasValue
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
