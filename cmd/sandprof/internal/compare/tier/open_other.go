//go:build !linux

package tier

import (
	"context"
	"errors"
	"os/exec"
)

// Open has only the tier none to offer.
func Open(_ context.Context, name string, job Job, _ VM) (*Tier, error) {
	if name != None {
		return nil, &UnavailableError{name + " needs Linux"}
	}
	return onHost(job, "a private view of them needs Linux"), nil
}

type view struct{}

func newView(string) (*view, error)     { return nil, errors.ErrUnsupported }
func (*view) start(cmd *exec.Cmd) error { return cmd.Start() }
func (*view) close()                    {}
