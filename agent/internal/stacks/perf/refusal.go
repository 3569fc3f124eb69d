package perf

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/agent/internal/stacks/perf/event"
)

// explain turns the kernel's refusal into its cause and the way out.
func (c *Config) explain(err error) error {
	text, missing := c.FS.Read(c.FS.Root() + "/sys/kernel/perf_event_paranoid")
	paranoid, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	status, _ := c.FS.Read(c.FS.Root() + "/self/status")
	filtered := bytes.Contains(status, []byte("Seccomp:\t2"))
	denied := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)

	cause, remedy := "the kernel would not open a perf event: "+err.Error(), ""
	switch {
	case c.GVisor:
		cause = "gVisor has no perf events"
	case errors.Is(err, event.ErrNoMemory):
		cause, remedy = err.Error(), "raise the memlock limit or kernel.perf_event_mlock_kb, or "
	case errors.Is(err, unix.ENOSYS) && (missing != nil || !filtered):
		cause = "the kernel was built without perf events"
	case filtered && (errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS)):
		cause, remedy = "a seccomp filter denies perf events, as Docker's does by default", "allow perf_event_open (docker run --cap-add PERFMON), or "
	case denied && paranoid > 2:
		cause, remedy = fmt.Sprintf("kernel.perf_event_paranoid is %d, which denies perf events", paranoid), "set it to 2, or "
	case denied:
		cause, remedy = "a security policy denies perf events", "allow perf_event_open, or "
	}
	return fmt.Errorf("%s; %suse --ptrace, which pauses the program briefly for each sample", cause, remedy)
}
