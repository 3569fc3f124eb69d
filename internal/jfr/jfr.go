// Package jfr reads the samples in Java Flight Recorder files: those of OpenJDK 8u
// and later, and async-profiler's. It can follow a file that is still being written.
//
// A file is a series of chunks. Each describes its own types, and keeps stacks, methods
// and names in pools of constants. Only the constants' offsets are held in memory.
package jfr

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sandprof/sandprof/window"
)

// Kind is what an Event measures.
type Kind int

// The kinds.
const (
	// Execution is a sample of a thread that was using a processor.
	Execution Kind = iota
	// Native is a sample of a thread inside a native method, whether it ran or waited there.
	Native
	// Allocation is a sample of the heap's allocations.
	Allocation
	// Wait is time that a thread was parked, asleep or blocked on a monitor.
	Wait
)

// Event is one sample.
type Event struct {
	Kind Kind
	// Thread is the kernel's id in the JVM's PID namespace. It is 0 if unknown, as for a virtual thread.
	Thread int
	Time   time.Time
	// Weight is in bytes for an Allocation, and otherwise in nanoseconds. It is 0 where
	// the recording does not tell its sampling period.
	Weight int64
	// Frames are innermost first, and never empty. The slice is used again; the frames never change.
	Frames []*window.Frame
}

// MaxDepth bounds Event.Frames. A deeper stack ends in window.FrameTruncated.
const MaxDepth = 512

var (
	errCorrupt   = errors.New("corrupt JFR recording")
	errTruncated = errors.New("truncated JFR recording")
)

const magic = "FLR\x00"

// Sniff reports whether a file that starts with head is a recording.
func Sniff(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Read visits the samples of a whole recording, in the order of the file. The Event is used again.
func Read(r io.ReaderAt, size int64, visit func(*Event)) error {
	f := newFollower(io.NewSectionReader(r, 0, size), bounds{pages: 1024, constants: 4 << 20, frames: 256 << 10})
	for {
		progress, err := f.Poll(visit)
		switch {
		case err != nil:
			return err
		case progress == Behind:
		case progress == Finished && f.start == size:
			return nil
		case progress == Waiting && f.indexed > f.start:
			return nil // A chunk that its JVM never finished is whole up to its last flush.
		default:
			return fmt.Errorf("%w: no whole chunk at byte %d", errTruncated, f.start)
		}
	}
}
