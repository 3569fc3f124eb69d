// Package decode turns the bodies of ingest requests into windows' records.
//
// Senders are untrusted, so nothing is unmarshalled into a tree of messages: two
// bytes of input could then cost hundreds. Bodies are read where they lie, and each
// request has a budget of steps and of memory. docs/ingest.md lists the limits.
package decode

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandprof/sandprof/window"
)

// ErrTooLarge is the cause of the error for a request that is over a limit. Any other error means that it is invalid.
var ErrTooLarge = errors.New("request too large")

// Request is a body, without its Content-Encoding.
type Request struct {
	Body []byte
	JSON bool
	// Sandbox, if set, is the identity that the transport gave. It serves data that carries no id.
	Sandbox string
	Now     time.Time
}

// Item is one window.
type Item struct {
	// Record may be a part of the request's Body.
	Record []byte
	// Sent is the sender's clock when it sent the record, or 0.
	Sent window.Instant
}

// Result is what a valid request held. Rejected and Reason are OTLP's partial success.
type Result struct {
	Items    []Item
	Rejected int64
	// Reason is that of the first rejection.
	Reason string
}

// The limits of one request.
const (
	// maxSteps counts the fields and frames that are visited.
	maxSteps = 4 << 20
	// maxMemory is spent on what is kept and on what encoding it will take.
	maxMemory = 56 << 20
	// maxEntries counts resources, scopes, log records, spans, metrics and profiles.
	maxEntries    = 1 << 17
	maxAttributes = 1024
)

// decoder holds a request's budget and its first error, after which every loop over a message ends.
type decoder struct {
	Request
	result                 Result
	err                    error
	steps, memory, entries int

	// Only a request of profiles has these.
	strings  table
	texts    map[uint64]string
	frames   map[window.Frame]*frame
	profiles []*profile
	scratch  []byte
}

func newDecoder(request Request) *decoder {
	return &decoder{Request: request, strings: table{name: "string"}}
}

// open returns a decoder and the request's outermost message.
func open(request Request) (*decoder, value) {
	d := newDecoder(request)
	if request.JSON {
		return d, d.jsonMessage(request.Body)
	}
	return d, d.message(request.Body)
}

func (d *decoder) finish() (Result, error) {
	if d.err != nil {
		return Result{}, d.err
	}
	return d.result, nil
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) tooMany(what string, limit int) {
	if d.err == nil {
		d.failf("%w: more than %d %s", ErrTooLarge, limit, what)
	}
}

func (d *decoder) reject(reason string) {
	if d.result.Rejected++; d.result.Reason == "" {
		d.result.Reason = reason
	}
}

// step, spend and enter charge the budget, and report whether decoding may go on.
func (d *decoder) step(count int) bool {
	if d.steps += count; d.steps > maxSteps {
		d.tooMany("fields and frames", maxSteps)
	}
	return d.err == nil
}

func (d *decoder) spend(bytes int, on string) bool {
	if d.memory += bytes; d.memory > maxMemory && d.err == nil {
		d.failf("%w: its %s would take more than %d MiB to decode", ErrTooLarge, on, maxMemory>>20)
	}
	return d.err == nil
}

func (d *decoder) enter() bool {
	if d.entries++; d.entries > maxEntries {
		d.tooMany("resources, scopes and entries in them", maxEntries)
	}
	return d.err == nil
}
