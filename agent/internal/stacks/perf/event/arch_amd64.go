package event

// registerMask asks for the general registers and ip, but not for the flags and segments.
const registerMask = 0xff01ff

// dwarfNumber names a sample's nth register. The kernel's order is ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
func dwarfNumber(n int) int {
	return int([...]int8{0, 3, 2, 1, 4, 5, 6, 7, programCounter, 8, 9, 10, 11, 12, 13, 14, 15}[n])
}
