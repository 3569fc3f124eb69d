package proc

import (
	"bytes"
	"encoding/binary"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// Stat reads and parses the file as a stat file.
func (f *File) Stat() (Stat, error) {
	text, err := f.Read()
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(text)
}

// Threads appends the ids of a process's threads.
func (fs *FS) Threads(pid int, tids []int) ([]int, error) {
	folder, err := rawsys.Open(fs.Path(pid, "task"))
	if err != nil {
		return tids, err
	}
	defer folder.Close()
	return fs.numberedEntries(folder, tids)
}

func (fs *FS) numberedEntries(folder rawsys.File, numbers []int) ([]int, error) {
	const lengthOffset, nameOffset = 16, 19 // of struct linux_dirent64
	for {
		n, err := folder.ReadEntries(fs.buffer)
		for entries := fs.buffer[:n]; len(entries) > nameOffset; {
			if number, ok := Number(entries[nameOffset:]); ok {
				numbers = append(numbers, int(number))
			}
			entries = entries[binary.NativeEndian.Uint16(entries[lengthOffset:]):]
		}
		// A short read is not the end: a pending signal cuts one short too.
		if n <= 0 || err != nil {
			return numbers, err
		}
	}
}

// Lister lists processes.
type Lister struct {
	fs      *FS
	folder  rawsys.File
	loadavg File
}

// Lister opens the root for listing.
func (fs *FS) Lister() (*Lister, error) {
	folder, err := rawsys.Open(fs.root)
	return &Lister{fs: fs, folder: folder, loadavg: fs.File(fs.root + "/loadavg")}, err
}

// List appends the pids from first up, and perhaps a few below it. Its cost
// follows their number, not that of all processes.
func (l *Lister) List(first int, pids []int) ([]int, error) {
	// Linux and gVisor both put pid N at offset N+258 of the folder, after all else.
	const offsetOfPids = 256
	offset := int64(0)
	if first > 0 {
		offset = int64(first) + offsetOfPids
	}
	if err := l.folder.SeekTo(offset); err != nil {
		return pids, err
	}
	return l.fs.numberedEntries(l.folder, pids)
}

// Newest returns the pid that was given out last, or 0 where that is not told, as in gVisor.
func (l *Lister) Newest() int {
	text, err := l.loadavg.Read()
	if err != nil {
		return 0
	}
	pid, _ := Number(text[bytes.LastIndexByte(text, ' ')+1:])
	return int(pid)
}

// Close releases the descriptors.
func (l *Lister) Close() {
	l.folder.Close()
	l.loadavg.Close()
}
