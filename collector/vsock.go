package collector

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/sandprof/sandprof/internal/transport"
	"github.com/sandprof/sandprof/platforms/host"
)

// serveVsocks listens where each VM's connections to the port arrive. Only that VM reaches its socket.
func (c *Collector) serveVsocks(open map[string]net.Listener, readings []host.Reading) {
	for i := 0; i < len(readings) && c.config.VsockPort != 0; i++ {
		r := &readings[i]
		switch listener := open[r.Life]; {
		case r.Ended && listener != nil:
			_ = listener.Close() // its folder may have gone with the VM
			delete(open, r.Life)
		case !r.Ended && listener == nil && r.Vsock != "":
			var err error
			open[r.Life], err = c.openVsock(r)
			c.troubles.report("serving a VM's vsock", err)
		}
	}
}

// inFolder is a listener whose socket is named by a folder's descriptor.
type inFolder struct {
	net.Listener
	folder *os.File
}

func (l inFolder) Close() error { return errors.Join(l.Listener.Close(), l.folder.Close()) }

func (c *Collector) openVsock(r *host.Reading) (net.Listener, error) {
	folder, err := openVMFolder(filepath.Dir(r.Vsock))
	if err != nil {
		return nil, err
	}
	address, err := transport.ParseAddress(fmt.Sprintf("unix:///proc/self/fd/%d/%s_%d", folder.Fd(), filepath.Base(r.Vsock), c.config.VsockPort))
	var listener net.Listener
	if err == nil {
		listener, err = c.open(door{address, r.Sandbox.ID, true})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", r.Vsock, err), folder.Close())
	}
	return inFolder{listener, folder}, nil
}
