// Package remote reads the memory of a running process in few system calls.
package remote

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// ErrDenied means that the kernel does not let the agent read the process.
var ErrDenied = errors.New("permission to read the program's memory was denied: " +
	"start it under `sandprof-agent run`, or grant the agent CAP_SYS_PTRACE")

// Part is one stretch of a process's memory.
type Part struct {
	Address uint64
	Data    []byte
}

// Memory is the address space of one process.
type Memory interface {
	// Read fills each part, and shortens its Data to what is mapped. An error
	// concerns the whole process, such as stacks.ErrGone or ErrDenied.
	Read(parts []Part) error
	// Batches reports whether many parts cost one system call, not one each.
	Batches() bool
	Close()
}

// maxBatch is the number of parts in one system call.
const maxBatch = 256

// System opens processes. They share its buffers, so all are used from one goroutine.
type System struct {
	procRoot string
	// ReadVectors is process_vm_readv. Tests replace it to stand for other kernels.
	ReadVectors func(pid int, local []unix.Iovec, remote []unix.RemoteIovec) (int, syscall.Errno)
	noVectors   bool
	local       [maxBatch]unix.Iovec
	remote      [maxBatch]unix.RemoteIovec
}

// NewSystem returns the processes under procRoot.
func NewSystem(procRoot string) *System {
	return &System{procRoot: procRoot, ReadVectors: processVMReadv}
}

// Open returns a process's memory, and makes no system call. It is read with
// process_vm_readv, or through /proc/PID/mem where that is missing or filtered.
func (s *System) Open(pid int) Memory {
	return &process{system: s, pid: pid, file: rawsys.NoFile}
}

type process struct {
	system *System
	pid    int
	file   rawsys.File
}

func (p *process) Batches() bool { return p.file == rawsys.NoFile && !p.system.noVectors }

func (p *process) Close() { p.file.Close() }

func (p *process) Read(parts []Part) error {
	refusal := syscall.ENOSYS
	if p.Batches() {
		switch refusal = p.readVectors(parts); refusal {
		case 0:
			return nil
		case syscall.ESRCH:
			return stacks.ErrGone
		case syscall.ENOSYS:
			p.system.noVectors = true
		}
	}
	if p.file == rawsys.NoFile {
		if err := p.openFile(refusal); err != nil {
			return err
		}
	}
	return p.readFile(parts)
}

func (p *process) readVectors(parts []Part) syscall.Errno {
	s := p.system
	for len(parts) > 0 {
		batch := parts[:min(len(parts), maxBatch)]
		for i, part := range batch {
			s.local[i] = unix.Iovec{Base: unsafe.SliceData(part.Data), Len: uint64(len(part.Data))}
			s.remote[i] = unix.RemoteIovec{Base: uintptr(part.Address), Len: len(part.Data)}
		}
		n, errno := s.ReadVectors(p.pid, s.local[:len(batch)], s.remote[:len(batch)])
		if errno == syscall.EFAULT {
			n = 0
		} else if errno != 0 {
			return errno
		}
		// The kernel stops at the first hole. The next call resumes after that part.
		for i := range batch {
			parts = parts[1:]
			if n < len(batch[i].Data) {
				batch[i].Data = batch[i].Data[:n]
				break
			}
			n -= len(batch[i].Data)
		}
	}
	return 0
}

func (p *process) openFile(refusal syscall.Errno) (err error) {
	p.file, err = rawsys.Open(p.system.procRoot + "/" + strconv.Itoa(p.pid) + "/mem")
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ESRCH):
		return stacks.ErrGone
	case errors.Is(err, syscall.EACCES), errors.Is(err, syscall.EPERM), refusal == syscall.EPERM:
		return ErrDenied
	}
	return fmt.Errorf("this sandbox offers no way to read a program's memory (process_vm_readv: %w; /proc/PID/mem: %w)", refusal, err)
}

func (p *process) readFile(parts []Part) error {
	for i := range parts {
		part := &parts[i]
		n, err := p.file.Pread(part.Data, int64(part.Address))
		// A hole is an error, whereas an address space that is no more reads as empty.
		if errors.Is(err, syscall.ESRCH) || err == nil && n == 0 && len(part.Data) > 0 {
			return stacks.ErrGone
		}
		part.Data = part.Data[:n]
	}
	return nil
}

func processVMReadv(pid int, local []unix.Iovec, remote []unix.RemoteIovec) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_PROCESS_VM_READV, uintptr(pid),
		uintptr(unsafe.Pointer(&local[0])), uintptr(len(local)),
		uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
	return int(n), errno
}
