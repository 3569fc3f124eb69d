package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Place is where a command runs.
type Place string

// The places. Runc has Docker's default restrictions, and Runsc is gVisor.
const (
	Native Place = "native"
	Runc   Place = "runc"
	Runsc  Place = "runsc"
)

// Nobody is a user id without privileges.
const Nobody = 65534

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Sandbox describes where and how to run commands. Each command gets a fresh
// instance of it, and only Dir outlasts one.
type Sandbox struct {
	Place Place
	// Name is the id of its container, which is otherwise drawn at random.
	Name string
	// Dir is the working directory: writable, and at the same path inside and out.
	Dir string
	// Tools are folders of programs, visible inside and first on its PATH.
	Tools []string
	// Visible are further folders to show, read-only, beside the host's /usr and /etc.
	Visible []string
	// Env adds to a minimal environment. Nothing is inherited.
	Env []string

	// Isolated gives a native command PID, mount and network namespaces of its
	// own, as the other places always do. PID1 and ReadOnlyRoot imply it.
	Isolated bool
	// PID1 makes the command the namespace's first process. Otherwise that is
	// tini, as with docker run --init.
	PID1         bool
	ReadOnlyRoot bool
	// User is the user and group id to run as. With 0 a native command keeps the caller's.
	User int
	// Network is the path of a network namespace to join; see Link.
	Network string
	// HostSockets lets gVisor connect to the unix sockets that the host serves in Dir.
	HostSockets bool
	// Terminal makes the command's three streams one pseudo-terminal.
	Terminal bool
	// Favoured runs it ahead of other tests. It is for a truth that a busy machine distorts, as it does wall time and gVisor's clock.
	Favoured bool
	// Drain is how long to read the output of what outlives the command, if not drainTime.
	Drain time.Duration

	// MemoryLimit, in bytes, and PIDLimit are enforced by cgroups, under Runc only.
	MemoryLimit int64
	PIDLimit    int64
}

// Lacks names something that the sandbox needs and this machine does not have,
// or returns "" if it can run.
func (s *Sandbox) Lacks() string {
	var programs []string
	switch {
	case s.Place != Native:
		programs = append(programs, string(s.Place))
	case s.User != 0:
		programs = append(programs, "setpriv")
	}
	if s.hasNamespaces() && !s.PID1 {
		programs = append(programs, "tini")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return program
		}
	}
	if (s.hasNamespaces() || s.User != 0 || s.Network != "") && !mayMakeNamespaces() {
		return lackOfRoot
	}
	return ""
}

func (s *Sandbox) hasNamespaces() bool {
	return s.Place != Native || s.Isolated || s.PID1 || s.ReadOnlyRoot
}

// Launch starts a command. The caller must Close it.
func (s *Sandbox) Launch(argv ...string) (*Process, error) { return s.launch(nil, argv) }

func (s *Sandbox) launch(log *os.File, argv []string) (*Process, error) {
	if s.Place != Runc && (s.MemoryLimit != 0 || s.PIDLimit != 0) {
		return nil, errors.New("only runc enforces memory and pid limits")
	}
	argv = s.withInit(argv)
	process := &Process{log: log, drain: s.Drain}
	var err error
	if s.Place == Native {
		process.cmd = s.nativeCommand(argv)
	} else if process.container, err = newContainer(s, argv, ""); err == nil {
		process.cmd = process.container.startCommand("run")
	}
	if err == nil {
		err = process.start(s.Terminal)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s in %s: %w", argv[0], s.Place, err), process.Close())
	}
	if s.Favoured {
		go process.favour()
	}
	return process, nil
}

func (s *Sandbox) withInit(argv []string) []string {
	if s.hasNamespaces() && !s.PID1 {
		return append([]string{"tini", "--"}, argv...)
	}
	return argv
}

func (s *Sandbox) environment() []string {
	path := strings.Join(append(s.Tools[:len(s.Tools):len(s.Tools)], systemPath), ":")
	if s.Place == Native {
		// Last, so that every place runs the same programs where the system has them.
		path += ":" + os.Getenv("PATH")
	}
	return append([]string{"PATH=" + path, "HOME=" + s.Dir, "LANG=C.UTF-8", "TERM=xterm"}, s.Env...)
}
