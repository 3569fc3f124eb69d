//go:build !linux

package goprofile

func stop() {}
