package tier

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// monitored returns the command for a VM that can be saved: one with a monitor, and without virtiofs, which QEMU cannot save.
func (m *microVM) monitored(in *Instance) (*exec.Cmd, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	in.monitor = os.NewFile(uintptr(pair[0]), "monitor")
	argv := m.argv(in, "-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.ExtraFiles = in.dir, []*os.File{os.NewFile(uintptr(pair[1]), "monitor")}
	return cmd, nil
}

func (*microVM) savesOnlyBare() bool { return true }

// save migrates the VM into a file. It is not stopped first, so that it runs as soon as it is restored.
func (m *microVM) save(ctx context.Context, in *Instance, image string) error {
	if err := in.monitor.SetDeadline(time.Now().Add(stepLimit)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = in.monitor.SetDeadline(time.Now()) })()
	orders := `{"execute": "qmp_capabilities"}
		{"execute": "migrate-set-capabilities", "arguments": {"capabilities": [{"capability": "events", "state": true}]}}
		{"execute": "migrate-set-parameters", "arguments": {"max-bandwidth": 1099511627776}}
		{"execute": "migrate", "arguments": {"uri": "exec:cat >` + filepath.Base(image) + `/state"}}`
	if _, err := io.WriteString(in.monitor, orders); err != nil {
		return err
	}
	for replies := json.NewDecoder(in.monitor); ; {
		var reply struct {
			Error struct{ Desc string }
			Data  struct{ Status string }
		}
		switch err := replies.Decode(&reply); {
		case err != nil:
			return fmt.Errorf("QEMU's monitor: %w", err)
		case reply.Error.Desc != "":
			return &RunError{"QEMU cannot save the VM", []string{reply.Error.Desc}}
		case reply.Data.Status == "failed":
			return &RunError{"QEMU could not save the VM", in.process.output()}
		case reply.Data.Status == "completed":
			// The file is whole once QEMU has waited for cat.
			_, err := io.WriteString(in.monitor, `{"execute": "quit"}`)
			in.process.endsWithin(patience)
			return err
		}
	}
}

func (m *microVM) restoreCommand(in *Instance, image string) *exec.Cmd {
	argv := m.argv(in, "-incoming", "exec:cat "+filepath.Base(image)+"/state")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = in.dir
	return cmd
}
