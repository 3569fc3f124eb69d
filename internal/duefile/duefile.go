// Package duefile notes, in an output folder, which windows still wait for a server.
package duefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandprof/sandprof/window"
)

// folder holds an empty file for each backlog. All is in its name, so it takes
// no block of the disk, and one rename updates it or takes it over.
const folder = "due"

// maxNumber bounds the numbers in a name, so that their sums do not overflow.
const maxNumber = 1 << 48

// File is a backlog, and who is sending it. The zero value is none.
type File struct {
	window.Backlog
	// Owner holds no dot or slash. It is empty once the agent has ended.
	Owner string
}

func (f File) name() string {
	return fmt.Sprintf("%s.%s.%d.%d.%d.%s.due", f.Export, f.Stream, f.Next, f.End, f.Dropped, f.Owner)
}

// Path is where it lies in the folder dir.
func (f File) Path(dir string) string { return filepath.Join(dir, folder, f.name()) }

// Parse reads a file's name.
func Parse(name string) (f File, ok bool) {
	fields := strings.Split(name, ".")
	if len(fields) != 7 {
		return f, false
	}
	// What is not such a number comes out as another, and fails the comparison.
	number := func(text string) uint64 {
		n, _ := strconv.ParseUint(text, 10, 64)
		return min(n, maxNumber)
	}
	f = File{window.Backlog{Export: fields[0], Stream: fields[1], Next: number(fields[2]), End: number(fields[3]), Dropped: number(fields[4])}, fields[5]}
	return f, f.Next <= f.End && f.name() == name
}

// List returns the backlogs in the folder dir.
func List(dir string) (all []File) {
	files, _ := os.ReadDir(filepath.Join(dir, folder))
	for _, file := range files {
		if f, ok := Parse(file.Name()); ok {
			all = append(all, f)
		}
	}
	return all
}

// Since returns when the backlog in dir began, in Unix nanoseconds, or 0.
func (f File) Since(dir string) int64 {
	if info, err := os.Lstat(f.Path(dir)); err == nil {
		return info.ModTime().UnixNano()
	}
	return 0
}

// Replace puts next in the place of f, in the folder dir. Either may be none.
// The error is fs.ErrNotExist if another agent has taken f.
func (f File) Replace(dir string, next File) error {
	switch {
	case f == next:
		return nil
	case next == File{}:
		return os.Remove(f.Path(dir))
	case f != File{}:
		return os.Rename(f.Path(dir), next.Path(dir))
	}
	if err := os.Mkdir(filepath.Join(dir, folder), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// The workload may have put a link or a pipe there.
	file, err := os.OpenFile(next.Path(dir), os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}
