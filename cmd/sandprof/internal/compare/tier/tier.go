// Package tier starts a workload under each kind of isolation, and leaves nothing behind.
package tier

import (
	"context"
	"os/exec"
	"strings"
	"time"
)

// The tiers that need no template.
const (
	None  = "none"
	Runc  = "runc"
	Runsc = "runsc"
	QEMU  = "qemu"
)

// The ways in which QEMU may run its guest.
const (
	Auto     = "auto"
	KVM      = "kvm"
	Emulator = "tcg"
)

// Job is what every tier runs, and where it may keep files.
type Job struct {
	Command, Env []string
	Dir, Scratch string
}

// VM describes the microVM. Without a Kernel, one is looked for.
type VM struct {
	Kernel, Accel string
	Memory        int64
	CPUs          int
}

// Tier is one kind of isolation on this machine.
type Tier struct {
	// Version names the runtime, and Notes qualify its figures.
	Version  string
	Notes    []string
	Emulated bool
	// Opaque means that it runs the workload but no shell, so that only Instance.StartAlone works.
	Opaque bool
	// External is a user's launcher, and Named one that tells its sandbox the instance's ID.
	External, Named bool

	job    Job
	driver driver
	// private gives each instance a view of the host's files.
	private bool
}

// driver is what differs between tiers.
type driver interface {
	// command returns what starts argv in an instance.
	command(in *Instance, argv []string) (*exec.Cmd, error)
	// remove undoes what killing that command would leave.
	remove(in *Instance) error
}

// saver is a driver that can checkpoint.
type saver interface {
	// savesOnlyBare means that an instance with the host's files cannot be saved.
	savesOnlyBare() bool
	// save writes an instance into the folder image, and ends it.
	save(ctx context.Context, in *Instance, image string) error
	restoreCommand(in *Instance, image string) *exec.Cmd
}

// UnavailableError says why a tier cannot be tried here.
type UnavailableError struct{ Reason string }

func (u *UnavailableError) Error() string { return u.Reason }

// versionOf returns the first line of a program's --version, without what its packager added.
func versionOf(ctx context.Context, program string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, program, "--version").Output() // A broken program fails again, with its reason.
	line, _, _ := strings.Cut(string(output), "\n")
	line, _, _ = strings.Cut(line, " (")
	return strings.NewReplacer(" emulator", "", " version", "").Replace(line)
}
