package find

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/sandprof/sandprof/platforms"
	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// isContainer judges a process that is the first of its PID namespace (top), or the child of a runtime or a shim.
func (f *Finder) isContainer(p, parent *process, top bool) bool {
	c := p.claim
	switch {
	case parent.claim.role == runsc, parent.claim.role == runscShim:
		return false
	case !top && (c.role == runcInit || f.view.SameMounts(p.PID, parent.PID)):
		return false // a hook, or a runtime at work
	case parent.claim.role == runc:
		return true
	}
	branch := f.view.Membership(p.PID).Accounting
	alone := branch != f.view.Membership(parent.PID).Accounting && f.alone(p, branch)
	if parent.claim.role == containerShim {
		// Docker runs gVisor under the same shim, with the Sentry and the Gofer in one cgroup.
		machinery := c.role == gofer || c.role == sentry && c.id == parent.claim.id
		return alone || !machinery
	}
	id, _ := containerIn(branch.Path, "")
	jailed := (c.role == firecracker && c.id == id) || p.Name == "jailer" && p.young(f.now)
	p.again = jailed
	return alone && !jailed
}

// alone reports whether all else in a process's cgroup is its offspring, or was let into a container.
func (f *Finder) alone(p *process, branch machine.Branch) bool {
	pids, ok := f.view.Members(branch)
	for _, pid := range pids {
		depth, first := f.view.Depth(pid)
		if outside := depth > 0 && depth <= f.depth || first && depth == f.depth+1; outside && !f.descends(pid, p) {
			return false
		}
	}
	return ok
}

// descends counts a process that has ended, and runc on its way into a container, as descendants.
func (f *Finder) descends(pid int, from *process) bool {
	const deepest = 64
	for range deepest {
		stat, err := f.view.Process(pid)
		if err != nil || pid == from.PID || strings.HasPrefix(stat.Name, "runc:[") {
			return true
		}
		if pid = stat.Parent; pid == 0 || stat.Started < from.Started {
			break
		}
	}
	return false
}

func (f *Finder) container(p, parent *process) {
	membership := f.view.Membership(p.PID)
	id, _ := containerIn(membership.Accounting.Path, parent.claim.id)
	own := membership.Accounting != f.view.Membership(parent.PID).Accounting
	if parent.claim.role == runc || !own {
		id = parent.claim.id
	}
	s := &Sandbox{Name: id, Tier: platforms.Container, Runtime: platforms.Runc}
	if parent.claim.role == runc && parent.claim.argv != nil && parent.claim.program() == "sysbox-runc" || f.view.Mounts(p.PID, "sysboxfs") {
		s.Runtime = platforms.Sysbox
	}
	if own {
		membership = trim(membership, id)
		s.Cgroup, s.branch = f.view.Cgroup(membership), membership.Accounting
		f.byBranch[s.branch] = s
	}
	// Runtimes and shims work in the bundle, and containerd keeps a pod's bundles side by side.
	if role := parent.claim.role; role == runc || role == containerShim && parent.claim.id == id {
		s.Config = f.view.Host(f.view.Within(parent.PID, path.Join(bundleOf(parent), "config.json")).Path)
	} else if role == containerShim {
		s.Config = f.view.Host(f.view.Within(parent.PID, path.Join("..", id, "config.json")).Path)
	}
	p.claim = claim{}
	f.adoptKeeper(parent, f.found(p, Guest, s))
}

func bundleOf(parent *process) string {
	if bundle := cmp.Or(Flag(parent.claim.argv, "bundle"), Flag(parent.claim.argv, "b")); path.IsAbs(bundle) {
		return bundle
	}
	return "."
}

// enterContainer gives a process to the container whose cgroup it is in, if any.
func (f *Finder) enterContainer(p *process) bool {
	if len(f.byBranch) == 0 {
		return false
	}
	for branch := f.view.Membership(p.PID).Accounting; len(branch.Path) > 1; branch.Path = path.Dir(branch.Path) {
		// The cgroup of a container that has ended may be its successor's.
		if s := f.byBranch[branch]; s != nil && f.Alive(s) {
			p.claim = claim{}
			f.join(p, s, Guest)
			return true
		}
	}
	return false
}

// ownCgroup gives a sandbox the cgroup that is named after it, for its limits.
func (f *Finder) ownCgroup(p *process, s *Sandbox) {
	membership := f.view.Membership(p.PID)
	if id, _ := containerIn(membership.Accounting.Path, s.Name); id == s.Name && id != "" {
		s.Cgroup = f.view.Cgroup(trim(membership, id))
	}
}

func trim(m machine.Membership, id string) machine.Membership {
	for _, branch := range []*machine.Branch{&m.Accounting, &m.Limits, &m.Memory} {
		_, branch.Path = containerIn(branch.Path, id)
	}
	return m
}

var (
	// systemd's driver makes a scope such as docker-ID.scope; others name the cgroup ID.
	scopeName = regexp.MustCompile(`^(?:(?:docker|cri-containerd|crio|libpod|nerdctl|runc|crun)-)?(.+?)(?:\.scope)?$`)
	longID    = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// containerIn returns the id of the container in a cgroup path, and the path of its own cgroup.
// A guest may make cgroups below that, so the highest likely name wins.
func containerIn(branch, likely string) (id, own string) {
	end := 0
	for name := range strings.SplitSeq(strings.TrimPrefix(branch, "/"), "/") {
		end += 1 + len(name)
		// systemd in a container moves itself to the first, and Sysbox puts it in the second.
		if name == "" || name == "init.scope" || name == "syscont-cgroup-root" {
			break
		}
		id, own = name, branch[:min(end, len(branch))]
		if match := scopeName.FindStringSubmatch(name); name != likely && match != nil {
			id = match[1]
		}
		if id == likely || longID.MatchString(id) {
			break
		}
	}
	return id, own
}
