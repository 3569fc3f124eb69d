package find

import (
	"path"
	"strconv"
	"strings"

	"github.com/sandprof/sandprof/platforms"
)

var vmmNames = map[role]string{qemu: platforms.QEMU, firecracker: platforms.Firecracker, cloudHypervisor: platforms.CloudHypervisor}

func (f *Finder) virtualMachine(p *process) {
	c := p.claim
	// Some versions of Kata let QEMU detach itself from the shim.
	if s := f.byID[strings.TrimPrefix(c.id, "sandbox-")]; s != nil && s.Runtime == platforms.Kata && s.VMM == "" {
		f.joinVMM(p, s)
		return
	}
	// The process that was started only waits for its grandchild, which is the VMM.
	if c.role == qemu && hasAny(c.argv, "-daemonize", "--daemonize") && p.Threads < 3 {
		p.again = true
		return
	}
	s := f.found(p, VMM, &Sandbox{Name: c.id, Tier: platforms.MicroVM, Runtime: vmmNames[c.role], VMM: vmmNames[c.role], Argv: c.argv})
	f.ownCgroup(p, s)
}

func (f *Finder) joinVMM(p *process, s *Sandbox) {
	s.VMM, s.Argv = vmmNames[p.claim.role], p.claim.argv
	f.join(p, s, VMM)
}

// besideVM places the child of a microVM's process.
func (f *Finder) besideVM(p *process, s *Sandbox, parentPart string) {
	if parentPart != Shim && parentPart != VMM {
		f.join(p, s, parentPart)
		return
	}
	argv, stuck := f.view.Argv(p.PID)
	p.claim = identify(argv)
	switch {
	case stuck:
		f.join(p, s, Helpers)
	case parentPart == Shim && vmmNames[p.claim.role] != "":
		f.joinVMM(p, s)
	case strings.Contains(path.Base(argv[0]), "virtiofsd"):
		f.join(p, s, Virtiofsd)
	case p.claim.role != ordinary, argv[0] == "", path.Base(argv[0]) == "jailer":
		// It has yet to run its own program.
		f.unsettled[p] = struct{}{}
	default:
		f.join(p, s, Helpers)
	}
}

// kernelThread places the threads that do a VMM's work under its pid's name.
func (f *Finder) kernelThread(p *process) {
	for _, prefix := range []string{"vhost-", "kvm-pit/"} {
		digits, named := strings.CutPrefix(p.Name, prefix)
		if pid, err := strconv.Atoi(digits); named && err == nil {
			if vmm := f.visit(pid); vmm != nil && vmm.owner != nil && vmm.owner.Tier == platforms.MicroVM {
				f.join(p, vmm.owner, Kthreads)
			}
		}
	}
}
