package find

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// role is what a process's arguments say that it is.
type role int

const (
	ordinary role = iota
	sentry
	gofer
	// These four start a container or a Sentry, and may stay as its parent.
	runsc
	runc
	runscShim
	containerShim
	runcInit
	qemu
	firecracker
	cloudHypervisor
	kataShim
	cubeShim
)

// claim is not to be believed until the process is known to be the host's.
type claim struct {
	role role
	id   string
	// stays means that a runtime waits for its sandbox, and is so a part of it.
	stays bool
	argv  []string
}

func (c *claim) program() string { return path.Base(c.argv[0]) }

func identify(argv []string) claim {
	if len(argv) == 0 {
		return claim{}
	}
	c := claim{argv: argv}
	last := argv[len(argv)-1]
	switch program := c.program(); {
	case len(argv) == 2 && hasAny(argv, "--version", "-version", "--help", "-help"):
	case program == "runsc-sandbox" && slices.Contains(argv, "boot"):
		c.role, c.id = sentry, last
	case program == "runsc-gofer":
		c.role = gofer
	case program == "runsc":
		c.role, c.stays = runsc, hasAny(argv, "do") || waits(argv)
	case slices.Contains([]string{"runc", "sysbox-runc", "crun", "youki"}, program):
		if len(argv) == 2 && last == "init" {
			c.role = runcInit
		} else if hasAny(argv, "run", "create", "restore") && !hasAny(argv, "exec") {
			c.role, c.id, c.stays = runc, containerArgument(argv), waits(argv)
		}
	case program == "conmon":
		c.role, c.id, c.stays = containerShim, cmp.Or(Flag(argv, "c"), Flag(argv, "cid")), !hasAny(argv, "-e", "--exec")
	case strings.HasPrefix(program, "containerd-shim") && last != "start" && last != "delete" && Flag(argv, "id") != "":
		c.role, c.id, c.stays = shimRole(program), Flag(argv, "id"), true
	case strings.HasPrefix(program, "qemu-system-"), program == "qemu-kvm":
		name := Options(Flag(argv, "name"), "guest")
		// libvirt starts one with no machine, to learn what it can do.
		if Options(Flag(argv, "machine"), "type")["type"] != "none" {
			c.role, c.id = qemu, name["guest"]
		}
	case program == "firecracker", strings.HasPrefix(program, "firecracker-v"):
		c.role, c.id = firecracker, cmp.Or(Flag(argv, "id"), socketName(Flag(argv, "api-sock")))
	case program == "cloud-hypervisor", program == "cloud-hypervisor-static":
		c.role, c.id = cloudHypervisor, socketName(Options(Flag(argv, "api-socket"), "path")["path"])
	}
	if c.role == ordinary {
		return claim{}
	}
	return c
}

func shimRole(program string) role {
	switch {
	case strings.Contains(program, "-runsc"):
		return runscShim
	case strings.Contains(program, "-kata"):
		return kataShim
	case strings.Contains(program, "-cube"):
		return cubeShim
	}
	return containerShim
}

func hasAny(argv []string, words ...string) bool {
	return slices.ContainsFunc(argv[1:], func(word string) bool { return slices.Contains(words, word) })
}

func waits(argv []string) bool {
	return hasAny(argv, "run", "restore") && !hasAny(argv, "-d", "-detach", "--detach", "exec")
}

// containerArgument finds the id, which runc takes before its flags as well as after.
func containerArgument(argv []string) string {
	verb := slices.IndexFunc(argv, func(word string) bool { return word == "run" || word == "create" || word == "restore" })
	if verb+1 < len(argv) && !strings.HasPrefix(argv[verb+1], "-") {
		return argv[verb+1]
	}
	return argv[len(argv)-1]
}

// socketName names a VMM that has no id after its API socket, or after the folder of one with a stock name.
func socketName(socket string) string {
	stock := []string{".", "/", "", "run", "tmp", "api", "ch", "clh", "ch-api", "clh-api", "chapi", "fc", "firecracker", "cloud-hypervisor"}
	for _, name := range []string{strings.TrimSuffix(path.Base(socket), path.Ext(socket)), path.Base(path.Dir(socket))} {
		if !slices.Contains(stock, name) {
			return name
		}
	}
	return ""
}

// Flags returns every value of a flag, whether it has one dash or two, and an equals sign or not.
func Flags(argv []string, name string) (values []string) {
	for i, word := range argv {
		key, value, joined := strings.Cut(word, "=")
		switch {
		case !strings.HasPrefix(key, "-") || strings.TrimLeft(key, "-") != name:
		case joined:
			values = append(values, value)
		case i+1 < len(argv):
			values = append(values, argv[i+1])
		}
	}
	return values
}

// Flag returns the last value of a flag.
func Flag(argv []string, name string) string {
	if values := Flags(argv, name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Options splits "a,b=c,d" as VMMs do. A first item without a key has the key first, a later one is "on",
// and two commas stand for one.
func Options(text, first string) map[string]string {
	options := map[string]string{}
	for i, item := range strings.Split(strings.ReplaceAll(text, ",,", "\x00"), ",") {
		key, value, paired := strings.Cut(strings.ReplaceAll(item, "\x00", ","), "=")
		if !paired && i == 0 {
			key, value = first, key
		} else if !paired {
			value = "on"
		}
		options[key] = value
	}
	return options
}
