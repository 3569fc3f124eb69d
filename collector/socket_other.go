//go:build !linux

package collector

import (
	"net"
	"os"
)

// There are no probes here, and so no sandbox that a pid could belong to.
func peerPID(*net.UnixConn) int { return 0 }

func lives(int) bool { return true }

func openVMFolder(path string) (*os.File, error) { return os.Open(path) }

func chmodSocket(path string, mode os.FileMode) error { return os.Chmod(path, mode) }
