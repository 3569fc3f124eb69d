package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var recording = flag.Bool("record", false, "add what is new to the listings of the public surface")

// listing is a file in testdata/surface. Each of its lines is one thing that programs may rely on.
type listing string

func (l listing) path() string { return filepath.Join("testdata", "surface", string(l)+".txt") }

func (l listing) lines(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile(l.path())
	must(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// check fails for a line that is gone, even while recording, and for one that is not recorded.
func (l listing) check(t *testing.T, found []string) {
	t.Helper()
	promised := l.lines(t)
	if gone := without(promised, found); len(gone) > 0 {
		t.Errorf("these lines of %s are promised, and have been removed or changed. Bring them back, or if no release has had them, delete the lines.\n%s",
			l.path(), strings.Join(gone, "\n"))
	}
	added := without(found, promised)
	if len(added) > 0 && *recording {
		must(t, os.WriteFile(l.path(), []byte(strings.Join(without(append(promised, added...), nil), "\n")+"\n"), 0o644))
	} else if len(added) > 0 {
		t.Errorf("these are new, and will have to be kept for good. Hide them, or run make surface and commit %s.\n%s", l.path(), strings.Join(added, "\n"))
	}
}

// without returns the lines that are not among others, sorted and each once.
func without(lines, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lines))), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}
