package rig

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandprof/sandprof/internal/launch"
)

// VM is an emulated x86-64 machine with Debian's kernel, for what the host's kernel cannot do.
// It has BusyBox, the project's binaries, a loopback interface and no disk.
type VM struct {
	// Programs are further ones of the host's, and Modules the kernel's, in the order of loading.
	Programs, Modules []string
	// Files are further ones by their paths in the guest.
	Files map[string]string
	// Init is a command that the kernel starts itself, with nothing mounted. Its words hold no spaces.
	Init []string
	// Name is QEMU's -name, and Flags are further ones of its own.
	Name  string
	Flags []string
	// Bare leaves out the project's binaries, which saves building them.
	Bare bool
}

// Machine is a VM that runs in the background. Its Stdin is the console's keyboard.
type Machine struct {
	*Process
	// Console is the file that the guest's output goes to, and QMP the monitor's socket.
	Console, QMP string
}

// The guest's script runs in /work, with its output on the console.
const vmInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev; mount -t tmpfs work /work
ip link set lo up
for module in $(cat /modules); do insmod /$module.ko; done
cd /work; PATH=/bin sh /script
reboot -f
`

// Run boots the machine, runs a shell script in it, and returns what was printed.
// TEST_KERNEL names the folder into which a linux-image package was unpacked.
func (v VM) Run(t testing.TB, script string) string {
	t.Helper()
	argv := v.command(t, script)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("qemu: %v\n%s", err, output)
	}
	return strings.ReplaceAll(string(output), "\r", "")
}

// Start boots a machine that will not outlive the test, and ends with its script.
func (v VM) Start(t testing.TB, script string) *Machine {
	t.Helper()
	// The path of a socket must be short, which that of a test's own folder is not.
	dir := Dir(t)
	m := &Machine{Console: filepath.Join(dir, "console.log"), QMP: filepath.Join(dir, "qmp.sock")}
	argv := append(v.command(t, script), "-qmp", "unix:"+m.QMP+",server=on,wait=off")
	log, err := os.Create(m.Console)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	m.Process = &Process{cmd: exec.Command(argv[0], argv[1:]...), log: log}
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := m.start(false); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Kill)
	return m
}

// Printed returns what is on the console so far.
func (m *Machine) Printed() string {
	output, _ := os.ReadFile(m.Console) // It was made before the start.
	return strings.ReplaceAll(string(output), "\r", "")
}

// Await waits for text on the console, and fails the test if it never comes.
func (m *Machine) Await(t testing.TB, text string) {
	t.Helper()
	if err := m.Until(strconv.Quote(text), func() bool { return strings.Contains(m.Printed(), text) }); err != nil {
		t.Fatalf("%v\n%s", err, m.Printed())
	}
}

// Kernel returns the image in TEST_KERNEL, if this machine can boot it.
func Kernel(t testing.TB) string {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		Missing(t, "an x86-64 host")
	}
	Need(t, "qemu-system-x86_64")
	Need(t, "busybox")
	unpacked := os.Getenv("TEST_KERNEL")
	kernels, _ := filepath.Glob(filepath.Join(unpacked, "boot/vmlinuz-*"))
	if unpacked == "" || len(kernels) == 0 {
		Missing(t, "a kernel in TEST_KERNEL")
	}
	return kernels[0]
}

// command builds the guest's files, and returns the command that boots them.
func (v VM) command(t testing.TB, script string) []string {
	t.Helper()
	kernel, qemu, busybox, unpacked := Kernel(t), Need(t, "qemu-system-x86_64"), Need(t, "busybox"), os.Getenv("TEST_KERNEL")
	root := t.TempDir()
	files := map[string]string{"/bin/busybox": busybox, "/etc/ld.so.cache": "/etc/ld.so.cache"}
	if !v.Bare {
		files["/bin/sandprof-agent"] = filepath.Join(Bin(t), "sandprof-agent")
	}
	maps.Copy(files, v.Files)
	for _, program := range v.Programs {
		files["/bin/"+program] = Need(t, program)
		libraries, _ := exec.Command("ldd", files["/bin/"+program]).Output()
		for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			files[library] = library
		}
	}
	err := filepath.WalkDir(unpacked, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains(v.Modules, strings.TrimSuffix(entry.Name(), ".ko")) && !entry.IsDir() {
			files["/"+entry.Name()] = path
		}
		return err
	})
	put := func(name string, data []byte) {
		path := filepath.Join(root, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o755))
	}
	for name, source := range files {
		data, failure := os.ReadFile(source)
		err = errors.Join(err, failure)
		put(name, data)
	}
	for name, text := range map[string]string{
		"init": vmInit, "script": script, "modules": strings.Join(v.Modules, " "),
		"proc/.keep": "", "sys/.keep": "", "dev/.keep": "", "work/.keep": "", "tmp/.keep": "", "run/.keep": "",
	} {
		put(name, []byte(text))
	}
	archive := filepath.Join(t.TempDir(), "initramfs")
	if err = errors.Join(err, exec.Command("sh", "-c", `cd "$1" && find . | busybox cpio -o -H newc >"$2"`, "sh", root, archive).Run()); err != nil {
		t.Fatal(err)
	}

	emulation, clock := launch.Emulation()
	arguments := "console=ttyS0 loglevel=0 panic=-1 reboot=t " + clock
	if v.Bare {
		// Where the kernel lands decides how much of the boot's memory a guest uses again, which the host does not see as growth.
		arguments += " nokaslr"
	}
	if len(v.Init) > 0 {
		// The kernel stops at a second "--".
		arguments += " rdinit=" + v.Init[0] + " -- " + strings.Join(v.Init[1:], " ")
	}
	argv := slices.Concat([]string{qemu}, launch.MicroVM(), emulation,
		[]string{"-m", "1024", "-serial", "stdio", "-kernel", kernel, "-initrd", archive, "-append", arguments})
	if v.Name != "" {
		argv = append(argv, "-name", v.Name+",debug-threads=on")
	}
	return append(argv, v.Flags...)
}
