package load

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/window"
)

// ownFields are the part of a window's JSON that is in no variant.
type ownFields struct {
	Sandbox window.Sandbox `json:"sandbox"`
	window.Link
	Start window.Instant `json:"start"`
	Exit  *window.Exit   `json:"exit,omitempty"`
}

// SandboxID is that of the sandbox with a number, from 0.
func (f *Fleet) SandboxID(number int) string { return f.Job + "-" + strconv.Itoa(number) }

// appendRecord must be given a sandbox's steps in their order.
func (g *Generator) appendRecord(out []byte, s *step) []byte {
	box := s.sandbox
	own := ownFields{Sandbox: g.like, Start: s.start, Link: window.Link{
		Stream: fmt.Sprintf("%016x", box.stream), Seq: s.seq, Parent: box.parent, Nonce: fmt.Sprintf("%016x", s.nonce), Last: s.last, Totals: s.totals,
	}}
	own.Sandbox.ID, own.Sandbox.Labels = g.fleet.SandboxID(box.number), map[string]string{"job": g.fleet.Job, "task": taskLabel(box.task)}
	if s.last {
		own.Exit = &window.Exit{}
	}
	fields, _ := json.Marshal(&own) // it has only text and whole numbers
	fields[0] = ','                 // it continues the variant's object

	var names record.Piece
	if s.variant.named {
		names = g.names.of(box.task)
	}
	start := len(out)
	out = record.Join(out, []record.Piece{s.variant.fields, record.Verbatim(fields)}, []record.Piece{names, s.variant.profile})
	box.parent = record.Sum(out[start:])
	return out
}

func (s *step) totalsWith(bytes int) Totals {
	t := Totals{Windows: 1, Bytes: int64(bytes), CPU: s.variant.cpu, AgentCPU: s.variant.agentCPU, WallSeconds: s.variant.wall.Seconds()}
	if s.seq == 0 {
		t.Sandboxes = 1
	}
	if s.last {
		t.Ended = 1
	}
	return t
}
