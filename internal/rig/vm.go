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
	"strings"
	"testing"
	"time"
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
	if runtime.GOARCH != "amd64" {
		Missing(t, "an x86-64 host")
	}
	qemu, busybox, unpacked := Need(t, "qemu-system-x86_64"), Need(t, "busybox"), os.Getenv("TEST_KERNEL")
	kernels, _ := filepath.Glob(filepath.Join(unpacked, "boot/vmlinuz-*"))
	if unpacked == "" || len(kernels) == 0 {
		Missing(t, "a kernel in TEST_KERNEL")
	}
	root := t.TempDir()
	files := map[string]string{"/bin/busybox": busybox, "/etc/ld.so.cache": "/etc/ld.so.cache", "/bin/sandprof-agent": filepath.Join(Bin(t), "sandprof-agent")}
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

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	arguments := "console=ttyS0 loglevel=0 panic=-1 reboot=t tsc=reliable no_timer_check tsc_early_khz=" + hostKilohertz()
	if len(v.Init) > 0 {
		// The kernel stops at a second "--".
		arguments += " rdinit=" + v.Init[0] + " -- " + strings.Join(v.Init[1:], " ")
	}
	// Without being told its clock's rate, an emulated kernel can hang while it measures it.
	output, err := exec.CommandContext(ctx, qemu, "-M", "microvm,rtc=on", "-accel", "tcg,tb-size=64", "-cpu", "max", "-m", "1024",
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-nic", "none", "-serial", "stdio",
		"-kernel", kernels[0], "-initrd", archive,
		"-append", arguments).CombinedOutput()
	if err != nil {
		t.Fatalf("qemu: %v\n%s", err, output)
	}
	return strings.ReplaceAll(string(output), "\r", "")
}

func hostKilohertz() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if found := regexp.MustCompile(`cpu MHz\s*: (\d+)\.(\d{3})`).FindSubmatch(info); found != nil {
		return string(found[1]) + string(found[2])
	}
	return "2000000"
}
