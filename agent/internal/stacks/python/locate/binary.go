package locate

import (
	"bytes"
	"errors"
	"syscall"
	"unsafe"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/layout"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// facts are what one binary offers. Places are offsets from where it is loaded, and 0 if absent.
type facts struct {
	isPython bool
	// runtime is _PyRuntime, which came with 3.7, and versionNumber is Py_Version, from 3.11.
	runtime, versionNumber uint64
	// zeroed holds the text of sys.version, once the interpreter has started.
	zeroed remote.Range
	// version is filled in by the first process that shows it.
	version layout.Version
	// tidField is glibc's description, for debuggers, of where a thread's id is.
	tidField uint64
}

// inspect reads a binary from the process itself, which works even if the file
// is deleted or out of reach. It returns nil for one that is of no interest.
func inspect(process string, o *object, memory remote.Memory) (*facts, error) {
	image, err := openELF(fromMemory(memory), o.base)
	file := mappedFile{process: process, object: o, file: rawsys.NoFile}
	defer file.file.Close()
	if err != nil && !errors.Is(err, errNotELF) && !errors.Is(err, errHole) && !errors.Is(err, stacks.ErrGone) {
		// Memory is closed to us. The file still tells whether that is worth reporting.
		image, err = openELF(file.read, 0)
	}
	if errors.Is(err, errNotELF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	place := func(address uint64) uint64 {
		if address == 0 {
			return 0
		}
		return address - image.origin
	}
	runtime := image.symbol("_PyRuntime")
	if runtime == 0 && !image.isLibrary {
		runtime = image.section(".PyRuntime", file.read) // a static executable exports nothing
	}
	if runtime != 0 || image.symbol("Py_GetVersion") != 0 {
		f := &facts{isPython: true, runtime: place(runtime), versionNumber: place(image.symbol("Py_Version"))}
		f.zeroed = remote.Range{Start: place(image.zeroedStart), End: place(image.zeroedEnd)}
		return f, image.err
	}
	if field := image.symbol("_thread_db_pthread_tid"); field != 0 {
		return &facts{tidField: place(field)}, image.err
	}
	return nil, image.err
}

func fromMemory(memory remote.Memory) readFunc {
	return func(into []byte, address uint64) error {
		parts := []remote.Part{{Address: address, Data: into}}
		if err := memory.Read(parts); err != nil {
			return err
		}
		if len(parts[0].Data) < len(into) {
			return errHole
		}
		return nil
	}
}

// mappedFile is the file behind an object, opened when it is first read.
type mappedFile struct {
	process string
	object  *object
	file    rawsys.File
}

func (m *mappedFile) read(into []byte, offset uint64) error {
	if m.file == rawsys.NoFile && !m.open() {
		return errHole
	}
	if n, err := m.file.Pread(into, int64(offset)); err != nil || n < len(into) {
		return errHole
	}
	return nil
}

// open tries the process's executable, which outlives deletion, then the path
// under its root, then under ours, as which a chroot's paths are shown.
func (m *mappedFile) open() bool {
	path := m.object.path
	if !m.object.executable || !bytes.HasPrefix(path, []byte("/")) || bytes.HasPrefix(path, []byte("/dev/")) {
		return false
	}
	for _, candidate := range []string{m.process + "/exe", m.process + "/root" + string(path), string(path)} {
		file, err := rawsys.Open(candidate)
		if err != nil {
			continue
		}
		var status syscall.Stat_t
		_, _, errno := syscall.RawSyscall(syscall.SYS_FSTAT, uintptr(file), uintptr(unsafe.Pointer(&status)), 0)
		if errno == 0 && status.Ino == m.object.inode && status.Mode&syscall.S_IFMT == syscall.S_IFREG {
			m.file = file
			return true
		}
		file.Close()
	}
	return false
}
