package find

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/platforms"
)

// classify finds a process's sandbox, or makes it one, or leaves it to be looked at again.
// Arguments are a guest's to choose, so where a process is always comes before what it says.
func (f *Finder) classify(p *process) {
	delete(f.unsettled, p)
	p.again = false
	if p.Kernel {
		f.kernelThread(p)
		return
	}
	if !p.inScope || p.Dead {
		return
	}
	parent := f.parent(p)
	if parent.owner != nil && f.inherit(p, parent) {
		return
	}
	depth, first := f.view.Depth(p.PID)
	nested, top := depth > f.depth, first && depth == f.depth+1
	kept := parent.claim.role == runc || parent.claim.role == containerShim
	if depth == 0 || (nested || kept) && f.enterContainer(p) || nested && !top && !kept {
		return
	}
	argv, stuck := f.view.Argv(p.PID)
	p.claim = identify(argv)
	switch {
	case kept && !top && !stuck && (len(argv) == 0 || len(argv) == 2 && argv[1] == "init"):
		// runc's first stages are in the container's cgroup, and end before its guest starts.
		p.claim = claim{}
		f.unsettled[p] = struct{}{}
	case (top || kept) && f.isContainer(p, parent, top):
		f.container(p, parent)
	case stuck, nested && !top:
		p.claim = claim{}
	case top && !slices.Contains([]role{sentry, gofer, firecracker}, p.claim.role):
		// A jailer is the first of its namespace before it becomes Firecracker.
		p.claim = claim{}
		f.unsettled[p] = struct{}{}
	case p.claim.role != ordinary && f.enterContainer(p):
		// It is an orphan of a container that shares the host's pids.
	default:
		f.unsettled[p] = struct{}{}
		f.believe(p, parent)
	}
}

// inherit gives a process to its parent's sandbox, unless the parent is one that starts sandboxes.
func (f *Finder) inherit(p, parent *process) bool {
	s, part := parent.owner, parent.member.Part
	switch {
	case part == Guest:
		f.join(p, s, Guest)
	case part == Sentry, part == Stubs:
		f.join(p, s, Stubs)
	case s.Tier == platforms.MicroVM:
		f.besideVM(p, s, part)
	case part == Gofer, part == Runtime:
		f.join(p, s, part)
	default:
		return false
	}
	return true
}

// believe acts on the arguments of a process that is the host's.
func (f *Finder) believe(p, parent *process) {
	c := p.claim
	switch c.role {
	case sentry:
		s := f.found(p, Sentry, &Sandbox{Name: c.id, Tier: platforms.GVisor, Runtime: platforms.Runsc})
		root := f.view.Within(parent.PID, Flag(c.argv, "root")).Path
		s.Argv = []string{"--root", strings.Clone(root)}
		s.Config = f.view.Host(path.Join(root, fmt.Sprintf("%s_sandbox:%[1]s.state", c.id)))
		f.goferless[s] = struct{}{}
		f.ownCgroup(p, s)
		f.adoptKeeper(parent, s)
	case qemu, firecracker, cloudHypervisor:
		f.virtualMachine(p)
	case kataShim:
		f.found(p, Shim, &Sandbox{Name: c.id, Tier: platforms.MicroVM, Runtime: platforms.Kata})
	case cubeShim:
		f.found(p, VMM, &Sandbox{Name: c.id, Tier: platforms.MicroVM, Runtime: platforms.CloudHypervisor, Provider: Cube})
	}
}

// keeper returns the process that stays to wait for the sandbox that parent started, if there is one.
func (f *Finder) keeper(parent *process) *process {
	if role := parent.claim.role; (role == runc || role == runsc) && !parent.claim.stays {
		parent = f.parent(parent)
	}
	if parent.claim.stays && slices.Contains([]role{runc, runsc, runscShim, containerShim}, parent.claim.role) {
		return parent
	}
	return nil
}

// adoptKeeper counts a shim once, for the sandbox that it is named after, though it may serve a whole pod.
func (f *Finder) adoptKeeper(parent *process, s *Sandbox) {
	keeper := f.keeper(parent)
	if keeper == nil || keeper.owner != nil || keeper.claim.id != "" && keeper.claim.id != s.Name {
		return
	}
	part := Shim
	if keeper.claim.role == runc || keeper.claim.role == runsc {
		part = strings.Clone(keeper.claim.program())
	}
	f.join(keeper, s, part)
	s.Started = min(s.Started, keeper.Started)
}

// pairGofers finds the sandboxes of Gofers, which start before their Sentries and need not name them.
func (f *Finder) pairGofers() {
	alone := 0
	for p := range f.unsettled {
		if p.claim.role != gofer {
			continue
		}
		if keeper := f.keeper(f.parent(p)); keeper != nil && keeper.owner != nil && keeper.owner.Tier == platforms.GVisor {
			f.join(p, keeper.owner, Gofer)
			delete(f.goferless, keeper.owner)
		} else {
			alone++
		}
	}
	if alone == 0 {
		return
	}
	for s := range f.goferless {
		var state struct{ GoferPid int }
		if s.Config.Decode(&state) != nil {
			continue // It is written once the Sentry is up.
		}
		delete(f.goferless, s)
		if p := f.table[state.GoferPid]; p != nil && p.owner == nil && p.claim.role == gofer {
			f.join(p, s, Gofer)
		}
	}
}

// AddWasm makes a sandbox of a WebAssembly runtime, wherever it is.
func (f *Finder) AddWasm(pid int) error {
	stat, err := f.view.Process(pid)
	if err != nil {
		return fmt.Errorf("there is no process %d to probe as a WebAssembly runtime: %w", pid, err)
	}
	if f.table[pid] == nil {
		p := &process{Process: stat, inScope: true}
		f.table[pid] = p
		f.found(p, Runtime, &Sandbox{Name: stat.Name + "-" + strconv.Itoa(pid), Tier: Wasm, Runtime: stat.Name})
	}
	return nil
}
