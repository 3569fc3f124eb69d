package native

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

const deletedSuffix = " (deleted)"

// identity tells one version of a file from another. A program that is built again often gets its old inode.
type identity struct {
	device, inode uint64
	size          int64
	modified      unix.Timespec
}

func identityOf(stat *unix.Stat_t) identity {
	return identity{stat.Dev, stat.Ino, stat.Size, stat.Mtim}
}

// has compares inodes without their high bits, in which an overlay numbers its layers.
func (id identity) has(m *Mapping) bool { return uint32(id.inode) == uint32(m.Inode) }

// identify looks at a path without opening it, since opening a device or a FIFO has effects.
func identify(path string) (identity, bool) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	rawsys.Count(1)
	return identityOf(&stat), err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

func (s *Store) pathOf(pid int, name string) string {
	return s.procRoot + "/" + strconv.Itoa(pid) + "/" + name
}

// locate finds a path that leads to the file of a mapping.
func (s *Store) locate(pid int, m *Mapping) (route string, id identity, ok bool) {
	inRoot := s.pathOf(pid, "root"+m.Path)
	atPath, exists := identify(inRoot)
	if exists && atPath.has(m) {
		return inRoot, atPath, true
	}
	// The first serves a process that has gone or changed its root, and the second a program that has been deleted.
	for _, route := range [...]string{m.Path, s.pathOf(pid, "exe")} {
		if id, ok := identify(route); ok && id.has(m) && (route != m.Path || id.device == unix.Mkdev(m.Major, m.Minor) || !exists) {
			return route, id, true
		}
	}
	// This is the very file, but takes a capability.
	route = s.pathOf(pid, fmt.Sprintf("map_files/%x-%x", m.Start, m.End))
	if id, ok := identify(route); ok && (id.has(m) || id.device != unix.Mkdev(m.Major, m.Minor)) {
		return route, id, true
	}
	// A mapping on an overlay may give the numbers of the file beneath, which nothing can check.
	return inRoot, atPath, exists && atPath.device != unix.Mkdev(m.Major, m.Minor) && !strings.HasSuffix(m.Path, deletedSuffix)
}

// file is opened when a block is missing from the cache.
// It is never mapped, as that would crash the agent if it were truncated.
type file struct {
	store  *Store
	image  *image
	serial uint32
	identity
	route string
	fd    rawsys.File
	// failed means that it could not be opened, and denied that there is no use in trying again.
	failed, denied bool
}

func (s *Store) newFile(owner *image, route string, id identity) *file {
	return &file{store: s, image: owner, serial: s.nextSerial(), identity: id, route: route, fd: rawsys.NoFile}
}

// ReadAt implements io.ReaderAt.
func (f *file) ReadAt(buffer []byte, offset int64) (n int, err error) {
	if offset >= f.size {
		return 0, io.EOF
	}
	if len(buffer) >= blockSize {
		n = f.read(buffer, offset)
	} else {
		for n < len(buffer) {
			at := offset + int64(n)
			block := f.store.blocks.get(f, at/blockSize)
			if int64(len(block)) <= at%blockSize {
				break
			}
			n += copy(buffer[n:], block[at%blockSize:])
		}
	}
	if n < len(buffer) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) read(buffer []byte, offset int64) int {
	if f.fd == rawsys.NoFile && !f.failed {
		f.store.opened = append(f.store.opened, f)
		f.failed = !f.open() && (!f.reroute() || !f.open())
	}
	if f.failed {
		return 0
	}
	n, _ := f.fd.Pread(buffer, offset)
	return n
}

func (f *file) open() bool {
	// What is at the path may have changed since the last call.
	if id, ok := identify(f.route); !ok || id != f.identity {
		return false
	}
	var stat unix.Stat_t
	var err error
	f.fd, err = rawsys.Open(f.route)
	if f.denied = errors.Is(err, unix.EACCES); err == nil && (unix.Fstat(int(f.fd), &stat) != nil || identityOf(&stat) != f.identity) {
		f.fd.Close()
	}
	return f.fd != rawsys.NoFile
}

// reroute goes by the process that is being looked at, for the one that showed the way may have ended.
func (f *file) reroute() (ok bool) {
	if i := f.image; f == i.file {
		f.route, _, ok = f.store.locate(i.pid, &i.mapping)
	} else {
		f.route, _, ok = f.store.locateDebugFile(i)
	}
	return ok
}
