// Package heap estimates from outside how much of a process's heap is in use. It
// finds the allocators' own books by their shape, so it needs no symbols. The
// process runs on meanwhile, so nothing read is trusted, and every walk is bounded.
package heap

import (
	"encoding/binary"
	"hash/maphash"
	"path"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/internal/proc"
)

// The names of the allocators.
const (
	Pymalloc = "pymalloc"
	Glibc    = "glibc malloc"
)

const (
	word = 8
	page = 4096
	// blockSize is the most that is read at once.
	blockSize = 64 << 10
)

var le = binary.LittleEndian

// Share is what one allocator has from the system, and the part of that in use, in bytes.
// Held is 0 if the process has no such allocator, or it cannot be read.
type Share struct{ Held, Live int64 }

// Refills reports whether much that was free before is in use now. A reading that missed free chunks looks the same.
func (s Share) Refills(before Share) bool {
	return s.Live-before.Live-max(s.Held-before.Held, 0) > s.noise()
}

func (s Share) noise() int64 { return max(1<<20, s.Held/100) }

// Census is one reading of a process. Only Pymalloc.Held is sure to be resident.
type Census struct{ Pymalloc, Glibc Share }

// Prices are what reading costs, besides copying.
type Prices struct{ Call, Part time.Duration }

// System opens processes. They share its buffers, so all are used from one goroutine.
type System struct {
	Open     func(pid int) remote.Memory
	Mappings func(pid int, visit func(proc.Mapping)) error
	Prices   Prices
	// Spent sums the cost of all reading so far.
	Spent time.Duration

	block, small []byte
	parts        []remote.Part
	digest       maphash.Hash
}

// span is a range of addresses.
type span struct{ start, end uint64 }

// Reader reads the heap of one program in one process.
type Reader struct {
	*System
	pid    int
	memory remote.Memory
	err    error

	// brk is the heap that the kernel names.
	brk      span
	glibc    glibc
	pymalloc pymalloc
	// last is the last census, and lastDigest a hash of the books that it began from.
	last       Census
	lastDigest uint64
	// lastOutline is malloc's at the last census.
	lastOutline Share
}

// Attach returns a reader that has yet to Search. It makes no system call.
func (s *System) Attach(pid int) *Reader { return &Reader{System: s, pid: pid, memory: s.Open(pid)} }

// Close releases the reader's descriptors.
func (r *Reader) Close() { r.memory.Close() }

// Search looks for the allocators that have not been found. It costs a millisecond or two.
func (r *Reader) Search() error {
	const mapsCalls = 40
	var libc, libpython, program []span
	var first string
	var growing *[]span
	r.err, r.Spent = nil, r.Spent+mapsCalls*r.Prices.Call
	err := r.Mappings(r.pid, func(m proc.Mapping) {
		name, before := path.Base(string(m.Name)), growing
		if growing = nil; first == "" && len(m.Name) > 0 {
			first = string(m.Name)
		}
		switch {
		case !m.Writable:
		case name == "[heap]":
			if r.brk.end = m.End; r.brk.start == 0 {
				r.brk.start = m.Start
			}
		case len(m.Name) == 0:
			// The zeroed part of a file's data follows it, and may have been joined to more.
			if before != nil && (*before)[len(*before)-1].end == m.Start {
				*before = append(*before, span{m.Start, min(m.End, m.Start+1<<20)})
			}
		case strings.HasPrefix(name, "libc.so.6"), strings.HasPrefix(name, "libc-2."):
			libc = append(libc, span{m.Start, m.End})
		case strings.HasPrefix(name, "libpython3."):
			growing = &libpython
		case string(m.Name) == first:
			growing = &program
		}
		if growing != nil {
			*growing = append(*growing, span{m.Start, min(m.End, m.Start+4<<20)})
		}
	})
	if err != nil {
		return err
	}
	if r.glibc.bins == 0 && len(libc) > 0 {
		r.findGlibc(libc[len(libc)-1])
	} else if r.glibc.bins == 0 && len(program) > 0 && r.brk.end != 0 {
		r.findGlibc(program[0]) // linked statically
	}
	// pymalloc keeps its table in memory from malloc.
	if r.glibc.bins != 0 && len(r.pymalloc.variables) == 0 {
		if len(libpython) > 0 {
			program = libpython
		}
		r.findPymalloc(program)
	}
	return r.err
}

// Census reads the heap, at a cost of about allowance at most. Unless force is set,
// it returns the last census again if the allocators' tables have not changed.
func (r *Reader) Census(allowance time.Duration, force bool) (Census, error) {
	r.err = nil
	r.digest.Reset()
	arenas, pools := r.readArenas(), r.readPools()
	if digest := r.digest.Sum64(); r.err == nil && (force || digest != r.lastDigest) {
		r.lastDigest = digest
		before := r.Spent
		r.lastOutline = r.outlineArenas(arenas)
		allowance -= min(r.Spent-before, allowance/4)
		r.last = Census{Pymalloc: r.samplePools(pools), Glibc: r.countChunks(arenas, allowance)}
	}
	return r.last, r.err
}

// Glance brings the last census up to date without walking malloc's heaps, whose small free chunks are taken to be as they were.
func (r *Reader) Glance() (Census, error) {
	r.err = nil
	malloc := r.outlineArenas(r.readArenas())
	malloc.Live = min(max(r.last.Glibc.Live+malloc.Live-r.lastOutline.Live, 0), malloc.Live)
	return Census{Pymalloc: r.samplePools(r.readPools()), Glibc: malloc}, r.err
}

// Outline tells in a few reads what an allocator holds. Only its large free pieces are seen,
// and the small ones count as live, so it is the change from one outline to the next that means much.
func (r *Reader) Outline(allocator string) (share Share) {
	if r.err = nil; allocator == Pymalloc {
		pools := r.readPools()
		share = Share{Held: pools.carved * pools.size, Live: pools.used * pools.size}
	} else {
		share = r.outlineArenas(r.readArenas())
	}
	if r.err != nil {
		return Share{}
	}
	return share
}

func (r *Reader) outlineArenas(all arenas) Share {
	const mostCalls = 200
	free, _ := r.followLists(all, largeChunk, mostCalls*r.Prices.Call)
	return all.share(free)
}

// read returns what is mapped of up to blockSize bytes. It lasts until the next read.
func (r *Reader) read(address uint64, size int) []byte {
	if r.block == nil {
		r.block = make([]byte, blockSize)
	}
	r.parts = append(r.parts[:0], remote.Part{Address: address, Data: r.block[:min(size, blockSize)]})
	return r.fill()[0].Data
}

// readEach reads size bytes at each of a few hundred addresses. Each part is whole or empty.
func (r *Reader) readEach(addresses []uint64, size int) []remote.Part {
	if len(r.small) < len(addresses)*size {
		r.small = make([]byte, len(addresses)*size)
	}
	r.parts = r.parts[:0]
	for i, address := range addresses {
		r.parts = append(r.parts, remote.Part{Address: address, Data: r.small[i*size : (i+1)*size]})
	}
	for i, part := range r.fill() {
		if len(part.Data) < size {
			r.parts[i].Data = nil
		}
	}
	return r.parts
}

func (r *Reader) fill() []remote.Part {
	const bytesPerNanosecond = 4
	if r.err == nil {
		r.err = r.memory.Read(r.parts)
	}
	each := r.Prices.Call
	if r.memory.Batches() {
		r.Spent, each = r.Spent+r.Prices.Call, r.Prices.Part
	}
	for i := range r.parts {
		if r.err != nil {
			r.parts[i].Data = nil
		}
		r.Spent += each + time.Duration(len(r.parts[i].Data)/bytesPerNanosecond)
	}
	return r.parts
}

// at returns the word at an offset, or 0 outside data.
func at(data []byte, offset int) uint64 {
	if offset < 0 || offset+word > len(data) {
		return 0
	}
	return le.Uint64(data[offset:])
}
