// Package hookdir puts the files of a hook where the workload can load them.
package hookdir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// File is one of a hook's.
type File struct{ Name, Text string }

// Hook is a set of files that belong in one folder.
type Hook struct {
	// Title is for messages, and Prefix begins the folder's name.
	Title, Prefix string
	// Unfit are the characters that the variable which names the folder cannot hold.
	Unfit string
	Files []File
}

// Install returns a folder with the hook in it, in the first of some temporary folders that will
// have it. The folder is named for its contents and is left there, for daemons and later runs.
func (h Hook) Install(temporary ...string) (folder string, err error) {
	sum := crc32.NewIEEE()
	for _, file := range h.Files {
		_, _ = sum.Write([]byte(file.Text))
	}
	name := fmt.Sprintf("%s-%d-%08x", h.Prefix, os.Geteuid(), sum.Sum32())
	for _, parent := range temporary {
		if folder = filepath.Join(parent, name); !filepath.IsAbs(folder) || strings.ContainsAny(folder, h.Unfit) {
			continue
		}
		failure := h.check(folder)
		if errors.Is(failure, os.ErrNotExist) {
			// Of two agents that start at once, one finds the other's.
			if failure = h.write(folder); h.check(folder) == nil {
				failure = nil
			}
		}
		if failure == nil {
			return folder, nil
		}
		err = errors.Join(err, failure)
	}
	return "", errors.Join(errors.New("no temporary folder can hold the "+h.Title), err)
}

// check makes sure that nobody else could have put code there.
func (h Hook) check(folder string) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a folder of this user's alone", folder)
	}
	// A cleaner of old files may have emptied it.
	for _, file := range h.Files {
		if _, err := os.Lstat(filepath.Join(folder, file.Name)); err != nil {
			return errors.Join(err, os.RemoveAll(folder))
		}
	}
	return nil
}

// write makes the folder appear whole, and readable to a workload that changes its user.
func (h Hook) write(folder string) error {
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".sandprof-hook-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for _, file := range h.Files {
		path := filepath.Join(draft, file.Name)
		if err := errors.Join(os.WriteFile(path, []byte(file.Text), 0o600), os.Chmod(path, 0o644)); err != nil {
			return err
		}
	}
	if err := os.Chmod(draft, 0o755); err != nil {
		return err
	}
	return os.Rename(draft, folder)
}
