package ebpf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// The programs are assembled by cilium/ebpf, but loaded here: its loader brings BTF, DWARF and feature probes,
// which would add 0.7 MiB to the agent. Each request is a member of union bpf_attr. All pointers have 64 bits.

func bpf[R any](command uintptr, request *R) (rawsys.File, error) {
	fd, _, errno := syscall.RawSyscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(request)), unsafe.Sizeof(*request))
	if errno != 0 {
		return rawsys.NoFile, errno
	}
	return rawsys.File(fd), nil
}

func objectName(text string) (name [unix.BPF_OBJ_NAME_LEN]byte) {
	copy(name[:len(name)-1], text)
	return name
}

func cString(text string) *byte { return &append([]byte(text), 0)[0] }

func loadProgram(kind uint32, instructions code) (rawsys.File, error) {
	var encoded bytes.Buffer
	if err := instructions.Marshal(&encoded, binary.LittleEndian); err != nil {
		return rawsys.NoFile, err
	}
	request := struct {
		kind, count   uint32
		code, licence *byte
		_             [24]byte // the log, the kernel's version and flags
		name          [unix.BPF_OBJ_NAME_LEN]byte
	}{
		// The kernel lets only a program with such a licence walk a stack.
		kind: kind, count: uint32(encoded.Len() / 8), code: &encoded.Bytes()[0], licence: cString("Dual MIT/GPL"), name: objectName("sandprof"),
	}
	fd, errno := loadUndisturbed(unsafe.Pointer(&request), unsafe.Sizeof(request))
	if errno != 0 {
		return rawsys.NoFile, errno
	}
	return rawsys.File(fd), nil
}

// loadUndisturbed blocks signals, since the verifier gives up at any, and Go sends one to a goroutine that
// takes long. Nothing here can be preempted, so it stays on its thread without the extra one that locking would start.
//
//go:nosplit
func loadUndisturbed(request unsafe.Pointer, size uintptr) (fd uintptr, errno syscall.Errno) {
	all, usual := ^uint64(0), uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&usual)), 8, 0, 0)
	fd, _, errno = syscall.RawSyscall(unix.SYS_BPF, unix.BPF_PROG_LOAD, uintptr(request), size)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&usual)), 0, 8, 0, 0)
	return fd, errno
}

func openTracepoint(name string, program rawsys.File) (rawsys.File, error) {
	return bpf(unix.BPF_RAW_TRACEPOINT_OPEN, &struct {
		name       *byte
		program, _ uint32
	}{name: cString(name), program: uint32(program)})
}

// table is a map in the kernel. Its keys and values have no padding.
type table[K, V any] struct {
	rawsys.File
	// keys and values are room for a batch.
	keys   []K
	values []V
}

// create returns the memory that it takes. The kernel allocates it all at once, so that no program ever does.
func (t *table[K, V]) create(kind uint32, name string, entries uint32) (held int64, err error) {
	const entryOverhead = 72 // with its bucket
	key, value := uint32(unsafe.Sizeof(*new(K))), uint32(unsafe.Sizeof(*new(V)))
	t.File, err = bpf(unix.BPF_MAP_CREATE, &struct {
		kind, key, value, entries uint32
		_                         [12]byte // flags, the inner map and the NUMA node
		name                      [unix.BPF_OBJ_NAME_LEN]byte
	}{kind: kind, key: key, value: value, entries: entries, name: objectName("sandprof_" + name)})
	return int64(entries * (key + value + entryOverhead)), err
}

func (t *table[K, V]) entry(command uintptr, key K, value *V) bool {
	_, err := bpf(command, &struct {
		table, _ uint32
		key      *K
		value    *V
	}{table: uint32(t.File), key: &key, value: value})
	return err == nil
}

func (t *table[K, V]) put(key K, value V) bool { return t.entry(unix.BPF_MAP_UPDATE_ELEM, key, &value) }

func (t *table[K, V]) remove(key K) { t.entry(unix.BPF_MAP_DELETE_ELEM, key, nil) }

// take gives and removes a value, which is zero if there is none.
func (t *table[K, V]) take(key K) (value V) {
	if t.entry(unix.BPF_MAP_LOOKUP_ELEM, key, &value) {
		t.remove(key)
	}
	return value
}

// each visits every entry, and drain removes them too.
func (t *table[K, V]) each(visit func(*K, *V)) error {
	return t.batches(unix.BPF_MAP_LOOKUP_BATCH, visit)
}

func (t *table[K, V]) drain(visit func(*K, *V)) error {
	return t.batches(unix.BPF_MAP_LOOKUP_AND_DELETE_BATCH, visit)
}

func (t *table[K, V]) clear() { _ = t.drain(func(*K, *V) {}) }

func (t *table[K, V]) batches(command uintptr, visit func(*K, *V)) error {
	const batch = 32
	if t.keys == nil {
		t.keys, t.values = make([]K, batch), make([]V, batch)
	}
	request := struct {
		from, next   *uint64
		keys         *K
		values       *V
		count, table uint32
	}{next: new(uint64), keys: &t.keys[0], values: &t.values[0], table: uint32(t.File)}
	for ; ; request.from = request.next {
		request.count = batch
		_, err := bpf(command, &request)
		last := errors.Is(err, unix.ENOENT)
		if err != nil && !last {
			return err
		}
		for i := range request.count {
			visit(&t.keys[i], &t.values[i])
		}
		if last {
			return nil
		}
	}
}
