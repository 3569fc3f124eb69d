package ring

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sandprof/sandprof/internal/duefile"
)

// Archive writes the folder dir as a tar file that lacks no window, although writers
// may be at work. Like Read it goes on until it has all the files that are there.
func Archive(dir string, out io.Writer) error {
	archive, written := tar.NewWriter(out), map[entry]bool{}
	var previous []entry
	for listings := range maxListings {
		entries, err := list(dir)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.kind == unfinishedFile })
		if listings > 0 && settled(previous, entries) && !slices.ContainsFunc(previous, func(e entry) bool { return !written[e] }) {
			for _, d := range duefile.List(dir) {
				err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: d.Path(""), Mode: 0o644, ModTime: time.Now()}))
			}
			return errors.Join(err, archive.Close())
		}
		// The newest are the likeliest to be renamed.
		for _, e := range slices.Backward(entries) {
			if written[e] {
				continue
			}
			err := addFile(archive, dir, e)
			if written[e] = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		previous = entries
	}
	return fmt.Errorf("%s changes too fast to be read", dir)
}

func addFile(archive *tar.Writer, dir string, e entry) error {
	file, info, err := openRegular(filepath.Join(dir, e.name()), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	var contents []byte
	if e.kind == openSegment {
		// Its last record may be only half written.
		_, err = scan(io.LimitReader(file, info.Size()), func(record []byte) { contents = append(contents, record...) })
	} else {
		contents, err = io.ReadAll(io.LimitReader(file, info.Size()))
	}
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: e.name(), Size: int64(len(contents)), Mode: 0o644, ModTime: info.ModTime()})
	}
	if err == nil {
		_, err = archive.Write(contents)
	}
	return err
}
