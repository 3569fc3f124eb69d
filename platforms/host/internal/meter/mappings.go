package meter

import (
	"strings"

	"github.com/sandprof/sandprof/platforms/host/internal/machine"
)

// Each function here tells which of a process's mappings are not the machinery's.

// sentryGuest picks the guest's memory, the files that the guest has mapped, and the stubs' memory.
func sentryGuest(mappings []machine.Mapping) []bool {
	guests := make([]bool, len(mappings))
	for i, m := range mappings {
		memfd, isMemfd := strings.CutPrefix(m.Name, "/memfd:")
		guests[i] = m.Shared() && (!isMemfd || strings.HasPrefix(memfd, guestFile) || strings.HasPrefix(memfd, stubsFile))
	}
	return guests
}

// guestRAM picks a microVM's memory. Only in its holder, the VMM, can that be private; a device's process shares it.
func guestRAM(mappings []machine.Mapping, holder bool, ram int64) []bool {
	// A VMM's own data comes in pieces no larger than one of glibc's arenas.
	const largestOwn = 64 << 20
	// A file's mapping is split wherever a balloon has been.
	byFile := map[string]int64{}
	for _, m := range mappings {
		if m.Data() && strings.HasPrefix(m.Name, "/") {
			byFile[m.Name] += m.Size()
		}
	}
	guests := make([]bool, len(mappings))
	for i, m := range mappings {
		size := max(m.Size(), byFile[m.Name])
		named := strings.HasPrefix(m.Name, "/memfd:guest_mem") || strings.HasPrefix(m.Name, "/memfd:ch_ram")
		own := m.Name == "[heap]" || strings.HasPrefix(m.Name, "/memfd:tcg-jit")
		guests[i] = m.Data() && !own && (holder || m.Shared()) && (named || size > largestOwn || size == ram)
		// The hole that a balloon made in a snapshot's file is anonymous.
		if i >= 2 && guests[i] && guests[i-2] && m.Name != "" && m.Name == mappings[i-2].Name && mappings[i-1].Data() &&
			mappings[i-2].End == mappings[i-1].Start && mappings[i-1].End == m.Start {
			guests[i-1] = true
		}
	}
	return guests
}

// linearMemory picks the memories of WebAssembly modules. A runtime that checks bounds by faulting puts
// each at the start of 4 GiB or more of addresses, the rest of which allow no access.
func linearMemory(mappings []machine.Mapping) []bool {
	const reservation, wasmPage = 4 << 30, 64 << 10
	guests := make([]bool, len(mappings))
	for i, guard := range mappings {
		if string(guard.Access[:3]) != "---" || guard.Name != "" && !strings.HasPrefix(guard.Name, "[anon") {
			continue
		}
		// Wasmtime maps a module's initial data from a file, in the midst of the rest.
		first, start := i, guard.Start
		for first > 0 && mappings[first-1].End == start && mappings[first-1].Data() && mayBeLinear(mappings[first-1].Name) {
			first--
			start = mappings[first].Start
		}
		if guard.End-start >= reservation && (guard.Start-start)%wasmPage == 0 {
			for j := first; j < i; j++ {
				guests[j] = true
			}
		}
	}
	return guests
}

func mayBeLinear(name string) bool {
	return name == "" || strings.HasPrefix(name, "[anon") || strings.HasPrefix(name, "/memfd:wasm-memory-image") || strings.HasSuffix(name, ".cwasm")
}
