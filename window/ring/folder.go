package ring

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// folder is the ring's files, and the few ways in which they change.
type folder struct {
	dir string
	// mode is given to the folder if it has to be made again.
	mode fs.FileMode
	budget
	// patience is how long to wait for another writer, which may be frozen.
	patience time.Duration
	// beforeChange lets tests look at, or stop at, each state that a crash could leave.
	beforeChange func() error
}

func (f *folder) path(e entry) string { return filepath.Join(f.dir, e.name()) }

// lock keeps writers from making room at once, and returns the way to unlock.
// The lock is advice: a file system may have none, and gVisor's is private to
// one sandbox. Without it work may be done twice and the bound overshot for a
// moment, but nothing is lost.
func (f *folder) lock() (unlock func(), err error) {
	if err := os.MkdirAll(f.dir, f.mode); err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(f.dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	const longestPause = 20 * time.Millisecond
	for pause, waited := time.Millisecond, time.Duration(0); waited < f.patience; pause = min(2*pause, longestPause) {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
		time.Sleep(pause)
		waited += pause
	}
	return func() {
		// A child that is between fork and exec shares the lock, so closing is not enough.
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN)
		_ = dir.Close()
	}, nil
}

// openRegular neither follows a link nor waits on a pipe that was put in a file's place.
func openRegular(path string, flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(path, flags|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func (f *folder) change(do func() error) error {
	if f.beforeChange != nil {
		if err := f.beforeChange(); err != nil {
			return err
		}
	}
	return do()
}

// create makes a file. One with contents is on the disk when it returns.
func (f *folder) create(e entry, contents [][]byte) error {
	return f.change(func() error {
		file, _, err := openRegular(f.path(e), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		if len(contents) > 0 {
			err = writeThrough(file, contents)
		}
		if closeErr := file.Close(); err == nil {
			err = closeErr
		}
		if err != nil {
			_ = os.Remove(f.path(e))
		}
		return err
	})
}

func writeThrough(file *os.File, contents [][]byte) error {
	out := bufio.NewWriterSize(file, 32<<10)
	for _, part := range contents {
		_, _ = out.Write(part) // Flush returns the error
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// publish makes a file appear whole, and durably enough to delete those that it replaces.
//
// Writers that share no lock may do the same work at once, and must not each add
// a copy. So the name depends only on the work, and one who comes late gives up.
func (f *folder) publish(k kind, contents [][]byte, replaced []entry) error {
	var size int64
	work := sha256.New()
	for _, part := range contents {
		size += int64(len(part))
		work.Write(part)
	}
	for _, e := range replaced {
		work.Write([]byte(e.name()))
	}
	if size == 0 {
		return nil
	}
	unfinished := newEntry(replaced[0].order, packTag, size, totalWeight(replaced), unfinishedFile)
	if err := f.create(unfinished, contents); err != nil {
		return err
	}
	finished := unfinished
	finished.kind, finished.unique = k, hex.EncodeToString(work.Sum(nil)[:5])
	err := f.change(func() error {
		for _, e := range replaced {
			if _, err := os.Lstat(f.path(e)); err != nil {
				return err
			}
		}
		return os.Rename(f.path(unfinished), f.path(finished))
	})
	if err != nil {
		// If this fails too, the next compaction clears it away.
		_ = f.remove(unfinished)
		return err
	}
	// Not every file system can sync a folder, and only a power cut would tell.
	if dir, err := os.Open(f.dir); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

func (f *folder) remove(entries ...entry) error {
	for _, e := range entries {
		if err := f.change(func() error { return os.Remove(f.path(e)) }); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// seal closes a segment, whether its writer is this one, another or dead.
func (f *folder) seal(segment entry) error {
	info, err := os.Lstat(f.path(segment))
	if err == nil {
		closed := segment
		closed.kind, closed.size, closed.weight = closedFile, info.Size(), info.Size()
		err = f.change(func() error { return os.Rename(f.path(segment), f.path(closed)) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
