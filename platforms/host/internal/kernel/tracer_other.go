//go:build !linux

package kernel

import "errors"

var errNotLinux = errors.New("only Linux has eBPF")

// Tracer cannot be opened on this system.
type Tracer struct{}

// Open always fails.
func Open() (*Tracer, error) { return nil, errNotLinux }

// Watch always fails.
func (*Tracer) Watch(uint32, []int) error { return errNotLinux }

// Read always fails.
func (*Tracer) Read(uint32) (Counts, error) { return Counts{}, errNotLinux }

// Forget does nothing.
func (*Tracer) Forget(uint32) {}

// Close does nothing.
func (*Tracer) Close() error { return nil }
