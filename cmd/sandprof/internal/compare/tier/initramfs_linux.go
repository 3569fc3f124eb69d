package tier

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

//go:embed init.sh
var initScript []byte

// archive is a cpio file in the newc format, from which a kernel fills its first root.
type archive struct{ bytes.Buffer }

func (a *archive) add(name string, mode uint32, data []byte) {
	// The offset serves as an inode number.
	fmt.Fprintf(a, "070701%08x%08x%08x%08x%08x%08x%08x%032x%08x%08x%s\x00", a.Len(), mode, 0, 0, 1, 0, len(data), 0, len(name)+1, 0, name)
	a.pad()
	a.Write(data)
	a.pad()
}

func (a *archive) pad() { a.Write(make([]byte, -a.Len()&3)) }

// initramfs returns a root that runs argv: among the host's files if they are shared, else with BusyBox as its shell.
func (m *microVM) initramfs(argv, env []string, shared bool) []byte {
	var a archive
	for _, folder := range []string{"bin", "dev", "host", "devices", "devices/pts", "devices/shm"} {
		a.add(folder, unix.S_IFDIR|0o755, nil)
	}
	for name, target := range map[string]string{
		"bin/sh": "busybox", "devices/fd": "/proc/self/fd", "devices/stdin": "fd/0", "devices/stdout": "fd/1", "devices/stderr": "fd/2",
	} {
		a.add(name, unix.S_IFLNK|0o777, []byte(target))
	}
	var names []string
	for _, module := range m.modules {
		names = append(names, module.name)
		a.add(module.name+".ko", unix.S_IFREG|0o644, module.code)
	}
	job, flag := Quote(argv...), ""
	if shared {
		job, flag = "/bin/busybox env -i -- "+Quote(env...)+" /bin/busybox chroot . "+job, "yes"
	}
	hostname, _ := os.Hostname()
	a.add("job", unix.S_IFREG|0o600, fmt.Appendf(nil, "modules=%s shared=%s\n/bin/busybox hostname %s\njob() { %s; }\n",
		Quote(strings.Join(names, " ")), flag, Quote(hostname), job))
	a.add("bin/busybox", unix.S_IFREG|0o755, m.busyboxCode)
	a.add("init", unix.S_IFREG|0o755, initScript)
	a.add("TRAILER!!!", 0, nil)
	return a.Bytes()
}
