package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf/btf"
)

// layout is where this kernel keeps what the programs read: three fields of task_struct, and one of signal_struct.
type layout struct{ tgid, state, signal, live int32 }

func readLayout() (layout, error) {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return layout{}, fmt.Errorf("the kernel does not describe its types (BTF): %w", err)
	}
	var task, signal *btf.Struct
	if err := errors.Join(types.TypeByName("task_struct", &task), types.TypeByName("signal_struct", &signal)); err != nil {
		return layout{}, errors.New("the kernel's types (BTF) do not describe a task")
	}
	l := layout{
		tgid:   offset(task.Members, "tgid"),
		state:  offset(task.Members, "__state", "state"), // renamed in 5.14
		signal: offset(task.Members, "signal"),
		live:   offset(signal.Members, "live"),
	}
	if min(l.tgid, l.state, l.signal, l.live) < 0 {
		return layout{}, errors.New("the kernel's tasks lack a field that the probes read")
	}
	return l, nil
}

// offset is negative if no member has one of the names.
func offset(members []btf.Member, names ...string) int32 {
	for _, member := range members {
		at := int32(member.Offset.Bytes())
		if slices.Contains(names, member.Name) {
			return at
		}
		// A kernel that shuffles its structures wraps their fields in a nameless one.
		if inner, is := member.Type.(*btf.Struct); is && member.Name == "" {
			if within := offset(inner.Members, names...); within >= 0 {
				return at + within
			}
		}
	}
	return -1
}
