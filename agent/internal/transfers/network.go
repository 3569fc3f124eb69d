package transfers

import (
	"os"

	"github.com/prometheus/procfs"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/window"
)

// network follows the interfaces of one network namespace.
type network struct {
	root  string
	pid   int
	last  procfs.NetDev
	moved window.Flow
	// lost means that the namespace has gone with its process.
	lost bool
}

// newNetwork follows the namespace of a process: through the agent if that shares it, since the agent lives longer.
func newNetwork(fs *proc.FS, pid int, gVisor bool) network {
	theirs, _ := os.Readlink(fs.Path(pid, "ns/net"))
	// Older gVisor names a namespace anew at each look.
	if ours, _ := os.Readlink(fs.Path(os.Getpid(), "ns/net")); gVisor || ours == theirs {
		pid = os.Getpid()
	}
	return network{root: fs.Root(), pid: pid}
}

// ReadNetwork counts the traffic since it was last called.
func (m *Meter) ReadNetwork() {
	n := &m.network
	devices, err := n.read()
	if n.lost = err != nil; n.lost {
		return
	}
	for name, device := range devices {
		if name == "lo" {
			continue
		}
		last := n.last[name]
		if device.RxBytes < last.RxBytes || device.TxBytes < last.TxBytes {
			last = procfs.NetDevLine{} // the interface was made anew
		}
		n.moved.In += int64(device.RxBytes - last.RxBytes)
		n.moved.Out += int64(device.TxBytes - last.TxBytes)
	}
	n.last = devices
}

func (n *network) read() (procfs.NetDev, error) {
	fs, err := procfs.NewFS(n.root)
	if err != nil {
		return nil, err
	}
	process, err := fs.Proc(n.pid)
	if err != nil {
		return nil, err
	}
	return process.NetDev()
}
