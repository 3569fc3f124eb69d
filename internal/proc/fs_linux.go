// Package proc reads /proc on the sampling path, where prometheus/procfs costs
// too much: it keeps files open, reuses one buffer, and copes with gVisor's dialect.
package proc

import (
	"strconv"
	"syscall"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// maxKeptOpen bounds the descriptors held. Further files are opened for each read.
const maxKeptOpen = 256

// FS is a proc file system. It is for one goroutine, and bytes that it returns
// last until its next use.
type FS struct {
	root     string
	buffer   []byte
	keptOpen int
}

// New returns the file system mounted at root.
func New(root string) *FS { return &FS{root: root, buffer: make([]byte, 16<<10)} }

// Root is where the file system is mounted.
func (fs *FS) Root() string { return fs.root }

// Path names a file of a process.
func (fs *FS) Path(pid int, name string) string {
	return fs.root + "/" + strconv.Itoa(pid) + "/" + name
}

// ThreadPath names a file of a thread.
func (fs *FS) ThreadPath(pid, tid int, name string) string {
	return fs.Path(pid, "task/"+strconv.Itoa(tid)+"/"+name)
}

// Read returns the start of a file: all of one that the kernel writes in one piece.
func (fs *FS) Read(path string) ([]byte, error) {
	file, err := rawsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	n, err := file.Read(fs.buffer)
	return fs.buffer[:n], err
}

// Stat reads a process's stat file. Its Name lasts until the next use of fs.
func (fs *FS) Stat(pid int) (Stat, error) {
	text, err := fs.Read(fs.Path(pid, "stat"))
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(text)
}

// HasSchedstat reports whether threads' times can be had in nanoseconds, and not only in ticks.
func (fs *FS) HasSchedstat() bool {
	text, err := fs.Read(fs.root + "/self/schedstat")
	return err == nil && string(text) != "0 0 0\n"
}

// File is a small file that is read again and again.
type File struct {
	fs   *FS
	path string
	fd   rawsys.File
}

// File returns the file at path, which need not be under the root. It is opened on first use.
func (fs *FS) File(path string) File { return File{fs: fs, path: path, fd: rawsys.NoFile} }

// Read returns the file's present contents.
func (f *File) Read() ([]byte, error) {
	if f.fs == nil {
		return nil, syscall.ENOENT
	}
	if f.fd == rawsys.NoFile {
		if f.fs.keptOpen >= maxKeptOpen {
			return f.fs.Read(f.path)
		}
		fd, err := rawsys.Open(f.path)
		if err != nil {
			return nil, err
		}
		f.fd = fd
		f.fs.keptOpen++
	}
	n, err := f.fd.Pread(f.fs.buffer, 0)
	return f.fs.buffer[:n], err
}

// Stat reads and parses the file as a stat file.
func (f *File) Stat() (Stat, error) {
	text, err := f.Read()
	if err != nil {
		return Stat{}, err
	}
	return ParseStat(text)
}

// Close releases the descriptor. A later Read opens the file again.
func (f *File) Close() {
	if f.fs != nil && f.fd != rawsys.NoFile {
		f.fd.Close()
		f.fs.keptOpen--
	}
}
