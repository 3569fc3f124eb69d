package tier

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Open returns one of the tiers that need no template. Its error is an *UnavailableError if something is lacking.
func Open(ctx context.Context, name string, job Job, vm VM) (*Tier, error) {
	switch name {
	case None:
		if err := checkView(job); err != nil {
			return onHost(job, err.Error()), nil
		}
		return &Tier{job: job, driver: unconfined{}, private: true}, nil
	case QEMU:
		return openQEMU(ctx, job, vm)
	}
	program, err := findProgram(name)
	if err == nil {
		err = checkView(job)
	}
	if err != nil {
		return nil, err
	}
	return &Tier{Version: versionOf(ctx, program), job: job, driver: container{program, name == Runsc}, private: true}, nil
}

// findProgram looks on the PATH, and then in the folders given.
func findProgram(name string, folders ...string) (string, error) {
	for _, folder := range append([]string{""}, folders...) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", &UnavailableError{name + " is not installed"}
}

func checkView(job Job) error {
	if os.Geteuid() != 0 {
		return &UnavailableError{"a private view of the host's files needs root"}
	}
	v, err := newView(filepath.Join(job.Scratch, "trial"))
	if err != nil {
		return &UnavailableError{err.Error()}
	}
	v.close()
	return nil
}

// unconfined is the tier none: a plain process, with the same view of the files as the others.
type unconfined struct{}

func (unconfined) command(in *Instance, argv []string) (*exec.Cmd, error) {
	err := in.view.do(func() error {
		for _, path := range kernelFolders {
			if err := unix.Mount(path, in.view.root+path, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
				return &os.PathError{Op: "mount", Path: path, Err: err}
			}
		}
		_ = unix.Mount("shm", in.view.root+"/dev/shm", "tmpfs", 0, "") // A host may have none.
		// In a mere chroot, the workload could make no user namespace.
		if err := unix.Chdir(in.view.root); err != nil {
			return os.NewSyscallError("chdir", err)
		} else if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
			return os.NewSyscallError("mount", err)
		}
		return os.NewSyscallError("chroot", unix.Chroot("."))
	})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = in.tier.job.Env
	return cmd, err
}

func (unconfined) remove(*Instance) error { return nil }
