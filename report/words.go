package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/origin"
	"github.com/sandprof/sandprof/internal/screen"
	"github.com/sandprof/sandprof/internal/units"
)

func seconds(s float64) string {
	return units.Duration(time.Duration(min(math.Round(s*float64(time.Second)), maxFigure)))
}

func size(bytes int64) string { return units.Bytes(bytes) }

// share is empty when there is no whole to take a share of.
func share(part, whole float64) string {
	if whole <= 0 {
		return ""
	}
	return units.Percent(part / whole)
}

func cores(n float64) string {
	if n > 0 && n < 0.005 {
		return "under 0.01 cores"
	}
	return strconv.FormatFloat(n, 'f', 2, 64) + " cores"
}

func count[N int | int64 | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s") || strings.HasSuffix(noun, "x") || strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return units.Count(int64(n)) + " " + noun
}

func programName(name, unknown string) string { return screen.Clip(cmp.Or(name, unknown), nameColumns) }

// functionName fits a function after a prefix. A Go import path gives way first, or it would be all that is left.
func functionName(prefix, name string) string {
	if screen.Width(prefix+name) > nameColumns {
		name = origin.WithoutImportPath(name)
	}
	return screen.Clip(prefix+name, nameColumns)
}

// some names the first few programs.
func some(programs []string) string {
	const few = 3
	var names []string
	for _, program := range first(programs, few) {
		names = append(names, programName(program, ""))
	}
	return strings.Join(names, ", ") + when(len(programs) > few, " and others")
}

// signalName uses Linux's numbers, whatever system reads the report.
func signalName(number int) string {
	names := strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM " +
		"STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS")
	if number < 1 || number > len(names) {
		return "signal " + strconv.Itoa(number)
	}
	return "SIG" + names[number-1]
}

func capital(text string) string {
	if text != "" && text[0] >= 'a' && text[0] <= 'z' {
		return strings.ToUpper(text[:1]) + text[1:]
	}
	return text
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// join leaves out the parts that are empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// labelled wraps text into at most most lines beside a label. Empty text gets no line.
func labelled(label, text string, most int) []string {
	if text == "" {
		return nil
	}
	return margin(label, screen.Wrap(text, screenColumns-labelColumns, most))
}

func margin(label string, lines []string) []string {
	for i, line := range lines {
		lines[i], label = fmt.Sprintf("%-*s%s", labelColumns, label, line), ""
	}
	return lines
}

// spaced puts an empty line between the sections that have any lines. At least one must.
func spaced(sections [][]string) (lines []string) {
	for _, section := range sections {
		if len(section) > 0 {
			lines = append(append(lines, ""), section...)
		}
	}
	return lines[1:]
}
