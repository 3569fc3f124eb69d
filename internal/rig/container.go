package rig

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// container is one OCI bundle, with the runtime's state kept inside it.
type container struct {
	runtime Place
	id      string
	bundle  string
	flags   []string
	// A restore needs the same sandbox, command and files again.
	sandbox Sandbox
	argv    []string
	root    string
}

// newContainer makes a root of its own unless it is given one.
func newContainer(s *Sandbox, argv []string, root string) (*container, error) {
	bundle, err := os.MkdirTemp("", "sandprof-bundle-")
	if err != nil {
		return nil, err
	}
	c := &container{
		runtime: s.Place,
		id:      cmp.Or(s.Name, "sandprof-"+strings.ToLower(rand.Text()[:12])),
		bundle:  bundle,
		flags:   []string{"--root", filepath.Join(bundle, "state")},
		sandbox: *s,
		argv:    argv,
		root:    cmp.Or(root, filepath.Join(bundle, "rootfs")),
	}
	if s.Place == Runsc {
		network := "none"
		if s.Network != "" {
			// The host's stack, within the namespace given. Debian 12's runsc will not attach
			// its own on a recent kernel, where it takes every namespace for the first one.
			network = "host"
		}
		c.flags = append(c.flags, "--ignore-cgroups", "--network="+network)
		if s.HostSockets {
			c.flags = append(c.flags, "--host-uds=open")
		}
	}
	if err := c.writeBundle(s, argv); err != nil {
		return nil, errors.Join(err, os.RemoveAll(bundle))
	}
	return c, nil
}

func (c *container) writeBundle(s *Sandbox, argv []string) error {
	system, err := makeRoot(c.root)
	if err != nil {
		return err
	}
	config, err := json.Marshal(s.spec(c.id, c.root, system, argv))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.bundle, "config.json"), config, 0o600)
}

// makeRoot makes an empty root, and returns the host's folders to mount in it.
func makeRoot(root string) (system []string, err error) {
	temporary := filepath.Join(root, "tmp")
	if err := os.MkdirAll(temporary, 0o755); err != nil {
		return nil, err
	}
	if err := os.Chmod(temporary, os.ModeSticky|0o777); err != nil {
		return nil, err
	}
	for _, path := range []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(path); err == nil {
			if err := os.Symlink(target, filepath.Join(root, path)); err != nil && !errors.Is(err, os.ErrExist) {
				return nil, err
			}
		} else if _, err := os.Stat(path); err == nil {
			system = append(system, path)
		}
	}
	return system, nil
}

func (c *container) command(args ...string) *exec.Cmd {
	return exec.Command(string(c.runtime), append(c.flags[:len(c.flags):len(c.flags)], args...)...)
}

func (c *container) startCommand(verb ...string) *exec.Cmd {
	cmd := c.command(append(verb, "--bundle", c.bundle, c.id)...)
	// If the caller is killed, runsc ends the sandbox and runc passes the signal on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return cmd
}

func (c *container) control(args ...string) error {
	if output, err := c.command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", c.runtime, args[0], err, output)
	}
	return nil
}

func (c *container) remove() error {
	return errors.Join(c.control("delete", "--force", c.id), os.RemoveAll(c.bundle))
}
