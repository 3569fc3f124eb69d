// Package machine reads a host's processes and cgroups. Unlike package proc it keeps no file
// open and makes ordinary system calls, since it serves thousands of sandboxes from several goroutines.
package machine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/proc"
)

// View is a machine as seen under one folder. It is safe for concurrent use.
type View struct {
	root, proc string
	fs         procfs.FS
	// Live means that its pids are the caller's, so that system calls can take them.
	Live bool
	// Boot tells this run of the machine from others.
	Boot   string
	booted time.Time
	mounts []*procfs.MountInfo
}

// Open returns the machine whose proc and sys folders are in root.
func Open(root string) (*View, error) {
	root, err := filepath.Abs(cmp.Or(root, "/"))
	if err != nil {
		return nil, err
	}
	v := &View{root: strings.TrimSuffix(root, "/"), proc: filepath.Join(root, "proc")}
	if v.fs, err = procfs.NewFS(v.proc); err != nil {
		return nil, err
	}
	stat, err := v.fs.Stat()
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", v.proc, err)
	}
	self, _ := os.Readlink(v.proc + "/self")
	boot, _ := os.ReadFile(v.proc + "/sys/kernel/random/boot_id")
	v.Live, v.booted = self == strconv.Itoa(os.Getpid()), time.Unix(int64(stat.BootTime), 0)
	v.Boot = cmp.Or(strings.TrimSpace(string(boot)), strconv.FormatUint(stat.BootTime, 10))
	// Under another root, the caller's own mount points would hold that root twice.
	viewer := 1
	if v.Live && v.root == "" {
		viewer = os.Getpid()
	}
	if process, err := v.fs.Proc(viewer); err == nil {
		mounts, _ := process.MountInfo() // Without them each container says that it has no cgroup.
		for _, mount := range mounts {
			if strings.HasPrefix(mount.FSType, "cgroup") {
				v.mounts = append(v.mounts, mount)
			}
		}
	}
	return v, nil
}

// Proc is the folder of the proc file system.
func (v *View) Proc() string { return v.proc }

// Path names a file of a process.
func (v *View) Path(pid int, name string) string {
	return v.proc + "/" + strconv.Itoa(pid) + "/" + name
}

// Host names a file of the machine.
func (v *View) Host(path string) Place { return Place{Root: v.root + "/", Path: path} }

// Time converts a process's start to the time of day.
func (v *View) Time(started int64) time.Time {
	booted := v.booted
	// The boot time in /proc/stat is in whole seconds, too coarse for a cold start.
	var up unix.Timespec
	if v.Live && unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) == nil {
		booted = time.Now().Add(-time.Duration(up.Nano())).Round(time.Millisecond)
	}
	return booted.Add(time.Duration(started) * proc.Tick)
}

// read returns as much of a kernel's file as one call gives.
func read(path string, buffer []byte) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	return buffer[:max(n, 0)], err
}

func readNumber(path string) (int64, bool) {
	var buffer [32]byte
	text, _ := read(path, buffer[:])
	return proc.Number(text)
}
