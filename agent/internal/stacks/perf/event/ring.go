package event

import (
	"encoding/binary"
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const headerBytes = 8

// ErrNoMemory means that the kernel would not lock so much memory for a ring.
var ErrNoMemory = errors.New("too little memory may be locked for perf events")

// Ring is a buffer that the kernel fills with records. When it is full, new ones are dropped and counted.
type Ring struct {
	owner        Event
	mapped, data []byte
	control      *unix.PerfEventMmapPage
	head, tail   uint64
	// joined holds a record that runs over the ring's end.
	joined []byte
}

// NewRing makes the ring of a processor. Its size is a power of two, and at least a page.
func NewRing(cpu, size int) (*Ring, error) {
	// An event that does nothing owns it, so that it outlasts any thread of the workload.
	owner, err := open(unix.PerfEventAttr{Config: unix.PERF_COUNT_SW_DUMMY, Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel}, 0, cpu)
	if err != nil {
		return nil, err
	}
	return mapRing(owner, size)
}

// mapRing takes over the event.
func mapRing(owner Event, size int) (*Ring, error) {
	page := os.Getpagesize()
	mapped, err := unix.Mmap(int(owner.File), 0, page+max(size, page), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		if owner.Close(); errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOMEM) {
			err = ErrNoMemory
		}
		return nil, err
	}
	return &Ring{owner: owner, mapped: mapped, data: mapped[page:], control: (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapped[0]))}, nil
}

// Held is the memory that it takes, in bytes.
func (r *Ring) Held() int64 { return int64(len(r.mapped)) }

// Refresh brings in the records written so far, and returns the position of their end.
func (r *Ring) Refresh() uint64 {
	r.head = atomic.LoadUint64(&r.control.Data_head)
	return r.head
}

// Position is where the next record begins.
func (r *Ring) Position() uint64 { return r.tail }

// Peek decodes the next record, which lasts until Skip.
func (r *Ring) Peek(record *Record) bool {
	if r.tail == r.head {
		return false
	}
	at := int(r.tail & uint64(len(r.data)-1))
	size := r.sizeAt(at)
	if at+size <= len(r.data) {
		record.decode(r.data[at : at+size])
	} else {
		r.joined = append(append(r.joined[:0], r.data[at:]...), r.data[:at+size-len(r.data)]...)
		record.decode(r.joined)
	}
	return true
}

// Skip gives the room of the record that Peek found back to the kernel.
func (r *Ring) Skip() {
	r.tail += uint64(r.sizeAt(int(r.tail & uint64(len(r.data)-1))))
	atomic.StoreUint64(&r.control.Data_tail, r.tail)
}

// sizeAt takes all that is unread for one record, should a header make no sense.
func (r *Ring) sizeAt(at int) int {
	size, unread := int(binary.NativeEndian.Uint16(r.data[at+6:])), int(min(r.head-r.tail, uint64(len(r.data))))
	if size < headerBytes || size%8 != 0 || size > unread {
		return unread
	}
	return size
}

// Close gives back the memory and the descriptor.
func (r *Ring) Close() {
	_ = unix.Munmap(r.mapped) // It fails only for what is not mapped.
	r.owner.Close()
	*r = Ring{owner: r.owner}
}
