package event

// registerMask asks for x0 to x30, sp and pc.
const registerMask = 1<<33 - 1

// dwarfNumber names a sample's nth register.
func dwarfNumber(n int) int {
	if n == 32 {
		return programCounter
	}
	return n
}
