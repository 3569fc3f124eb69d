package tier

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// kernelFolders are left empty, for each tier to fill.
var kernelFolders = []string{"/proc", "/sys", "/dev"}

// view shows all the host's files under root, and keeps what is written to them in memory.
// Its mounts belong to one thread and that thread's children, so they go however sandprof ends.
type view struct {
	root  string
	calls chan func()
}

func newView(dir string) (*view, error) {
	v := &view{root: filepath.Join(dir, "root"), calls: make(chan func())}
	go v.serve(make(chan struct{}))
	if err := v.do(func() error { return v.mount(dir) }); err != nil {
		v.close()
		return nil, fmt.Errorf("a private view of the host's files cannot be made: %w", err)
	}
	return v, nil
}

// serve keeps its thread locked, so that the thread ends with it.
func (v *view) serve(settled chan struct{}) {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread never ends, and /proc/self speaks of it. Holding it sends the next try elsewhere.
		defer runtime.UnlockOSThread()
		go v.serve(settled)
		<-settled
		return
	}
	close(settled)
	for call := range v.calls {
		call()
	}
}

// do calls f where the mounts can be seen.
func (v *view) do(f func() error) error {
	result := make(chan error)
	v.calls <- func() { result <- f() }
	return <-result
}

// start starts cmd among the view's mounts, or among the host's if there is no view.
func (v *view) start(cmd *exec.Cmd) error {
	if v == nil {
		return cmd.Start()
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	return v.do(cmd.Start)
}

func (v *view) close() {
	if v != nil {
		close(v.calls)
	}
}

func (v *view) mount(dir string) error {
	mounts, err := hostMounts()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if err := unix.Mount("sandprof", dir, "tmpfs", 0, "mode=700"); err != nil {
		return os.NewSyscallError("mount tmpfs", err)
	}
	if err := errors.Join(os.Mkdir(v.root, 0o755), overlay("/", v.root, filepath.Join(dir, "top"))); err != nil {
		return err
	}
	// An overlay does not reach into the mounts below it, and would show what they hide.
	for i, path := range slices.Sorted(maps.Keys(mounts)) {
		if mounts[path] && overlay(path, v.root+path, filepath.Join(dir, strconv.Itoa(i))) == nil {
			continue
		}
		if err := bindReadOnly(path, v.root+path); err != nil && !errors.Is(err, unix.ENOENT) {
			if unix.Mount("empty", v.root+path, "tmpfs", unix.MS_RDONLY, "") != nil {
				return &os.PathError{Op: "mount", Path: path, Err: err}
			}
		}
	}
	return nil
}

// hostMounts tells of each mount point below the root whether it can be written to.
func hostMounts() (map[string]bool, error) {
	mounts, err := procfs.GetMounts()
	writable := map[string]bool{}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for _, mount := range mounts {
		path := unescape.Replace(mount.MountPoint)
		isKernels := func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }
		if path != "/" && mount.FSType != "autofs" && mount.FSType != "nsfs" && !slices.ContainsFunc(kernelFolders, isKernels) {
			_, writable[path] = mount.Options["rw"]
		}
	}
	return writable, err
}

func overlay(lower, target, layers string) error {
	var stat unix.Stat_t
	upper, work := filepath.Join(layers, "upper"), filepath.Join(layers, "work")
	if err := errors.Join(unix.Stat(lower, &stat), os.MkdirAll(upper, 0o700), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	// The top of an overlay has the owner and mode of its upper layer.
	if err := errors.Join(os.Chown(upper, int(stat.Uid), int(stat.Gid)), unix.Chmod(upper, stat.Mode&0o7777)); err != nil {
		return err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on,index=off", escapeOption(lower), escapeOption(upper), escapeOption(work))
	return os.NewSyscallError("mount overlay", unix.Mount("overlay", target, "overlay", 0, options))
}

// escapeOption keeps a path whole in a list of mount options.
var escapeOption = strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace

func bindReadOnly(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}
