package tier

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/launch"
	"github.com/sandprof/sandprof/internal/units"
)

// kvmTrial is how long a guest may take to boot before KVM counts as broken, as it can be when it is nested.
const kvmTrial = 15 * time.Second

// besideQEMU starts virtiofsd under QEMU, where it counts as a part of the sandbox. A guest would wait for ever for
// one that has died. The view has no other writer, so the guest may cache it all.
const besideQEMU = `{
	"$0" --fd=3 -o "source=$1" -o sandbox=chroot -o cache=always -o announce_submounts -o log_level=err 2>virtiofsd.log ||
		{ { echo "virtiofsd ended with status $?"; cat virtiofsd.log; } >&2; kill -KILL $$; }
} &
shift; exec "$@" 3>&-`

// microVM drives QEMU. The guest's root is the instance's view, served by virtiofsd.
type microVM struct {
	VM
	qemu, virtiofsd string
	busyboxCode     []byte
	modules         []module
}

func openQEMU(ctx context.Context, job Job, vm VM) (*Tier, error) {
	m := &microVM{VM: vm}
	release, err := m.gather()
	if err == nil {
		err = checkView(job)
	}
	if err != nil {
		return nil, err
	}
	t := &Tier{job: job, driver: m, private: true}
	t.Version = fmt.Sprintf("%s, guest kernel %s, %d vCPU, %s", versionOf(ctx, m.qemu), release, m.CPUs, units.Bytes(m.Memory))
	why := "--accel tcg asks for it"
	if vm.Accel != Emulator {
		m.Accel = KVM
		err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK)
		if err != nil {
			err = fmt.Errorf("/dev/kvm: %w", err)
		} else if vm.Accel == Auto {
			err = t.try(ctx, kvmTrial)
		}
		if err == nil || ctx.Err() != nil {
			return t, ctx.Err()
		} else if why = "KVM does not work here (" + err.Error() + ")"; vm.Accel == KVM {
			return nil, &UnavailableError{why}
		}
	}
	m.Accel, t.Emulated = Emulator, true
	t.Notes = []string{"the processor is emulated, since " + why + "; these figures do not predict a microVM's on KVM"}
	return t, nil
}

// gather finds the programs, the kernel and its modules.
func (m *microVM) gather() (release string, err error) {
	if runtime.GOARCH != "amd64" {
		return "", &UnavailableError{"QEMU's microvm machine needs an x86-64 host"}
	}
	if m.qemu, err = findProgram("qemu-system-x86_64"); err != nil {
		return "", err
	}
	if m.virtiofsd, err = findProgram("virtiofsd", "/usr/libexec", "/usr/lib/qemu", "/usr/lib"); err != nil {
		return "", err
	}
	busybox, err := findProgram("busybox")
	if err != nil {
		return "", err
	}
	if m.busyboxCode, err = os.ReadFile(busybox); err != nil || !isStatic(m.busyboxCode) {
		return "", &UnavailableError{busybox + " is not a static program; install busybox-static"}
	}
	if m.Kernel == "" {
		var host unix.Utsname
		_ = unix.Uname(&host) // It cannot fail.
		if m.Kernel, err = findKernel("/boot", unix.ByteSliceToString(host.Release[:])); err != nil {
			return "", err
		}
	}
	if m.Kernel, err = filepath.Abs(m.Kernel); err != nil {
		return "", err
	}
	image, err := os.ReadFile(m.Kernel)
	if err != nil {
		return "", &UnavailableError{err.Error()}
	}
	release = releaseOf(m.Kernel, image)
	m.modules, err = addModules(nil, moduleFiles(m.Kernel, release), busybox, "virtio_mmio", "virtio_console", "virtiofs")
	return release, err
}

// argv names files from the instance's folder, where QEMU runs: a socket's path must be short, and a comma would split an option.
func (m *microVM) argv(in *Instance, more ...string) []string {
	accel, clock := []string{"-accel", "kvm", "-cpu", "host"}, ""
	if m.Accel == Emulator {
		accel, clock = launch.Emulation()
	}
	return slices.Concat([]string{m.qemu}, launch.MicroVM(), accel, []string{
		"-name", in.ID + ",debug-threads=on", "-m", m.size(), "-smp", strconv.Itoa(m.CPUs),
		"-kernel", m.Kernel, "-initrd", "initramfs", "-serial", "file:" + consoleFile,
		"-append", "console=ttyS0 loglevel=0 edd=off panic=-1 reboot=t " + clock,
		"-global", "virtio-mmio.force-legacy=false", "-device", "virtio-serial-device,max_ports=3",
		"-chardev", "stdio,id=io,signal=off", "-device", "virtserialport,chardev=io,nr=1",
		"-chardev", "file,id=errors,path=/dev/stderr,append=on", "-device", "virtserialport,chardev=errors,nr=2",
	}, more)
}

func (m *microVM) size() string { return strconv.FormatInt(m.Memory>>20, 10) + "M" }

func (m *microVM) command(in *Instance, argv []string) (*exec.Cmd, error) {
	if err := os.WriteFile(filepath.Join(in.dir, "initramfs"), m.initramfs(argv, in.tier.job.Env, !in.bare), 0o600); err != nil {
		return nil, err
	}
	if in.bare {
		return m.monitored(in)
	}
	listener, err := listen(in.dir, "files")
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", besideQEMU, m.virtiofsd, escapeOption(in.view.root)}, m.argv(in,
		"-object", "memory-backend-memfd,id=ram,share=on,size="+m.size(), "-machine", "memory-backend=ram",
		"-chardev", "socket,id=files,path=files", "-device", "vhost-user-fs-device,chardev=files,tag=host")...)...)
	cmd.Dir, cmd.ExtraFiles = in.dir, []*os.File{listener}
	return cmd, nil
}

func (*microVM) remove(*Instance) error { return nil }

// listen opens a unix socket in a folder whose path may be of any length.
func listen(dir, name string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	listener := os.NewFile(uintptr(fd), name)
	if err = unix.Bind(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)}); err == nil {
		err = unix.Listen(fd, 1)
	}
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("listen", err), listener.Close())
	}
	return listener, nil
}
