package native

import (
	"bytes"
	"io"
	"os"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/cfi"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/elf"
	"github.com/sandprof/sandprof/agent/internal/stacks/native/pcln"
)

const (
	vdsoPath = "[vdso]"
	// Together one image's indexes fit in maxIndexBytes.
	maxSymbols   = 384 << 10
	maxFunctions = 128 << 10
)

// imageKey has no identity for a file that cannot be read.
type imageKey struct {
	path string
	identity
}

// image is what is known of one file of code.
type image struct {
	key     imageKey
	serial  uint32
	used    uint64
	evicted bool
	// pid and mapping are where it was last met.
	pid     int
	mapping Mapping

	file *file
	// headers is nil unless it is ELF, and golang unless it is also Go.
	headers *elf.File
	frames  *cfi.Table
	golang  *pcln.Table

	symbols *elf.Symbols
	// exportsOnly means that the symbols leave out most functions.
	exportsOnly   bool
	framesIndexed bool
	rooms         [][]uint64
	indexBytes    int
}

// imageOf finds the image of a mapping that has a file.
func (s *Store) imageOf(pid int, m *Mapping) *image {
	key, route := imageKey{path: strings.TrimSuffix(m.Path, deletedSuffix)}, ""
	if m.Path != vdsoPath {
		if found, id, ok := s.locate(pid, m); ok {
			route, key.identity = found, id
		}
	}
	if i := s.images[key]; i != nil {
		return i
	}
	if s.images == nil {
		s.images = map[imageKey]*image{}
	} else if len(s.images) >= maxImages {
		s.evict(s.leastUsed(func(*image) bool { return true }))
	}
	i := &image{key: key, serial: s.nextSerial(), pid: pid, mapping: *m}
	s.images[key] = i
	if route != "" {
		i.file = s.newFile(i, route, key.identity)
		i.parse(i.file)
	} else if m.Path == vdsoPath {
		i.parse(bytes.NewReader(s.ownVDSO()))
	}
	return i
}

func (i *image) parse(reader io.ReaderAt) {
	if i.headers = elf.Parse(reader); i.headers != nil {
		i.frames, i.golang = cfi.New(i.headers), pcln.New(i.headers)
	}
}

// ownVDSO copies the agent's, which is the same as that of any other 64-bit process.
func (s *Store) ownVDSO() []byte {
	parts := []remote.Part{{}}
	s.readMappings(s.procRoot+"/self/maps", func(m Mapping) {
		if m.Path == vdsoPath {
			parts[0] = remote.Part{Address: m.Start, Data: make([]byte, m.End-m.Start)}
		}
	})
	memory := remote.NewSystem(s.procRoot).Open(os.Getpid())
	defer memory.Close()
	if memory.Read(parts) != nil {
		return nil
	}
	return parts[0].Data
}

// address gives the file's own address of an offset.
func (i *image) address(offset uint64) (uint64, bool) {
	if i.headers == nil {
		return 0, false
	}
	return i.headers.Address(offset)
}

func (i *image) goFunction(address uint64) (pcln.Function, bool) {
	if i.golang == nil {
		return pcln.Function{}, false
	}
	return i.golang.Find(address)
}

// function finds an address in .eh_frame.
func (s *Store) function(i *image, address uint64) (cfi.Function, bool) {
	if size := i.frames.IndexSize(); size > 0 && !i.framesIndexed {
		s.buildIndex(i, min(size, maxFunctions), i.frames.Index)
		i.framesIndexed = true
	}
	return i.frames.Find(address)
}

// symbolsOf indexes the fullest table that there is.
func (s *Store) symbolsOf(i *image) *elf.Symbols {
	if i.symbols != nil {
		return i.symbols
	}
	from, table := i.headers, i.headers.Symbols
	if table.Count() == 0 {
		if route, id, ok := s.locateDebugFile(i); ok {
			if debug := elf.Parse(s.newFile(i, route, id)); debug != nil && debug.BuildID == from.BuildID {
				from, table = debug, debug.Symbols
			}
		}
	}
	if i.exportsOnly = table.Count() == 0; i.exportsOnly {
		from, table = i.headers, i.headers.Exports
	}
	s.buildIndex(i, min(table.Count(), maxSymbols), func(room []uint64) int {
		i.symbols = from.Index(table, room)
		return i.symbols.Len()
	})
	return i.symbols
}

func (s *Store) locateDebugFile(i *image) (route string, id identity, ok bool) {
	buildID := i.headers.BuildID
	if len(buildID) <= 2 {
		return "", id, false
	}
	path := "/usr/lib/debug/.build-id/" + buildID[:2] + "/" + buildID[2:] + ".debug"
	for _, route = range [...]string{s.pathOf(i.pid, "root"+path), path} {
		if id, ok = identify(route); ok {
			break
		}
	}
	return route, id, ok
}
