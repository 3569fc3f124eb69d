package jvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/internal/proc"
)

const (
	// tmp is where HotSpot keeps its counters and socket, whatever java.io.tmpdir says.
	tmp = "tmp"
	// maxEntries bounds what is read of a folder, and maxThreads the threads that are looked at.
	maxEntries, maxThreads = 8192, 4096
)

// target is a JVM's process, and its view of the file system. Paths are relative to its root.
type target struct {
	fs *proc.FS
	// innerPID is the pid by which it knows itself. nested means that it has a PID namespace of its own.
	pid, innerPID int
	nested        bool
	uid, gid      int
	started       int64
	// root keeps links from leading out of the target's files, and still works when the target has ended.
	root     *os.Root
	rootPath string
}

func openTarget(procFS *proc.FS, pid int) (*target, error) {
	t := &target{fs: procFS, pid: pid, innerPID: pid, rootPath: procFS.Path(pid, "root")}
	stat, err := t.fs.Stat(t.pid)
	if err != nil {
		return nil, stacks.ErrGone
	}
	t.started = stat.Started
	status, err := procFS.Read(procFS.Path(pid, "status"))
	users, groups := proc.Numbers(status, "Uid:"), proc.Numbers(status, "Gid:")
	if err != nil || len(users) < 2 || len(groups) < 2 {
		return nil, stacks.ErrGone
	}
	t.uid, t.gid = users[1], groups[1]
	if id, namespaces := proc.InnerID(status); namespaces > 1 {
		t.innerPID, t.nested = id, true
	}
	if t.root, err = os.OpenRoot(t.rootPath); errors.Is(err, fs.ErrPermission) && !t.nested {
		t.rootPath = "/"
		t.root, err = os.OpenRoot(t.rootPath)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, errors.New("the JVM's files are out of reach; run the agent as the JVM's user, or grant it CAP_SYS_PTRACE")
	} else if err != nil {
		return nil, stacks.ErrGone
	}
	return t, nil
}

func (t *target) alive() bool {
	stat, err := t.fs.Stat(t.pid)
	return err == nil && stat.Started == t.started && stat.State != 'Z' && stat.State != 'X'
}

// services tells which of HotSpot's own threads are running.
type services struct{ signals, listener, recorder bool }

func (t *target) services() (running services) {
	tids, _ := t.fs.Threads(t.pid, nil)
	for _, tid := range tids[:min(len(tids), maxThreads)] {
		switch name, _ := t.fs.Read(t.fs.ThreadPath(t.pid, tid, "comm")); string(name) {
		case "Signal Dispatch\n":
			running.signals = true
		case "Attach Listener\n":
			running.listener = true
		case "JFR Recorder Th\n":
			running.recorder = true
		}
	}
	return running
}

// catchesQuit is true where the kernel does not tell, as in gVisor.
func (t *target) catchesQuit() bool {
	status, err := t.fs.Read(t.fs.Path(t.pid, "status"))
	mask := proc.Line(status, "SigCgt:")
	caught, _ := strconv.ParseUint(string(mask), 16, 64)
	return err == nil && (len(mask) == 0 || caught&(1<<(syscall.SIGQUIT-1)) != 0)
}

func (t *target) owns(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == t.uid
}

// open opens a plain file of the JVM's user, since the JVM may name any path.
func (t *target) open(path string, mode int) (*os.File, error) {
	if info, err := t.root.Lstat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	file, err := t.root.OpenFile(path, mode|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || !t.owns(info) {
		return nil, errors.Join(fs.ErrPermission, file.Close())
	}
	return file, nil
}

// create makes a new file that belongs to the JVM's user.
func (t *target) create(path, content string) error {
	file, err := t.root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if t.uid != os.Geteuid() {
		err = file.Chown(t.uid, t.gid)
	}
	if info, _ := file.Stat(); err == nil && (info == nil || !t.owns(info)) {
		err = fs.ErrPermission
	}
	if err == nil {
		_, err = file.WriteString(content)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = t.root.Remove(path)
	}
	return err
}

// remove deletes a file or an empty folder, if it is the JVM's user's.
func (t *target) remove(path string) {
	if info, err := t.root.Lstat(path); err == nil && t.owns(info) {
		_ = t.root.Remove(path) // What is left is small, and there is nobody to tell.
	}
}

func (t *target) openFolder(path string) (*os.File, error) {
	return t.root.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

func (t *target) list(path string) []string {
	folder, err := t.openFolder(path)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxEntries)
	return names
}

// leastRoom is the free disk that a recording needs, because a JVM aborts if it cannot write one.
const leastRoom = 64 << 20

// checkRoom says why a recording in a folder would not be safe.
func (t *target) checkRoom(path string) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(t.pid, unix.RLIMIT_FSIZE, nil, &limit); err == nil && limit.Cur < leastRoom {
		return errors.New("the JVM's limit on file size is under 64 MiB, and it would abort if a recording reached it; raise ulimit -f")
	}
	folder, err := t.openFolder(path)
	if err != nil {
		return fmt.Errorf("the JVM's recording has no folder: %w", err)
	}
	defer folder.Close()
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(folder.Fd()), &disk); err == nil && disk.Blocks > 0 && float64(disk.Bavail)*float64(disk.Bsize) < leastRoom {
		return errFullDisk
	}
	return nil
}

var errFullDisk = errors.New("the JVM's temporary folder has under 64 MiB free, and it would abort if a recording filled that; make room there")

// relative turns a path that the JVM gave into one for its root.
func relative(path string) string { return strings.TrimLeft(path, "/") }

func (t *target) createFolder(path string) error {
	err := t.root.Mkdir(path, 0o700)
	if err == nil && t.uid != os.Geteuid() {
		err = t.root.Lchown(path, t.uid, t.gid)
	}
	return err
}
