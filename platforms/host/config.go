package host

import "time"

// Config says where a Prober looks. The zero value probes the whole machine.
type Config struct {
	// Root holds the machine's proc and sys folders. It is "/" if empty.
	Root string
	// Under, unless 0, keeps the probes to that process and its descendants.
	Under int
	// Wasm are the pids of WebAssembly runtimes, which are probed wherever they are.
	Wasm []int
	// Now is the clock of readings and of their schedule. It is time.Now if nil.
	Now func() time.Time
	// NoEBPF keeps programs out of the kernel, and NoSockets keeps the probes off the sockets of VMMs, shims and Sentries.
	NoEBPF, NoSockets bool
}
