package rig

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"
)

// Patience bounds every wait. It only ends a hang, so it is far above what a loaded machine needs.
const Patience = 3 * time.Minute

// Output collects a stream, and may be read while it grows.
type Output struct {
	mutex sync.Mutex
	data  bytes.Buffer
}

func (o *Output) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.data.Write(data)
}

func (o *Output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.data.String()
}

// Until waits, while the command runs, for a condition to hold.
func (p *Process) Until(what string, holds func() bool) error {
	poll := time.NewTicker(20 * time.Millisecond)
	defer poll.Stop()
	deadline := time.After(Patience)
	for !holds() {
		select {
		case <-poll.C:
		case <-deadline:
			return fmt.Errorf("waited %v for %s\n%s", Patience, what, p.tail())
		case <-p.ended:
			if !holds() {
				return fmt.Errorf("ended with status %d before %s\n%s", p.Result().Code, what, p.tail())
			}
		}
	}
	return nil
}

// UntilPrinted waits for text to appear on the command's standard output.
func (p *Process) UntilPrinted(text string) error {
	return p.Until(fmt.Sprintf("%q was printed", text), func() bool { return strings.Contains(p.Stdout.String(), text) })
}

// UntilEnded waits for the command to end.
func (p *Process) UntilEnded() error {
	select {
	case <-p.ended:
		return nil
	case <-time.After(Patience):
		return fmt.Errorf("still running after %v\n%s", Patience, p.tail())
	}
}

func (p *Process) tail() string {
	last := func(text string) string { return text[max(0, len(text)-2000):] }
	return "stdout: " + last(p.Stdout.String()) + "\nstderr: " + last(p.Stderr.String())
}
