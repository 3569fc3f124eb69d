package ebpf

import (
	"github.com/cilium/ebpf/asm"

	"github.com/sandprof/sandprof/internal/bpfasm"
)

// Offsets in struct pt_regs.
const registerPC, registerSP = 128, 152

// readLink fills slotLink with the top of the stack, or with 0.
func readLink() code {
	return append(bpfasm.Address(asm.R1, slotLink),
		asm.Mov.Imm(asm.R2, 8), asm.LoadMem(asm.R3, asm.R6, registerSP, asm.DWord), asm.FnProbeReadUser.Call())
}
