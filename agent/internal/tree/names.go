package tree

import (
	"github.com/sandprof/sandprof/internal/proc"
)

// The kernel cuts a program's name to KernelNameLength. It is completed only up to LongestName.
const (
	KernelNameLength = 15
	LongestName      = 128
)

// identify notices that a process is new, or has a new program. The kernel's name
// for it is the executable's only until the process gives itself a title.
func (t *Tree) identify(p *Process, stat *proc.Stat) {
	renamed, imageKnown := p.name != string(stat.Name), p.image != 0 && stat.Image != 0
	replaced := imageKnown && p.image != stat.Image || !imageKnown && renamed
	if stat.Image != 0 || replaced {
		p.image = stat.Image
	}
	if renamed {
		p.name = string(stat.Name)
	}
	if renamed && stat.Image == 0 {
		// gVisor tells no image, and a new name alone may be only a title.
		before := p.fingerprint
		p.fingerprint = t.kernel.Fingerprint(p.PID, p.name)
		replaced = before == 0 || before != p.fingerprint
	}
	if p.Program != "" && !replaced {
		return
	}
	parent := t.byPID[p.parent]
	if p.Forked = p.Program == "" && parent != nil && !parent.Helper && p.isCopyOf(parent); p.Forked {
		p.Program = parent.Program
	} else {
		p.Program = t.programOf(p)
	}
	p.Active, t.finder.lastChurn = t.now, t.now
	t.changes.Started = append(t.changes.Started, p)
}

func (p *Process) isCopyOf(parent *Process) bool {
	return p.image == parent.image && (p.image != 0 || p.name == parent.name)
}

// isLauncher reports whether the root is still a copy of the agent.
func (t *Tree) isLauncher(p *Process) bool {
	return p.PID == t.scope.Root && t.scope.Keeper != 0 && p.name == t.scope.KeeperName
}

func (t *Tree) programOf(p *Process) string {
	if t.isLauncher(p) {
		return t.scope.RootProgram
	}
	return proc.ProgramName(t.kernel.Program(p.PID, p.name))
}
