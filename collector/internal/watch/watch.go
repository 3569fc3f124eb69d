// Package watch reads windows from folders and logs as they grow. Guests write those, so it
// follows no link below the path that it was given, and opens nothing but files and folders.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/filekind"
)

// These bound what a guest can make a round do in one folder.
const mostEntries, mostDepth = 1 << 16, 4

// Source is a folder or a log.
type Source struct {
	Path string
	// Sandbox, if set, is the one that all of it belongs to. With Each, every entry of the folder is a sandbox's, and is named after it.
	Sandbox string
	Each    bool
}

// ParseSource reads PATH, ID=PATH or FOLDER/*.
func ParseSource(text string) (s Source, err error) {
	if id, path, ok := strings.Cut(text, "="); ok && !strings.Contains(id, "/") {
		s.Sandbox, text = id, path
	}
	if s.Path, s.Each = strings.CutSuffix(text, "/*"); s.Path == "" || s.Each && s.Sandbox != "" || strings.Contains(s.Path, "*") {
		return s, fmt.Errorf("%q is not of the form PATH, ID=PATH or FOLDER/*", text)
	}
	return s, nil
}

// Watcher is for one goroutine.
type Watcher struct {
	Source
	// Admit returns false if the records should be offered again later.
	Admit func(ctx context.Context, sandbox string, records [][]byte) bool
	// Damaged is told of records that are not whole.
	Damaged func(count int)
	// Since returns the time before which a file was too old to be of use.
	Since func() time.Time

	files map[fileID]*tail
	seams seams
	round int
	// more means that the round has left something for the next.
	more bool
	// passedOver names the first log in a folder that the round could not read. Only one
	// is ever told of, since rotation makes more and more of them.
	passedOver error
	told       bool
}

// allowance is what is left of a round's. Each entry at the top has bytes of its own, so that no guest's files hold up another's.
type allowance struct{ entries, bytes int }

type charged struct {
	*os.File
	left *allowance
}

func (c charged) ReadAt(into []byte, offset int64) (int, error) {
	count, err := c.File.ReadAt(into, offset)
	c.left.bytes -= count
	return count, err
}

type fileID struct{ device, inode uint64 }

// Round reads what is new, and reports whether more is waiting. A path that does not exist yet is no error,
// and an error that names a log in the folder does not mean that the others were left unread.
func (w *Watcher) Round(ctx context.Context) (more bool, err error) {
	if w.files == nil {
		w.files = map[fileID]*tail{}
	}
	w.round, w.more, w.passedOver = w.round+1, false, nil
	// The path may be that of a log in a guest's folder.
	top, err := os.OpenFile(w.Path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err == nil {
		defer top.Close()
		w.readFolder(ctx, top, w.Sandbox, w.Each, 0, &allowance{entries: mostEntries})
	} else if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		err = w.readEntry(ctx, unix.AT_FDCWD, w.Path, w.Sandbox, mostDepth, &allowance{bytes: roundBytes})
	}
	// One that is renamed may be missed once.
	maps.DeleteFunc(w.files, func(_ fileID, t *tail) bool { return t.seen < w.round-1 })
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil && !w.told {
		err, w.told = w.passedOver, w.passedOver != nil
	}
	return w.more, err
}

func (w *Watcher) readFolder(ctx context.Context, folder *os.File, sandbox string, each bool, depth int, left *allowance) {
	names, _ := folder.Readdirnames(max(left.entries, 1)) // what was listed is of use
	left.entries -= len(names)
	for _, name := range names {
		if each {
			sandbox, left = strings.TrimSuffix(name, ".log"), &allowance{entries: mostEntries / 16}
		}
		if depth == 0 {
			left.bytes = roundBytes
		}
		if ctx.Err() == nil && name != "due" && !strings.HasSuffix(name, ".spw.tmp") && !strings.HasSuffix(name, ".ledger.spw") && !strings.HasPrefix(name, ".doctor-") {
			// A guest's other files are not worth a line, but one that is named like a log was meant to be read.
			err := w.readEntry(ctx, int(folder.Fd()), name, sandbox, depth+1, left)
			if err != nil && w.passedOver == nil && !errors.Is(err, fs.ErrNotExist) && (strings.Contains(name, ".log") || strings.HasSuffix(name, ".journal")) {
				w.passedOver = err
			}
		}
	}
}

func (w *Watcher) readEntry(ctx context.Context, folder int, name, sandbox string, depth int, left *allowance) error {
	var listed, opened unix.Stat_t
	if err := unix.Fstatat(folder, name, &listed, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	id, kind := fileID{uint64(listed.Dev), listed.Ino}, listed.Mode&unix.S_IFMT //nolint:unconvert // its type differs by system
	t, changed := w.files[id], time.Unix(listed.Mtim.Unix())
	switch {
	case kind != unix.S_IFDIR && kind != unix.S_IFREG:
		return fmt.Errorf("%q is a link, or else neither a folder nor a regular file", name)
	case kind == unix.S_IFDIR && (depth >= mostDepth || left.entries <= 0), kind == unix.S_IFREG && changed.Before(w.Since()):
		return nil
	case t != nil && t.size == listed.Size && t.changed.Equal(changed) && !t.unfinished:
		t.seen = w.round
		return t.trouble(name)
	case kind == unix.S_IFREG && left.bytes <= 0:
		if w.more = true; t != nil {
			t.seen = w.round
		}
		return nil
	}
	fd, err := unix.Openat(folder, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %q: %w", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	// It may have been swapped since it was listed.
	if err := unix.Fstat(fd, &opened); err != nil || opened.Ino != listed.Ino || opened.Mode&unix.S_IFMT != kind {
		return err
	}
	if kind == unix.S_IFDIR {
		w.readFolder(ctx, file, sandbox, false, depth, left)
		return nil
	}
	if t == nil {
		t = &tail{}
		w.files[id] = t
	}
	t.seen, t.changed = w.round, changed
	if t.unreadable = checkPlain(charged{file, left}); t.unreadable != nil {
		t.size, t.unfinished = opened.Size, false
		return t.trouble(name)
	}
	admitted := true
	mend := func(lines *stdout.Scanner) [][]byte { return w.seams.mend(seam{sandbox, t, lines}) }
	w.Damaged(t.read(charged{file, left}, opened.Size, filepath.Ext(name) == ".spw", mend, func(records [][]byte) bool {
		admitted = w.Admit(ctx, strings.ToValidUTF8(sandbox, "?"), records)
		return admitted
	}))
	w.more = w.more || admitted && t.unfinished
	return t.trouble(name)
}

func (t *tail) trouble(name string) error {
	if t.unreadable == nil {
		return nil
	}
	return fmt.Errorf("%q %w", name, t.unreadable)
}

// checkPlain refuses what would have to be unpacked, since a guest could make that take any time.
func checkPlain(file io.ReaderAt) error {
	start := make([]byte, filekind.StartBytes)
	count, _ := file.ReadAt(start, 0) // a short file is told by what it has
	switch kind := filekind.Of(start[:count]); kind {
	case filekind.Plain, filekind.Empty:
		return nil
	default:
		return fmt.Errorf("is %s, and is passed over; give it to sandprof import", kind)
	}
}
