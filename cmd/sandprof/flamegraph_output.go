package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/term"

	"github.com/sandprof/sandprof/flamegraph"
)

// deliverGraph writes a rendering to path, or where a person would want it if path is empty.
func deliverGraph(rendered []byte, format flamegraph.Format, path string, stdout, stderr io.Writer) error {
	file, isFile := stdout.(*os.File)
	wouldFloodTerminal := isFile && term.IsTerminal(int(file.Fd())) && format != flamegraph.Folded
	if path == "-" || path == "" && !wouldFloodTerminal {
		_, err := stdout.Write(rendered)
		return err
	}
	unnamed := path == ""
	if unnamed {
		path = unusedName("flamegraph", format.Extension())
	}
	if err := replaceFile(path, rendered); err != nil {
		if cause := errors.Unwrap(err); cause != nil {
			err = cause // without the temporary file's name
		}
		return fmt.Errorf("cannot write %q: %w", path, err)
	}
	if unnamed {
		fmt.Fprintln(stderr, "Wrote", path)
	}
	return nil
}

func unusedName(stem, extension string) string {
	name := stem + extension
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
}

// replaceFile leaves path with all of data or as it was. Links and permissions are kept.
func replaceFile(path string, data []byte) error {
	existing, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !existing.Mode().IsRegular():
		return os.WriteFile(path, data, 0) // a pipe or device cannot be replaced
	default:
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}

	temporary := filepath.Join(filepath.Dir(path), ".sandprof-"+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary) }()
	defer file.Close()
	if existing != nil {
		if err := file.Chmod(existing.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// isSameFile reports whether two paths lead to one regular file.
func isSameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}
