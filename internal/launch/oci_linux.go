package launch

// Object is a part of an OCI runtime configuration.
type Object = map[string]any

// dockerCapabilities is what Docker grants by default. CAP_SYS_PTRACE is not among them.
var dockerCapabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// Process describes a container's first process, with the capabilities that Docker gives its user.
func Process(argv, env []string, dir string, user int) Object {
	capabilities := Object{"bounding": dockerCapabilities}
	if user == 0 {
		capabilities["effective"], capabilities["permitted"] = dockerCapabilities, dockerCapabilities
	}
	return Object{"args": argv, "env": env, "cwd": dir, "user": Object{"uid": user, "gid": user}, "capabilities": capabilities}
}

// Mount describes one mount, on which no program can raise its privileges.
func Mount(kind, source, destination string, options ...string) Object {
	return Object{"type": kind, "source": source, "destination": destination, "options": append(options, "nosuid")}
}

// KernelMounts are the file systems that every container has.
func KernelMounts() []Object {
	return []Object{
		Mount("proc", "proc", "/proc", "noexec", "nodev"),
		Mount("tmpfs", "tmpfs", "/dev", "mode=755"),
		Mount("devpts", "devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620"),
		Mount("tmpfs", "shm", "/dev/shm", "noexec", "nodev", "mode=1777"),
		Mount("sysfs", "sysfs", "/sys", "noexec", "nodev", "ro"),
	}
}

// Linux gives a container namespaces of its own, or the network namespace at a path.
// It leaves cgroupsPath unset, so that the container's cgroups lie within the caller's.
func Linux(network string) Object {
	return Object{"namespaces": []Object{
		{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}, {"type": "uts"}, {"type": "network", "path": network},
	}}
}

// Confine adds Docker's default restrictions to what Linux returned, and returns its resources, for limits to be added.
func Confine(linux Object) (resources Object) {
	resources = Object{"devices": []Object{{"allow": false, "access": "rwm"}}}
	linux["resources"] = resources
	linux["seccomp"] = dockerSeccomp()
	linux["readonlyPaths"] = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
	linux["maskedPaths"] = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats",
		"/sys/devices/virtual/powercap", "/sys/firmware",
	}
	return resources
}
