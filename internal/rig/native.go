package rig

import (
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const lackOfRoot = "root, to make namespaces"

// mayMakeNamespaces tries it, since root in a container may not.
var mayMakeNamespaces = sync.OnceValue(func() bool {
	probe := exec.Command("true")
	probe.SysProcAttr = newNamespaces()
	return probe.Run() == nil
})

func newNamespaces() *syscall.SysProcAttr {
	// Go makes every mount private when it unshares the mount namespace, but not when it clones it.
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
}

// nativeCommand reaches argv through a chain of execs, so the pid that it starts is the command's own.
func (s *Sandbox) nativeCommand(argv []string) *exec.Cmd {
	if s.User != 0 {
		id := strconv.Itoa(s.User)
		argv = append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, argv...)
	}

	var steps []string
	attributes, temporary := &syscall.SysProcAttr{}, s.Dir
	if s.hasNamespaces() {
		attributes = newNamespaces()
		steps = append(steps, `mount -t proc proc /proc`)
	}
	if s.ReadOnlyRoot {
		steps = append(steps, `mount --bind "$PWD" "$PWD"`, `cd "$PWD"`, `mount -o remount,bind,ro /`)
		temporary = "/var/tmp" // Unlike /tmp, it is seldom a mount of its own.
	}
	steps = append(steps, `exec "$@"`)
	argv = append([]string{"/bin/sh", "-c", strings.Join(steps, " && "), "sh"}, argv...)
	if s.Network != "" {
		argv = append([]string{"nsenter", "--net=" + s.Network}, argv...)
	}

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.Dir
	cmd.Env = append([]string{"TMPDIR=" + temporary}, s.environment()...)
	cmd.SysProcAttr = attributes
	return cmd
}
