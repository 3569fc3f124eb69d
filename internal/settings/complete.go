package settings

import (
	"flag"
	"io"
	"slices"
	"strings"
)

// CompleteFlag is how the shells' scripts ask what may be typed. It is the first argument of a program,
// or of a command, and the words of the line follow it, up to the one at the cursor.
//
// The answer's first line says what else the shell should offer, and after a tab what the value is called.
// Each further line is a word, and after a tab what it means. The shell picks those that fit.
const CompleteFlag = "--complete"

const (
	offerNoMore  = "words"
	offerFiles   = "files"
	offerFolders = "folders"
	offerProgram = "programs"
)

// completeProgram answers for the word that names a command. For a later one
// it returns the arguments with which to run the program, so that the command answers.
func completeProgram(out io.Writer, commands []Command, words []string) (args []string, err error) {
	if len(words) > 1 && slices.ContainsFunc(commands, func(c Command) bool { return c.Name == words[0] }) {
		return slices.Concat(words[:1], []string{CompleteFlag}, words[1:]), nil
	}
	answer := []byte(offerNoMore + "\n")
	if len(words) == 1 && strings.HasPrefix(words[0], "-") {
		answer = append(answer, "--help\tlist the commands\n--version\tprint the version\n"...)
	} else if len(words) <= 1 || len(words) == 2 && words[0] == "help" {
		for _, c := range commands {
			answer = append(answer, c.Name+"\t"+c.Purpose+"\n"...)
		}
	}
	_, err = out.Write(answer)
	return nil, err
}

// complete reads words as readArguments would, but steps over mistakes.
func complete(flags *flag.FlagSet, words []string, options Options) string {
	if len(words) == 0 {
		words = []string{""}
	}
	current, before := words[len(words)-1], words[:len(words)-1]
	synopsis, _, _ := strings.Cut(options.Usage, "\n\n")
	wraps := strings.Contains(synopsis, " -- ")
	var operands []string
	flagsEnded := false
	for i := 0; i < len(before); i++ {
		switch word := before[i]; {
		case word == "--" && wraps:
			return inCommand(before[i+1:])
		case word == "--":
			flagsEnded = true
		case len(word) > 1 && word[0] == '-' && !flagsEnded:
			f, _, _, hasValue := lookUp(flags, word, options.Short)
			if f == nil || hasValue || isSwitch(f) {
				continue
			} else if i++; i == len(before) {
				return valuesOf(f)
			}
		case wraps && options.Words == nil && !options.Interspersed:
			return inCommand(before[i:])
		default:
			operands = append(operands, word)
		}
	}
	switch isFlag := strings.HasPrefix(current, "-") && !flagsEnded; {
	case isFlag && strings.Contains(current, "="):
		if f, _, _, _ := lookUp(flags, current, options.Short); f != nil {
			return valuesOf(f)
		}
		return offerNoMore + "\n"
	case isFlag:
	case options.Words != nil:
		return strings.Join(append([]string{offerNoMore}, options.Words(operands)...), "\n") + "\n"
	case wraps:
		return inCommand(nil)
	case strings.Contains(synopsis, "SOURCE"):
		return offerFiles + "\n"
	}
	answer := offerNoMore + "\n--help\tlist the flags\n"
	flags.VisitAll(func(f *flag.Flag) {
		_, meaning := flag.UnquoteUsage(f)
		answer += spell(f.Name) + "\t" + strings.Join(strings.Fields(meaning), " ") + "\n"
	})
	return answer
}

func inCommand(typed []string) string {
	if len(typed) == 0 {
		return offerProgram + "\n"
	}
	return offerFiles + "\n"
}

func valuesOf(f *flag.Flag) string {
	placeholder, _ := flag.UnquoteUsage(f)
	lines := []string{offerNoMore + "\t" + placeholder}
	switch placeholder {
	case "DIR":
		lines[0] = offerFolders + "\t" + placeholder
	case "FILE", "PATH", "CARD", "BASE", "SOURCE":
		lines[0] = offerFiles + "\t" + placeholder
	}
	switch value := f.Value.(type) {
	case *choice:
		lines = append(lines, value.choices...)
	case *list:
		lines = append(lines, value.choices...)
	}
	return strings.Join(lines, "\n") + "\n"
}
