package tier

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The placeholders that stand for several arguments, and so must be words by themselves.
const wholeCommand, onlyArguments = "{cmd}", "{args}"

// Template is a command line with placeholders. No shell ever reads it.
type Template []string

var placeholder = regexp.MustCompile(`\$?\{[a-z]+\}`)

// ParseTemplate splits text into words, with a shell's quotes and backslashes.
func ParseTemplate(text string) (Template, error) {
	words, err := splitWords(text)
	switch {
	case err != nil:
		return nil, err
	case len(words) == 0:
		return nil, errors.New("the template is empty")
	case words[0] == onlyArguments:
		return nil, errors.New("the template must start with a program")
	}
	for _, word := range words {
		for _, name := range placeholder.FindAllString(word, -1) {
			switch {
			case name[0] == '$', name == "{id}", name == "{dir}", name == "{tmp}":
			case name != wholeCommand && name != onlyArguments:
				return nil, fmt.Errorf("%s is not one of {cmd}, {args}, {id}, {dir} and {tmp}", name)
			case name != word:
				return nil, fmt.Errorf(`%s must be a word by itself; for a shell, write sh -c '... "$@"' sh %[1]s`, name)
			}
		}
	}
	return words, nil
}

func splitWords(text string) (words []string, err error) {
	var word []rune
	var quote rune
	inWord, escaped := false, false
	for _, r := range text {
		switch {
		case escaped:
			if escaped = false; quote == '"' && !strings.ContainsRune("\"\\$`", r) {
				word = append(word, '\\')
			}
			word = append(word, r)
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote, inWord = r, true
		case quote != 0 || !unicode.IsSpace(r):
			word, inWord = append(word, r), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	switch {
	case quote != 0:
		return nil, fmt.Errorf("the %c is never closed", quote)
	case escaped:
		return nil, errors.New("the template ends in a backslash")
	case inWord:
		words = append(words, string(word))
	}
	return words, nil
}

// WithCommand adds {cmd} at the end, unless the workload has a place already.
func (t Template) WithCommand() Template {
	if slices.Contains(t, wholeCommand) || slices.Contains(t, onlyArguments) {
		return t
	}
	return append(slices.Clip(t), wholeCommand)
}

// expand passes the words of argv on untouched.
func (t Template) expand(argv []string, values map[string]string) (words []string) {
	for _, word := range t {
		switch word {
		case wholeCommand:
			words = append(words, argv...)
		case onlyArguments:
			words = append(words, argv[1:]...)
		default:
			words = append(words, placeholder.ReplaceAllStringFunc(word, func(name string) string {
				if value, ok := values[name]; ok {
					return value
				}
				return name
			}))
		}
	}
	return words
}

// Quote writes words as a shell would read them.
func Quote(words ...string) string {
	special := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+=/.,:@%", r)
	}
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, special) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
