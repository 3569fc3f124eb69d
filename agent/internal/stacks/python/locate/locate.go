// Package locate finds CPython in a process by what its binaries contain, never by their names.
package locate

import (
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"syscall"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/layout"
)

const (
	// maxBinaries bounds the cache, which is emptied when it is full.
	maxBinaries = 1024
	// maxVersionSearch bounds the search for the text of sys.version.
	maxVersionSearch = 16 << 20
)

// Interpreter is a running CPython.
type Interpreter struct {
	*layout.Layout
	// Runtime is the address of _PyRuntime.
	Runtime uint64
	// StackEnd is the top of the initial stack, where the kernel put the program's name.
	StackEnd uint64
	// GlibcTID is the offset of the thread id in a pthread_t, or 0 if the C library does not say.
	GlibcTID uint64
}

// Finder remembers what each binary is, so that a process made of known ones
// costs one reading of its maps.
type Finder struct {
	procRoot string
	maps     mapsReader
	binaries map[uint64]*facts
	// found holds the binaries of the current process, and learned the keys that it added to the cache.
	found   []loaded
	learned []uint64
}

type loaded struct {
	*facts
	key, base uint64
}

// NewFinder returns a Finder for the processes under procRoot.
func NewFinder(procRoot string) *Finder {
	return &Finder{procRoot: procRoot, maps: mapsReader{seed: maphash.MakeSeed()}, binaries: map[uint64]*facts{}}
}

// Find returns a process's interpreter. Its errors are those of stacks.Runtime's Attach.
func (f *Finder) Find(pid int, memory remote.Memory) (Interpreter, error) {
	process := f.procRoot + "/" + strconv.Itoa(pid)
	f.learned = f.learned[:0]
	if err := f.survey(process, memory); err != nil {
		return Interpreter{}, err
	}
	interpreter, err := f.choose(fromMemory(memory))
	isFinal := err != nil && !errors.Is(err, stacks.ErrOtherRuntime) && !errors.Is(err, stacks.ErrGone)
	if (len(f.learned) > 0 || isFinal) && !f.maps.unchanged(process+"/maps") {
		// After an exec, what was read may belong to another program than the map said.
		for _, key := range f.learned {
			delete(f.binaries, key)
		}
		return Interpreter{}, stacks.ErrOtherRuntime
	}
	return interpreter, err
}

func (f *Finder) choose(read readFunc) (Interpreter, error) {
	reason := stacks.ErrOtherRuntime
	// An extension may bring a second copy of libpython, which never starts.
	for _, binary := range f.found {
		if !binary.isPython {
			continue
		}
		if binary.version == 0 {
			f.learned = append(f.learned, binary.key)
		}
		interpreter, err := binary.interpreter(read)
		if err == nil {
			interpreter.StackEnd, interpreter.GlibcTID = f.maps.stackEnd, f.glibcTID(read)
			return interpreter, nil
		}
		if !errors.Is(err, errHole) && !errors.Is(err, stacks.ErrOtherRuntime) {
			reason = err
		}
	}
	return Interpreter{}, reason
}

// survey sets f.found to the process's binaries that are of interest.
func (f *Finder) survey(process string, memory remote.Memory) error {
	f.found = f.found[:0]
	err := f.maps.read(process+"/maps", func(o *object) {
		known, ok := f.binaries[o.key]
		if !ok {
			var err error
			if known, err = inspect(process, o, memory); err != nil {
				return // nothing was learned, so the next process is asked again
			}
			if len(f.binaries) >= maxBinaries {
				clear(f.binaries)
			}
			f.binaries[o.key], f.learned = known, append(f.learned, o.key)
		}
		if known != nil {
			f.found = append(f.found, loaded{known, o.key, o.base})
		}
	})
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ESRCH), err == nil && f.maps.lines == 0:
		return stacks.ErrGone
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM):
		return remote.ErrDenied
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM):
		return stacks.ErrOtherRuntime // these pass
	case err != nil:
		return fmt.Errorf("the program's memory map cannot be read: %w", err)
	}
	return nil
}

func (f *Finder) glibcTID(read readFunc) uint64 {
	for _, binary := range f.found {
		var field [12]byte // width in bits, count, offset
		if binary.tidField != 0 && read(field[:], binary.base+binary.tidField) == nil && le.Uint32(field[:]) == 32 {
			return uint64(le.Uint32(field[8:]))
		}
	}
	return 0
}

func (b loaded) interpreter(read readFunc) (Interpreter, error) {
	var published []byte
	if b.runtime != 0 && (b.version == 0 || b.version.Minor() >= 13) {
		published = make([]byte, layout.PublishedSize)
		// An old, small _PyRuntime may end where its mapping does.
		if err := read(published, b.base+b.runtime); err != nil && !errors.Is(err, errHole) {
			return Interpreter{}, err
		}
	}
	if b.version == 0 {
		var err error
		if b.version, err = b.findVersion(read, published); err != nil {
			return Interpreter{}, err
		}
	}
	build, err := layout.New(b.version, published)
	if err != nil {
		return Interpreter{}, err
	}
	if b.runtime == 0 {
		return Interpreter{}, fmt.Errorf("this build of %s hides its _PyRuntime symbol: use one that exports it", build.Build())
	}
	var first [8]byte
	if err := read(first[:], b.base+b.runtime+build.RuntimeInterpreters); err != nil {
		return Interpreter{}, err
	}
	if le.Uint64(first[:]) == 0 {
		return Interpreter{}, stacks.ErrOtherRuntime // not initialised yet
	}
	return Interpreter{Layout: build, Runtime: b.base + b.runtime}, nil
}

func (b loaded) findVersion(read readFunc, published []byte) (layout.Version, error) {
	if version := layout.PublishedVersion(published); version != 0 {
		return version, nil
	}
	if b.versionNumber != 0 {
		var number [4]byte
		if err := read(number[:], b.base+b.versionNumber); err != nil {
			return 0, err
		}
		return layout.Version(le.Uint32(number[:])), nil
	}
	const step, overlap = 32 << 10, 32
	buffer := make([]byte, step+overlap)
	size := min(b.zeroed.End-b.zeroed.Start, maxVersionSearch)
	for offset := uint64(0); offset < size; offset += step {
		piece := buffer[:min(size-offset, step+overlap)]
		if err := read(piece, b.base+b.zeroed.Start+offset); err != nil {
			return 0, err
		}
		if version := layout.FindVersion(piece); version != 0 {
			return version, nil
		}
	}
	return 0, stacks.ErrOtherRuntime
}
