package proc

import (
	"github.com/sandprof/sandprof/internal/rawsys"
)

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
	for {
		n, err := folder.ReadEntries(fs.buffer)
		numbers = AppendNumbered(numbers, fs.buffer[:n])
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
	if err := l.folder.SeekTo(ListingOffset(first)); err != nil {
		return pids, err
	}
	return l.fs.numberedEntries(l.folder, pids)
}

// Newest is NewestPID of this system.
func (l *Lister) Newest() int {
	text, _ := l.loadavg.Read()
	return NewestPID(text)
}

// Close releases the descriptors.
func (l *Lister) Close() {
	l.folder.Close()
	l.loadavg.Close()
}
