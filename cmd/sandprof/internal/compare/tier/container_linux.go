package tier

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/internal/launch"
)

// container drives runc or runsc. An instance's folder is its bundle, and holds the runtime's state.
type container struct {
	program string
	gvisor  bool
}

func (c container) argv(in *Instance, args ...string) []string {
	argv := []string{c.program, "--root", filepath.Join(in.dir, "state")}
	if c.gvisor {
		argv = append(argv, "--ignore-cgroups", "--network=none")
	}
	return slices.Concat(argv, args, []string{in.ID})
}

// launcher keeps the workload's variables from the runtime: runsc fails on a private TMPDIR, and runc acts on systemd's.
func (c container) launcher(in *Instance, args ...string) *exec.Cmd {
	argv := c.argv(in, append(args, "--bundle", in.dir)...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

func (c container) command(in *Instance, argv []string) (*exec.Cmd, error) {
	linux := launch.Linux("")
	if !c.gvisor {
		launch.Confine(linux)
	}
	// With the host's name, /etc/hosts resolves it as it does outside.
	hostname, _ := os.Hostname()
	config, err := json.Marshal(launch.Object{
		"ociVersion": "1.0.2", "hostname": hostname, "root": launch.Object{"path": in.view.root},
		"process": launch.Process(argv, in.tier.job.Env, "/", 0), "mounts": launch.KernelMounts(), "linux": linux,
	})
	if err != nil {
		return nil, err
	}
	return c.launcher(in, "run"), os.WriteFile(filepath.Join(in.dir, "config.json"), config, 0o600)
}

func (c container) remove(in *Instance) error {
	hasState := func() bool {
		entries, _ := os.ReadDir(filepath.Join(in.dir, "state")) // A runtime that failed at once has made none.
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			return strings.HasPrefix(entry.Name(), in.ID) && !strings.HasSuffix(entry.Name(), ".lock")
		})
	}
	if !hasState() {
		return nil
	}
	// The launcher then deletes it. Doing that for a living one would keep runsc waiting for its own lock.
	_ = in.control(context.Background(), append(c.argv(in, "kill"), "KILL")...) // It may have ended.
	if in.process.endsWithin(patience); !hasState() {
		return nil
	}
	return in.control(context.Background(), c.argv(in, "delete", "--force")...)
}

func (container) savesOnlyBare() bool { return false }

func (c container) save(ctx context.Context, in *Instance, image string) error {
	if c.gvisor {
		return in.control(ctx, c.argv(in, "checkpoint", "--image-path", image)...)
	}
	criu, err := findProgram("criu")
	if err != nil {
		return err
	}
	failed := in.control(ctx, c.argv(in, "checkpoint", "--image-path", image, "--work-path", in.dir)...)
	if failed == nil {
		return nil
	}
	// runc only points at CRIU's log, and there is none if CRIU cannot start.
	log, _ := os.ReadFile(filepath.Join(in.dir, "dump.log"))
	if cause := causeIn(string(log)); cause != "" {
		return &RunError{"CRIU failed", lastLines([]byte(cause))}
	} else if failure, ok := errors.AsType[*RunError](in.control(ctx, criu, "check")); ok {
		return &RunError{"criu check fails on this host", failure.Output}
	}
	return failed
}

// causeIn returns the first error in CRIU's log, apart from the statuses of helpers, which it also runs just to try them.
func causeIn(log string) string {
	for _, found := range regexp.MustCompile(`Error \([^)]*\): (.+)`).FindAllStringSubmatch(log, -1) {
		if !strings.HasPrefix(found[1], "exited, status=") {
			return found[1]
		}
	}
	return ""
}

func (c container) restoreCommand(in *Instance, image string) *exec.Cmd {
	return c.launcher(in, "restore", "--image-path", image, "--work-path", in.dir)
}
