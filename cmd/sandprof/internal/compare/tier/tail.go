package tier

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

const tailBytes, tailLines, lineLength = 8 << 10, 5, 200

// tail keeps the end of a stream.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.kept = append(t.kept, data...); len(t.kept) > 2*tailBytes {
		t.kept = slices.Clone(t.kept[len(t.kept)-tailBytes:])
	}
	return len(data), nil
}

func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return lastLines(t.kept)
}

var colours = regexp.MustCompile("\x1b\\[[0-9;?]*[A-Za-z]")

// lastLines returns the last few that are not blank, fit to be shown on a terminal.
func lastLines(output []byte) (lines []string) {
	for line := range strings.Lines(colours.ReplaceAllString(string(output), "")) {
		text := []rune(strings.TrimSpace(Printable(line)))
		if len(text) > lineLength {
			text = append(text[:lineLength-1], '…')
		}
		if len(text) > 0 {
			lines = append(lines, string(text))
		}
	}
	return lines[max(len(lines)-tailLines, 0):]
}

// Printable puts a space for each character that would steer a terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}

// RunError is an error with the last lines that the program at fault printed.
type RunError struct {
	Reason string
	Output []string
}

func (f *RunError) Error() string {
	if len(f.Output) == 0 {
		return f.Reason
	}
	return f.Reason + ": " + f.Output[len(f.Output)-1]
}
