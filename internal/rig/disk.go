package rig

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is a small tmpfs that can be filled or made read-only.
type Disk struct{ Path string }

// NewDisk mounts one in a namespace that only the calling goroutine, and the commands that it starts, are in.
func NewDisk(t testing.TB, path string, size int) Disk {
	t.Helper()
	if !mayMakeNamespaces() {
		Missing(t, lackOfRoot)
	}
	err := unshareMounts(t)
	if err == nil {
		err = errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), os.Mkdir(path, 0o755))
	}
	if err == nil {
		err = unix.Mount("small", path, "tmpfs", 0, "size="+strconv.Itoa(size))
	}
	if err != nil {
		t.Fatalf("mount a disk at %s: %v", path, err)
	}
	t.Cleanup(func() {
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return Disk{path}
}

// unshareMounts lasts until the test ends. The thread must outlive it: its end would signal the containers that other tests once started from it.
func unshareMounts(t testing.TB) error {
	t.Helper()
	runtime.LockOSThread()
	namespace, namespaceErr := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	folder, folderErr := unix.Open(".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	t.Cleanup(func() {
		// Entering a namespace changes the working folder.
		if err := errors.Join(unix.Setns(namespace, unix.CLONE_NEWNS), unix.Fchdir(folder), unix.Close(namespace), unix.Close(folder)); err != nil {
			t.Errorf("leave the disk's namespace: %v", err)
			return
		}
		runtime.UnlockOSThread()
	})
	return errors.Join(namespaceErr, folderErr, unix.Unshare(unix.CLONE_NEWNS))
}

func (d Disk) filler() string { return filepath.Join(d.Path, "filler") }

// Fill takes all the room that is left.
func (d Disk) Fill() error {
	file, err := os.Create(d.filler())
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, unix.ENOSPC) {
		return file.Close()
	}
	return err
}

// Free undoes Fill.
func (d Disk) Free() error { return os.Remove(d.filler()) }

// SetReadOnly waits until no file is open for writing.
func (d Disk) SetReadOnly(on bool) error {
	flags := uintptr(unix.MS_REMOUNT)
	if on {
		flags |= unix.MS_RDONLY
	}
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := unix.Mount("", d.Path, "", flags, ""); !errors.Is(err, unix.EBUSY) || time.Since(began) > Patience {
			return err
		}
	}
}
