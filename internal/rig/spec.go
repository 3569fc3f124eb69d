package rig

import "slices"

// object is a part of an OCI runtime configuration.
type object = map[string]any

// dockerCapabilities is what Docker grants by default. CAP_SYS_PTRACE is not among them.
var dockerCapabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// spec returns the configuration that runs argv, with the host's system folders mounted read-only.
func (s *Sandbox) spec(hostname, root string, system, argv []string) object {
	capabilities := object{"bounding": dockerCapabilities}
	if s.User == 0 {
		capabilities["effective"], capabilities["permitted"] = dockerCapabilities, dockerCapabilities
	}
	return object{
		"ociVersion": "1.0.2",
		"hostname":   hostname,
		"root":       object{"path": root, "readonly": s.ReadOnlyRoot},
		"process": object{
			"args":         argv,
			"env":          s.environment(),
			"cwd":          s.Dir,
			"terminal":     s.Terminal,
			"user":         object{"uid": s.User, "gid": s.User},
			"capabilities": capabilities,
		},
		"mounts": s.mounts(system),
		"linux":  s.linux(),
	}
}

func (s *Sandbox) mounts(system []string) []object {
	mount := func(kind, source, destination string, options ...string) object {
		return object{"type": kind, "source": source, "destination": destination, "options": append(options, "nosuid")}
	}
	mounts := []object{
		mount("proc", "proc", "/proc", "noexec", "nodev"),
		mount("tmpfs", "tmpfs", "/dev", "mode=755"),
		mount("devpts", "devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
		mount("tmpfs", "shm", "/dev/shm", "noexec", "nodev", "mode=1777"),
		mount("sysfs", "sysfs", "/sys", "noexec", "nodev", "ro"),
	}
	if s.Place == Runc {
		mounts = append(mounts, mount("cgroup", "cgroup", "/sys/fs/cgroup", "noexec", "nodev", "ro"))
	}
	for _, path := range slices.Concat(system, s.Tools, s.Visible) {
		mounts = append(mounts, mount("bind", path, path, "rbind", "ro"))
	}
	return append(mounts, mount("bind", s.Dir, s.Dir, "rbind", "rw"))
}

// linux leaves cgroupsPath unset, so that the container's cgroups lie within the caller's.
func (s *Sandbox) linux() object {
	linux := object{"namespaces": []object{
		{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}, {"type": "uts"}, {"type": "network", "path": s.Network},
	}}
	if s.Place != Runc {
		return linux
	}
	resources := object{"devices": []object{{"allow": false, "access": "rwm"}}}
	if s.MemoryLimit != 0 {
		resources["memory"] = object{"limit": s.MemoryLimit, "swappiness": 0}
	}
	if s.PIDLimit != 0 {
		resources["pids"] = object{"limit": s.PIDLimit}
	}
	linux["resources"] = resources
	linux["seccomp"] = dockerSeccomp()
	linux["readonlyPaths"] = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	linux["maskedPaths"] = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	return linux
}
