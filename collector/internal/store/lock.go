package store

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// LockFolder makes a folder, and keeps other collectors out of it until the file is closed.
func LockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another collector is using %s", dir), lock.Close())
	}
	return lock, nil
}
