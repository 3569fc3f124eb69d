package marks

import (
	"slices"

	"github.com/sandprof/sandprof/agent/internal/command"
	"github.com/sandprof/sandprof/agent/internal/tree"
	"github.com/sandprof/sandprof/window"
)

// markCommand marks what a process that has just started a program stands for.
func (b *Book) markCommand(n *node) {
	p := n.process
	n.messenger = p.Program == command.Agent
	if p.Forked || p.Preexisting || len(b.open) >= maxOpen {
		return
	}
	leaves := &b.coverOf(n).leaves
	isTop := !b.toolSeen && p.PID != b.root && len(leaves[kindStep]) == 0
	if !isTop && !command.MayMatter(p.Program) {
		return
	}
	args := b.system.Arguments(p.PID)
	if n.unread = len(args) == 0 && !p.Zombie && !n.unread; n.unread {
		b.unread = append(b.unread, n)
		return
	}
	c := command.Read(p.Program, args)
	if isTop && !c.Wraps {
		b.beginOwn(n, kindStep, c.Name)
	}
	// An installer starts others, as pip does to build a package.
	if c.Install != "" && len(leaves[kindInstall]) == 0 {
		b.beginOwn(n, kindInstall, c.Install)
	}
	if kind := slices.Index(kinds[:], c.Snapshot); kind >= 0 && len(leaves[kind]) == 0 {
		b.beginOwn(n, kind, c.Name)
	}
}

// markUnread has a second try at the commands that were caught in the middle of starting.
func (b *Book) markUnread() {
	unread := b.unread
	b.unread = nil
	for _, n := range unread {
		b.markCommand(n)
		n.unread = false
		b.owe(tree.Charge{Process: n.process, Program: n.process.Program})
	}
}

// beginOwn begins a call that lasts as long as its process, and has all the CPU found of it so far.
func (b *Book) beginOwn(n *node, kind int, name string) {
	c := &call{mark: b.sums.admit(window.Mark{Kind: kinds[kind], Name: name}), kind: kind, owner: n, holder: n, untilExit: true}
	b.start(c, nil)
	c.began, c.since = b.lookAt, b.lookAt
}
