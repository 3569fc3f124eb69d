package tier

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// process is a launcher, with the streams of the shell that it runs.
type process struct {
	cmd            *exec.Cmd
	stdin          *os.File
	stdout, stderr tail
	answers        chan answer
	// spoke receives the time of the first output.
	spoke            chan time.Time
	started, endedAt time.Time
	ended, drained   chan struct{}
}

// answer is the status of a step, and when it arrived.
type answer struct {
	status int
	at     time.Time
}

// startProcess gives cmd a session of its own, so that Ctrl-C reaches only sandprof, which ends things in order.
func startProcess(cmd *exec.Cmd, token string, start func(*exec.Cmd) error) (*process, error) {
	var ours, theirs [3]*os.File
	defer func() { closeAll(append(theirs[:], cmd.ExtraFiles...)) }()
	for i := range ours {
		var err error
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			closeAll(ours[:])
			return nil, err
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	p := &process{
		cmd: cmd, stdin: ours[0], answers: make(chan answer, 4), spoke: make(chan time.Time, 1),
		ended: make(chan struct{}), drained: make(chan struct{}), started: time.Now(),
	}
	if err := start(cmd); err != nil {
		closeAll(ours[:])
		return nil, err
	}
	var readers sync.WaitGroup
	readers.Go(func() { p.listen(ours[1], []byte(token+":")) })
	readers.Go(func() { _, _ = io.Copy(&p.stderr, ours[2]) })
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		p.endedAt = time.Now()
		close(p.ended)
		// A daemon may hold the streams open.
		cutOff := time.AfterFunc(time.Second, func() { closeAll(ours[1:]) })
		readers.Wait()
		cutOff.Stop()
		closeAll(ours[:])
		close(p.drained)
	}()
	return p, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // Pipes and sockets buffer nothing here, and some are closed already.
	}
}

// listen tells the shell's answers from the workload's output.
func (p *process) listen(stdout io.Reader, prefix []byte) {
	reader := bufio.NewReaderSize(stdout, 64<<10)
	if _, err := reader.Peek(1); err == nil {
		p.spoke <- time.Now()
	}
	for {
		line, err := reader.ReadSlice('\n')
		if rest, ok := bytes.CutPrefix(line, prefix); !ok {
			_, _ = p.stdout.Write(line)
		} else if status, err := strconv.Atoi(string(bytes.TrimSpace(rest))); err == nil {
			select {
			case p.answers <- answer{status, time.Now()}:
			default: // Nobody asked.
			}
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (p *process) endsWithin(patience time.Duration) bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(patience):
		return false
	}
}

// kill ends the launcher's process group, after a chance to clean up.
func (p *process) kill(patience time.Duration) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		_ = syscall.Kill(-p.cmd.Process.Pid, signal) // The group may be empty.
		p.endsWithin(patience)
	}
}

// status is as a shell would give it.
func (p *process) status() int {
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

// output is the end of standard error, or of standard output, where test runners explain themselves.
func (p *process) output() []string {
	if lines := p.stderr.lines(); len(lines) > 0 {
		return lines
	}
	return p.stdout.lines()
}
