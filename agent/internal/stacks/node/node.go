// Package node takes stacks, heap figures and allocations from a hook that Node preloads.
// The hook is the JavaScript in the folder beside this file, and report.go describes what it sends.
package node

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/unixsock"
	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
)

// maxUnclaimed bounds the hooks that have connected and have no reader. The oldest is closed.
const maxUnclaimed = 64

// Runtime implements stacks.Runtime.
type Runtime struct {
	fs *proc.FS
	// whyNot is set if no process can have the hook.
	whyNot error
	// The socket is a file beside the hook: Node before 20.8 cannot reach an abstract one.
	folder, socket string
	listener       rawsys.File
	unclaimed      []*link
	frames         frameTable
	scratch        []byte
}

// Listen serves the hooks in a folder from Install, for the processes whose agent has a control address.
func Listen(fs *proc.FS, folder, address string) *Runtime {
	r := &Runtime{fs: fs, folder: folder, socket: path.Join(folder, path.Base(address)+".sock"), listener: rawsys.NoFile}
	if err := r.listen(); err != nil {
		r.whyNot = fmt.Errorf("the Node hook cannot reach the agent at %s: %w", r.socket, err)
	}
	return r
}

// Without returns a Runtime that only gives the reason why Node processes have no hook.
func Without(fs *proc.FS, reason string) *Runtime {
	return &Runtime{fs: fs, whyNot: errors.New(reason), listener: rawsys.NoFile}
}

func (r *Runtime) listen() (err error) {
	r.listener.Close()
	if r.listener, err = unixsock.Listen(r.socket); err != nil {
		return err
	}
	_ = unix.Chmod(r.socket, 0o666) // for a workload that changes its user
	return nil
}

// Attach implements stacks.Runtime. A program called node is taken before its hook has connected,
// since it may then fall idle, and would not be offered again.
func (r *Runtime) Attach(pid int) (stacks.Reader, error) {
	named := r.isCalledNode(pid)
	if r.whyNot != nil {
		if named {
			return nil, r.whyNot
		}
		return nil, stacks.ErrOtherRuntime
	}
	if named {
		r.repair()
	}
	if link := r.claim(pid); link != nil || named {
		return &reader{runtime: r, pid: pid, link: link, hooked: link != nil}, nil
	}
	return nil, stacks.ErrOtherRuntime
}

func (r *Runtime) isCalledNode(pid int) bool {
	program, _ := os.Readlink(r.fs.Path(pid, "exe"))
	name := path.Base(program)
	return name == "node" || name == "nodejs"
}

// repair puts back what the workload has deleted, often in time for the process that is starting.
func (r *Runtime) repair() {
	if unix.Access(r.socket, unix.F_OK) != nil || unix.Access(path.Join(r.folder, preloadName), unix.F_OK) != nil {
		r.accept()
		if _, err := Install(path.Dir(r.folder)); err == nil {
			_ = r.listen()
		}
	}
}

// claim returns the connection from a process, or nil.
func (r *Runtime) claim(pid int) *link {
	r.accept()
	for i, l := range r.unclaimed {
		if l.introduce(r.buffer()); l.pid == pid {
			r.unclaimed = slices.Delete(r.unclaimed, i, i+1)
			return l
		}
	}
	return nil
}

func (r *Runtime) accept() {
	for range maxUnclaimed {
		fd, err := r.listener.Accept()
		if err != nil {
			return
		}
		peer, _ := unixsock.PeerOf(fd) // the hook's own word then stands
		r.release(&link{fd: fd, pid: peer.PID, vouched: peer.Told})
	}
}

func (r *Runtime) release(l *link) {
	if r.unclaimed = append(r.unclaimed, l); len(r.unclaimed) > maxUnclaimed {
		r.unclaimed[0].fd.Close()
		r.unclaimed = slices.Delete(r.unclaimed, 0, 1)
	}
}

func (r *Runtime) buffer() []byte {
	if r.scratch == nil {
		r.scratch = make([]byte, 32<<10)
	}
	return r.scratch
}

// Close stops every hook's sampling, and leaves its files for the processes that start later.
func (r *Runtime) Close() {
	if r.whyNot != nil {
		return
	}
	r.listener.Close()
	for _, l := range r.unclaimed {
		l.fd.Close()
	}
	_ = os.Remove(r.socket)
	_, _ = Install(path.Dir(r.folder))
	sweep(r.folder)
}

// sweep removes the sockets of agents that were killed.
func sweep(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".sock") {
			continue
		}
		// A young one may be about to listen.
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		// A live one is of another type, so its agent is spared a connection.
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return
		}
		socket := path.Join(folder, entry.Name())
		if errors.Is(unix.Connect(fd, &unix.SockaddrUnix{Name: socket}), syscall.ECONNREFUSED) {
			_ = os.Remove(socket)
		}
		_ = unix.Close(fd)
	}
}
