package rig

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

// Snapshot is a checkpoint of a command under Runsc, which can be restored any number of times.
type Snapshot struct {
	image string
	of    *container
}

// Checkpoint saves the whole sandbox, which then ends.
func (p *Process) Checkpoint(t testing.TB) *Snapshot {
	t.Helper()
	snapshot := &Snapshot{image: t.TempDir(), of: p.container}
	if err := p.container.control("checkpoint", "--image-path", snapshot.image, p.container.id); err != nil {
		t.Fatal(err)
	}
	return snapshot
}

// Restore resumes a copy of the sandbox, with new streams and the same Dir.
func (s *Snapshot) Restore(t testing.TB) *Process {
	t.Helper()
	return s.RestoreWithLog(t, nil)
}

// RestoreWithLog is Restore for a command that was started by StartWithLog.
func (s *Snapshot) RestoreWithLog(t testing.TB, log *os.File) *Process {
	t.Helper()
	process := &Process{log: log}
	var err error
	if process.container, err = newContainer(&s.of.sandbox, s.of.argv, s.of.root); err == nil {
		process.cmd = process.container.startCommand("restore", "--image-path", s.image)
		err = process.start(false)
	}
	if err != nil {
		t.Fatal(errors.Join(fmt.Errorf("restore: %w", err), process.Close()))
	}
	process.closeAfter(t)
	return process
}

// Pause freezes a container.
func (p *Process) Pause() error { return p.container.control("pause", p.container.id) }

// Resume thaws it again.
func (p *Process) Resume() error { return p.container.control("resume", p.container.id) }
