package pyhook

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/window"
)

// These bound what a hook can make the agent hold.
const maxFrames, maxFrameBytes, maxThreads = 4096, 1024, 256

func (p *hooked) define(number int64, text string) {
	line, text, _ := strings.Cut(text, " ")
	function, file, _ := strings.Cut(strings.Clone(text[:min(len(text), maxFrameBytes)]), "\t")
	frame := &window.Frame{Function: function, File: file}
	frame.Line, _ = strconv.Atoi(line)
	if number >= 0 && number <= int64(len(p.frames)) && number < maxFrames {
		p.frames = append(p.frames[:number], frame) // numbers start again when the hook's table is full
	}
}

// stack returns nil if a frame is unknown.
func (p *hooked) stack(numbers string) []*window.Frame {
	stack := []*window.Frame{}
	for word := range strings.FieldsSeq(numbers) {
		number, err := strconv.Atoi(word)
		if err != nil || number < 0 || number >= len(p.frames) || len(stack) == stacks.MaxDepth {
			return nil
		}
		stack = append(stack, p.frames[number])
	}
	return stack
}

func (p *hooked) keepStack(thread int, numbers string) {
	if len(p.stacks) >= maxThreads {
		clear(p.stacks)
	}
	if p.stacks != nil {
		p.stacks[thread] = p.stack(numbers)
	}
}

// Fallback returns a runtime that reads stacks from outside, and through the hook where that fails for good.
func (h *Hooks) Fallback(outside stacks.Runtime) stacks.Runtime { return fallback{h, outside} }

type fallback struct {
	hooks   *Hooks
	outside stacks.Runtime
}

func (f fallback) Attach(pid int) (stacks.Reader, error) {
	direct, err := f.outside.Attach(pid)
	p := f.hooks.find(pid)
	if err == nil || p == nil || p.calls >= maxCalls || errors.Is(err, stacks.ErrGone) || errors.Is(err, stacks.ErrOtherRuntime) {
		return direct, err
	}
	p.stacks = map[int][]*window.Frame{}
	return reader{hooked: p}, nil
}

// reader is one sample behind: it does not wait for the hook, which needs the GIL to answer.
type reader struct {
	stacks.Direct
	*hooked
}

func (r reader) Source() string { return "CPython " + r.version + ", through the hook" }

func (r reader) Stack(tid int, buffer []*window.Frame) ([]*window.Frame, error) {
	if r.link != nil {
		r.link.Tell("stack " + strconv.Itoa(tid))
	} else if r.calls >= maxCalls {
		return buffer, stacks.ErrGone // attaching again will say why there are no stacks
	}
	if r.stacks[tid] == nil {
		return buffer, stacks.ErrPending
	}
	return append(buffer, r.stacks[tid]...), nil
}

// Waiting gives nothing, since asking would wake the process.
func (reader) Waiting(_ int, _ time.Duration, buffer []*window.Frame) ([]*window.Frame, error) {
	return buffer, nil
}

func (reader) Executing(int) bool { return false }

func (r reader) Close() { r.stacks = nil }
