package rig

import (
	"slices"

	"github.com/sandprof/sandprof/internal/launch"
)

// spec returns the configuration that runs argv, with the host's system folders mounted read-only.
func (s *Sandbox) spec(hostname, root string, system, argv []string) launch.Object {
	process := launch.Process(argv, s.environment(), s.Dir, s.User)
	process["terminal"] = s.Terminal
	return launch.Object{
		"ociVersion": "1.0.2",
		"hostname":   hostname,
		"root":       launch.Object{"path": root, "readonly": s.ReadOnlyRoot},
		"process":    process,
		"mounts":     s.mounts(system),
		"linux":      s.linux(),
	}
}

func (s *Sandbox) mounts(system []string) []launch.Object {
	mounts := launch.KernelMounts()
	if s.Place == Runc {
		mounts = append(mounts, launch.Mount("cgroup", "cgroup", "/sys/fs/cgroup", "noexec", "nodev", "ro"))
	}
	for _, path := range slices.Concat(system, s.Tools, s.Visible) {
		mounts = append(mounts, launch.Mount("bind", path, path, "rbind", "ro"))
	}
	return append(mounts, launch.Mount("bind", s.Dir, s.Dir, "rbind", "rw"))
}

func (s *Sandbox) linux() launch.Object {
	linux := launch.Linux(s.Network)
	if s.Place != Runc {
		return linux
	}
	resources := launch.Confine(linux)
	if s.MemoryLimit != 0 {
		resources["memory"] = launch.Object{"limit": s.MemoryLimit, "swappiness": 0}
	}
	if s.PIDLimit != 0 {
		resources["pids"] = launch.Object{"limit": s.PIDLimit}
	}
	return linux
}
