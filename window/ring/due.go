package ring

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/window"
)

// dueFolder holds an empty file for each backlog. All is in its name, so it takes
// no block of the disk, and one rename updates it or takes it over.
const dueFolder = "due"

// Due is a backlog, and who is sending it. The zero value is none.
type Due struct {
	window.Backlog
	// Owner holds no dot or slash. It is empty once the agent has ended.
	Owner string
}

func (d Due) name() string {
	return fmt.Sprintf("%s.%s.%d.%d.%d.%s.due", d.Export, d.Stream, d.Next, d.End, d.Dropped, d.Owner)
}

func (d Due) path(dir string) string { return filepath.Join(dir, dueFolder, d.name()) }

// ParseDue reads a file's name.
func ParseDue(name string) (d Due, ok bool) {
	fields := strings.Split(name, ".")
	if len(fields) != 7 {
		return d, false
	}
	// What is not such a number comes out as another, and fails the comparison.
	number := func(text string) uint64 {
		n, _ := strconv.ParseUint(text, 10, 64)
		return min(n, maxNumber)
	}
	d = Due{window.Backlog{Export: fields[0], Stream: fields[1], Next: number(fields[2]), End: number(fields[3]), Dropped: number(fields[4])}, fields[5]}
	return d, d.Next <= d.End && d.name() == name
}

// ListDue returns the backlogs in the folder dir.
func ListDue(dir string) (all []Due) {
	files, _ := os.ReadDir(filepath.Join(dir, dueFolder))
	for _, file := range files {
		if d, ok := ParseDue(file.Name()); ok {
			all = append(all, d)
		}
	}
	return all
}

// Since returns when the backlog in dir began, in Unix nanoseconds, or 0.
func (d Due) Since(dir string) int64 {
	if info, err := os.Lstat(d.path(dir)); err == nil {
		return info.ModTime().UnixNano()
	}
	return 0
}

// Replace puts next in the place of d, in the folder dir. Either may be none.
// The error is fs.ErrNotExist if another agent has taken d.
func (d Due) Replace(dir string, next Due) error {
	switch {
	case d == next:
		return nil
	case next == Due{}:
		return os.Remove(d.path(dir))
	case d != Due{}:
		return os.Rename(d.path(dir), next.path(dir))
	}
	if err := os.Mkdir(filepath.Join(dir, dueFolder), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, _, err := openRegular(next.path(dir), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return file.Close()
}
