// Package native unwinds and names the stacks of compiled code.
//
// A Space lists a process's executable mappings. Each leads to an image, which is
// what all processes share of one file: its headers, and indexes that are built when
// they are first needed. The rest is read through a small cache of blocks, and what
// is learnt of an address is kept in a cache of rules and one of names.
// All that a process or a file holds is untrusted. It is for one goroutine.
package native

import (
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// With the caches of blocks and of rules, which take under 1 MiB each, these come to less than 8 MiB.
const (
	maxIndexBytes = 4 << 20
	maxNameBytes  = 3 << 19
	maxImages     = 256
	// imageBytes is the most that an image's headers and cursors take.
	imageBytes = 2 << 10
)

// maxOpen bounds the descriptors that are kept between calls.
const maxOpen = 8

// Store holds what has been read of executable files, for all processes.
type Store struct {
	procRoot string
	now      func() time.Time

	images map[imageKey]*image
	// serial numbers the images and the files, and clock their uses.
	serial     uint32
	clock      uint64
	indexBytes int
	// opened are the files that are open, or that the present call has failed to open.
	opened []*file
	// rootDevice is that of the agent's root folder, once it has been needed.
	rootDevice uint64

	blocks blockCache
	rules  ruleCache
	names  nameCache
	// scratch holds a name or a part of a list of mappings.
	scratch []byte
	// added is what AddHeld has been told.
	added int64
}

// NewStore reads processes under procRoot.
func NewStore(procRoot string) *Store { return &Store{procRoot: procRoot, now: time.Now} }

// Held is the anonymous memory that it holds, in bytes.
func (s *Store) Held() int64 {
	return s.added + int64(len(s.images)*imageBytes+s.indexBytes+s.blocks.held()+s.rules.held()+s.names.bytes+cap(s.scratch))
}

// AddHeld makes Held include the buffers of a sampler that has no other way to report them, until it takes them off again.
func (s *Store) AddHeld(bytes int64) { s.added += bytes }

// Release gives back its memory: the tables to the system, and the names to the garbage collector.
// Spaces stay usable, and read their files again.
func (s *Store) Release() {
	s.closeFiles()
	for _, image := range s.images {
		s.evict(image)
	}
	free(s.blocks.blocks)
	free(s.rules.entries)
	*s = Store{procRoot: s.procRoot, now: s.now, serial: s.serial, added: s.added}
}

// settle ends a call. An open file would keep the workload from unmounting its file system, so only some on the root's stay open.
func (s *Store) settle() {
	excess := len(s.opened) - maxOpen
	s.opened = slices.DeleteFunc(s.opened, func(f *file) bool {
		if f.failed && !f.denied {
			s.evict(f.image) // What has been learnt of it meanwhile may be wrong.
		}
		if excess--; excess >= 0 || f.image.evicted || !s.isOnRoot(f) {
			f.fd.Close()
		}
		return f.fd == rawsys.NoFile
	})
}

func (s *Store) isOnRoot(f *file) bool {
	if s.rootDevice == 0 {
		root, _ := identify("/")
		s.rootDevice = root.device
	}
	return f.device == s.rootDevice
}

// closeFiles follows the end of any process, since an open file that has been deleted keeps its room on the disk.
func (s *Store) closeFiles() {
	for _, f := range s.opened {
		f.fd.Close()
	}
	s.opened = nil
}

func (s *Store) nextSerial() uint32 {
	s.serial++
	return s.serial
}

func (s *Store) buffer() []byte {
	if s.scratch == nil {
		s.scratch = make([]byte, 16<<10)
	}
	return s.scratch
}

// leastUsed gives the image that has gone unused for longest, of those that qualify.
func (s *Store) leastUsed(qualifies func(*image) bool) (oldest *image) {
	for _, image := range s.images {
		if qualifies(image) && (oldest == nil || image.used < oldest.used) {
			oldest = image
		}
	}
	return oldest
}

// evict empties an image, since mappings may point to it for long.
func (s *Store) evict(old *image) {
	if !old.evicted {
		s.dropIndexes(old)
		delete(s.images, old.key)
		*old = image{evicted: true}
	}
}

// buildIndex lends room for some words to build, which returns how many it has filled.
func (s *Store) buildIndex(owner *image, words int, build func(room []uint64) int) {
	for s.indexBytes+inPages(8*words) > maxIndexBytes {
		other := s.leastUsed(func(i *image) bool { return i != owner && i.indexBytes > 0 })
		if other == nil {
			break
		}
		s.dropIndexes(other)
	}
	room := allocate[uint64](words)
	size := inPages(8 * build(room))
	owner.rooms, owner.indexBytes = append(owner.rooms, room), owner.indexBytes+size
	s.indexBytes += size
}

func (s *Store) dropIndexes(i *image) {
	if i.symbols = nil; i.framesIndexed {
		i.frames.Index(nil)
	}
	for _, room := range i.rooms {
		free(room)
	}
	s.indexBytes -= i.indexBytes
	i.rooms, i.indexBytes, i.framesIndexed = nil, 0, false
}

func inPages(size int) int { return (size + unix.Getpagesize() - 1) &^ (unix.Getpagesize() - 1) }

// allocate gives zeroed memory outside Go's heap, for a type without pointers, or nil. It does not
// count towards the next collection, costs nothing until it is touched, and can be given back at once.
func allocate[T any](count int) []T {
	var one T
	memory, err := unix.Mmap(-1, 0, count*int(unsafe.Sizeof(one)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil
	}
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // It fails where there are none.
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count)
}

func free[T any](memory []T) {
	if len(memory) > 0 {
		_ = unix.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(&memory[0])), len(memory)*int(unsafe.Sizeof(memory[0]))))
	}
}

// site is an offset in an image or a file, which is named by its serial number.
type site struct{ serial, offset uint64 }

// slot spreads sites over a cache of 1<<bits entries.
func (s site) slot(bits int) int {
	return int((s.offset ^ s.serial<<40) * 0x9e3779b97f4a7c15 >> (64 - bits))
}
