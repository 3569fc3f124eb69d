package ring

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// kind is the end of a file's name.
type kind string

const (
	closedFile  kind = "spw"
	openSegment kind = "open.spw"
	ledgerFile  kind = "ledger.spw"
	// unfinishedFile is a pack or a ledger that is being written.
	unfinishedFile kind = "spw.tmp"
)

// entry is a file of the ring. Its name says all that is needed to plan with,
// so that a look at the folder takes no call for each file.
type entry struct {
	// order counts segments as they are made, and so does not depend on a clock.
	// A pack has that of the first file that it replaces.
	order int64
	// tag is made from the stream's name in a segment, and is packTag otherwise.
	tag    string
	unique string
	// size is the file's length, or for an open segment the room reserved for it.
	size int64
	// weight is the length of the segments that the file stands for.
	weight int64
	kind   kind
}

const (
	packTag = "pack"
	// maxNumber bounds the numbers in a name, so that their sums do not overflow.
	maxNumber = 1 << 48
)

func newEntry(order int64, tag string, size, weight int64, k kind) entry {
	return entry{order: order, tag: tag, unique: strings.ToLower(rand.Text()[:8]), size: size, weight: min(weight, maxNumber), kind: k}
}

func tagOf(stream string) string {
	sum := sha256.Sum256([]byte(stream))
	return fmt.Sprintf("%x", sum[:4])
}

func (e entry) name() string {
	return fmt.Sprintf("%010d-%s-%s-%d-%d.%s", e.order, e.tag, e.unique, e.size, e.weight, e.kind)
}

// parseName accepts exactly the names that this package gives.
func parseName(name string) (entry, bool) {
	stem, suffix, _ := strings.Cut(name, ".")
	fields := strings.Split(stem, "-")
	if len(fields) != 5 || !slices.Contains([]kind{closedFile, openSegment, ledgerFile, unfinishedFile}, kind(suffix)) {
		return entry{}, false
	}
	// What is not such a number comes out as another, and fails the comparison.
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return min(n, maxNumber)
	}
	e := entry{number(fields[0]), fields[1], fields[2], number(fields[3]), number(fields[4]), kind(suffix)}
	return e, e.name() == name
}

// Owns reports whether a file's name is one that a ring gives.
func Owns(name string) bool {
	_, ours := parseName(name)
	return ours
}

// list returns the ring's files in dir, oldest first.
func list(dir string) ([]entry, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, 0, len(files))
	for _, file := range files {
		if e, ours := parseName(file.Name()); ours && file.Type().IsRegular() {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.order, b.order) })
	return entries, nil
}

func only(k kind, entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.kind != k })
}

// blockBytes is the unit in which most file systems give out space.
const blockBytes = 4 << 10

func footprint(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

func totalFootprint(entries []entry) (total int64) {
	for _, e := range entries {
		total += footprint(e.size)
	}
	return total
}

func totalWeight(entries []entry) (total int64) {
	for _, e := range entries {
		total += e.weight
	}
	return total
}
