//go:build !linux

package host

import (
	"errors"
	"fmt"
	"runtime"
)

// Prober works on Linux only.
type Prober struct{}

// New fails with errors.ErrUnsupported.
func New(Config) (*Prober, error) {
	return nil, fmt.Errorf("host probes need Linux, and this is %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// Poll finds nothing.
func (*Prober) Poll() []Reading { return nil }

// Read finds nothing.
func (*Prober) Read(string) (Reading, bool) { return Reading{}, false }

// SandboxOf finds nothing.
func (*Prober) SandboxOf(int) (id string, ok bool) { return "", false }

// Close does nothing.
func (*Prober) Close() error { return nil }
