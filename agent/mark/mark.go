// Package mark tells the sandprof agent what a Go program is doing:
//
//	ctx, call := mark.Begin(ctx, mark.Tool, "search")
//	defer call.End()
//
// Without an agent a mark does nothing. It never fails, and only a checkpoint
// waits. The package needs the standard library alone, and builds everywhere.
package mark

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"
)

// Kind is what a mark stands for.
type Kind string

// The kinds of marks.
const (
	Tool  Kind = "tool"
	Phase Kind = "phase"
	Wait  Kind = "wait"
	// Checkpoint waits as it begins, 5 s at most, until the profile so far is exported.
	Checkpoint Kind = "checkpoint"
	Restore    Kind = "restore"
	// Ready is the event that start-up is over and the task begins.
	Ready Kind = "ready"
)

// Call is a stretch of time under a mark. Unless it is ended, it lasts as long as the process.
type Call struct {
	kind     Kind
	name, id string
	open     atomic.Bool
	// cost is in billionths of a dollar.
	cost atomic.Int64
}

type (
	innermost Kind
	caller    struct{}
)

// WithTraceparent makes the next call that begins with the returned context a child of that W3C traceparent.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, caller{}, traceparent)
}

var calls atomic.Uint64

// Begin begins a call. Those of its kind that begin with the returned context
// are nested in it; any others overlap it.
func Begin(ctx context.Context, kind Kind, name string) (context.Context, *Call) {
	call := &Call{kind: kind, name: name}
	if !agent.isUp() {
		return ctx, call
	}
	call.id = strconv.FormatUint(calls.Add(1), 10)
	fields := "\tid=" + call.id
	if parent, ok := ctx.Value(innermost(kind)).(*Call); ok {
		fields += "\tparent=" + parent.id
	}
	if traceparent, _ := ctx.Value(caller{}).(string); traceparent != "" {
		fields, ctx = fields+"\ttraceparent="+oneLine(traceparent), WithTraceparent(ctx, "")
	}
	call.open.Store(send("begin", kind, name, fields))
	return context.WithValue(ctx, innermost(kind), call), call
}

// mostDollars is the agent's limit for one call.
const mostDollars = 1e6

// AddCost adds to what the call cost, as a model's does, in US dollars. It is sent when the call ends.
func (c *Call) AddCost(usd float64) {
	if c != nil && usd > 0 && usd <= mostDollars {
		c.cost.Add(int64(usd*1e9 + 0.5))
	}
}

// End ends the call, if it is open.
func (c *Call) End() {
	if c != nil && c.open.Swap(false) && agent.isUp() {
		fields := "\tid=" + c.id
		if cost := c.cost.Load(); cost > 0 {
			fields += "\tcost=" + strconv.FormatFloat(min(float64(cost)/1e9, mostDollars), 'g', -1, 64)
		}
		send("end", c.kind, c.name, fields)
	}
}

// Event marks a moment.
func Event(kind Kind, name string) {
	if agent.isUp() {
		send("event", kind, name, "")
	}
}

// Flush waits, half a second at most, for marks that came faster than the agent
// read them. A program that marks thousands of times a second calls it before it exits.
func Flush() { agent.drain() }

func oneLine(text string) string {
	// Past the agent's limit, so that a name that is too long is counted as such.
	const mostBytes = 256
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), mostBytes)])
}

func send(verb string, kind Kind, name, fields string) bool {
	line := verb + " " + oneLine(string(kind)) + " " + oneLine(name) + fields
	if kind == Checkpoint && verb != "end" {
		return agent.ask(line)
	}
	return agent.send(line, verb == "end")
}
