//go:build !linux

package meter

import (
	"errors"
	"time"
)

var errNotLinux = errors.New("measuring processes from outside needs Linux")

// Family ends nothing here: only each launcher's process group is ended.
type Family struct{}

// Adopt does nothing.
func Adopt() *Family { return &Family{} }

// Emulates cannot tell.
func (*Family) Emulates() bool { return false }

// Tend does nothing.
func (*Family) Tend() (stop func()) { return func() {} }

// Sweep does nothing.
func (*Family) Sweep() {}

// Close does nothing.
func (*Family) Close() {}

// Meter works on Linux only.
type Meter struct{}

// Open fails.
func (*Family) Open(Target) (*Meter, error) { return nil, errNotLinux }

// Close does nothing.
func (*Meter) Close() {}

// CPU fails.
func (*Meter) CPU() (time.Duration, error) { return 0, errNotLinux }

// Memory fails.
func (*Meter) Memory() (Memory, error) { return nil, errNotLinux }

// Runtime fails.
func Runtime(int) (Memory, error) { return nil, errNotLinux }
