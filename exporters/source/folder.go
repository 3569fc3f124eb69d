package source

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sandprof/sandprof/window/ring"
)

// readFolder reads the ring in dir, any other file there that holds windows,
// and the folders below it. A guest may have made them, so it follows no link
// and opens nothing but regular files.
func (c *collector) readFolder(dir string) error {
	records, damaged, err := ring.Read(dir)
	if err != nil {
		return err
	}
	c.Corrupt += damaged
	for _, record := range records {
		c.add(record)
	}

	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		var err error
		switch path := filepath.Join(dir, file.Name()); {
		case file.IsDir() && file.Name() != "lost+found":
			err = c.readFolder(path)
		case file.Type().IsRegular() && !ring.Owns(file.Name()) && !c.addName(file.Name()):
			err = c.readOtherFile(path)
		case file.Type() == fs.ModeSymlink:
			c.passOver(whyLink)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (c *collector) readOtherFile(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	// The limit ends a log that is still growing.
	return c.readStream(io.LimitReader(file, info.Size()), 0)
}
