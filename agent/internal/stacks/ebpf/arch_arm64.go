package ebpf

import "github.com/cilium/ebpf/asm"

// Offsets in struct user_pt_regs.
const registerLR, registerPC = 240, 256

// readLink fills slotLink with the link register.
func readLink() code {
	return code{asm.LoadMem(asm.R0, asm.R6, registerLR, asm.DWord), store(slotLink, asm.R0)}
}
