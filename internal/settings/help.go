package settings

import (
	"flag"
	"fmt"
	"strings"
)

const helpWidth = 90

func help(flags *flag.FlagSet, options Options) string {
	var names []string
	var texts [][]string
	column, example := 0, ""
	flags.VisitAll(func(f *flag.Flag) {
		name, text := describe(f, options.Short)
		names, texts = append(names, name), append(texts, text)
		column = max(column, len(name)+4)
		if f.Name != configFlag && len(f.Name) > len(example) {
			example = f.Name
		}
	})

	var out strings.Builder
	out.WriteString(strings.TrimSpace(options.Usage) + "\n\nFlags:\n")
	for i, name := range names {
		fmt.Fprintf(&out, "  %-*s%s\n", column-2, name, wrap(texts[i], column))
	}
	if example != "" {
		fmt.Fprintf(&out, "\nEach flag is also a variable and a config file key, as in\n%s and %s.\n", Variable(example), example)
		if len(options.FlagsOnly) > 0 {
			out.WriteString("These are flags only: --" + strings.Join(options.FlagsOnly, ", --") + ".\n")
		}
	}
	if len(options.Examples) > 0 {
		out.WriteString("\nExamples:\n  " + strings.Join(options.Examples, "\n  ") + "\n")
	}
	return out.String()
}

func describe(f *flag.Flag, short map[string]string) (name string, words []string) {
	placeholder, text := flag.UnquoteUsage(f)
	name = strings.TrimSpace(spell(f.Name) + " " + placeholder)
	for letter, long := range short {
		if long == f.Name {
			name = spell(letter) + ", " + name
		}
	}
	words = strings.Fields(text)
	if f.DefValue != "" && f.DefValue != "0" && f.DefValue != "false" {
		round := strings.NewReplacer(".00 ", " ", ".0 ", " ", ".0%", "%", " 00s", "", " 00m", "")
		words = append(words, "(default "+round.Replace(f.DefValue)+")")
	}
	return name, words
}

// wrap sets words that start at column in lines that start there too.
func wrap(words []string, column int) string {
	var out strings.Builder
	at := column
	for i, word := range words {
		switch {
		case i == 0:
		case at+1+len(word) > helpWidth:
			out.WriteString("\n" + strings.Repeat(" ", column))
			at = column
		default:
			out.WriteByte(' ')
			at++
		}
		out.WriteString(word)
		at += len(word)
	}
	return out.String()
}
