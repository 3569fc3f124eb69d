package marks

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/sandprof/sandprof/window"
)

// Verb says what a line does.
type Verb string

// The verbs of the protocol.
const (
	Begin Verb = "begin"
	End   Verb = "end"
	Event Verb = "event"
)

// kinds has those that a workload may send first. A call's kind is an index into it.
var kinds = [...]window.Kind{
	window.KindTool, window.KindPhase, window.KindWait, window.KindCheckpoint, window.KindRestore, window.KindReady,
	window.KindStep, window.KindInstall,
}

const (
	kindTool, kindWait, kindStep, kindInstall = 0, 2, 6, 7
	sentKinds                                 = kindStep

	// Absent is the value of a reading that was not sent.
	Absent = -1
	// These keep sums of what a sender claims from overflowing.
	mostFigure = 1 << 60
	mostBytes  = 1 << 46
	mostDrops  = 1 << 32

	mostID = 64
	// MostDollars bounds the cost on one line.
	MostDollars = 1_000_000
)

// Line is one mark, as docs/marks.md describes it.
type Line struct {
	Verb Verb
	window.Mark
	ID, Parent string
	// Caller is the place in a trace that the call is made from, if it says.
	Caller window.TraceContext
	// At is the sender's monotonic clock. Without it the sender waits for an answer.
	At time.Duration
	// CPU, ThreadCPU, RSS and Peak are the sender's readings of itself, and Used and Free of its malloc.
	CPU, ThreadCPU        time.Duration
	RSS, Peak, Used, Free int64
	// PoolsUsed and PoolsFree are those of pymalloc.
	PoolsUsed, PoolsFree int64
	PID, Thread          int
	// ForParent gives the call to the sender's parent. UntilExit says that no end will follow.
	ForParent, UntilExit, WholeSandbox bool
	Dropped                            int64
	// Cost is what the call is said to have cost, in billionths of a dollar.
	Cost int64

	// Sender, Trusted and Late are set by whoever received the line, and Refusal by the book.
	// A late line was answered without a look, and At is when.
	Sender        int
	Trusted, Late bool
	Refusal       error
}

// NewLine returns a line without readings.
func NewLine(verb Verb, kind window.Kind, name string) *Line {
	return &Line{
		Verb: verb, Mark: window.Mark{Kind: kind, Name: name},
		At: Absent, CPU: Absent, ThreadCPU: Absent, RSS: Absent, Peak: Absent, Used: Absent, Free: Absent,
		PoolsUsed: Absent, PoolsFree: Absent,
	}
}

// Waits reports whether the sender expects an answer.
func (l *Line) Waits() bool { return l.At == Absent }

// PrecedesSnapshot reports whether the sandbox may be saved as soon as the line is answered.
func (l *Line) PrecedesSnapshot() bool { return l.Kind == window.KindCheckpoint && l.Verb != End }

// ParseKind returns a kind that a workload may mark.
func ParseKind(word string) (window.Kind, error) {
	if at := slices.Index(kinds[:sentKinds], window.Kind(word)); at >= 0 {
		return kinds[at], nil
	}
	return "", fmt.Errorf("unknown kind %.32q; the kinds are tool, phase, wait, checkpoint, restore and ready", word)
}

// WantsAnswer reports whether the sender of a line, which may be malformed, reads answers.
func WantsAnswer(text []byte) bool { return !bytes.Contains(text, []byte("\tat=")) }

// Parse reads a line without its newline.
func Parse(text string) (*Line, error) {
	head, fields, _ := strings.Cut(text, "\t")
	verb, rest, _ := strings.Cut(strings.TrimSpace(head), " ")
	word, name, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	if v := Verb(verb); v != Begin && v != End && v != Event {
		return nil, fmt.Errorf("unknown verb %.32q; a mark starts with begin, end or event", verb)
	}
	kind, err := ParseKind(word)
	if err != nil {
		return nil, err
	}
	line := NewLine(Verb(verb), kind, strings.TrimLeft(name, " "))
	for field := range strings.SplitSeq(fields, "\t") {
		key, value, hasValue := strings.Cut(field, "=")
		if !hasValue && strings.TrimSpace(field) != "" {
			return nil, fmt.Errorf("the field %.32q is not KEY=VALUE", field)
		}
		if err := line.set(key, value); err != nil {
			return nil, err
		}
	}
	return line, nil
}

// set ignores keys that it does not know, which a later version may send.
func (l *Line) set(key, value string) (err error) {
	number := func(most int64) int64 {
		n, failure := strconv.ParseInt(value, 10, 64)
		if failure != nil || n < 0 || n > most {
			err = fmt.Errorf("%s=%.32q is not a whole number from 0 to %d", key, value, most)
		}
		return n
	}
	only := func(word string) bool {
		if value != word {
			err = fmt.Errorf("%s can only be %s", key, word)
		}
		return true
	}
	const mostPID = 1 << 22
	switch key {
	case "id":
		l.ID = value
	case "parent":
		l.Parent = value
	case "traceparent":
		l.Caller = window.ParseTraceparent(value)
	case "at":
		l.At = time.Duration(number(1 << 62))
	case "cpu":
		l.CPU = time.Duration(number(mostFigure))
	case "thread_cpu":
		l.ThreadCPU = time.Duration(number(mostFigure))
	case "rss":
		l.RSS = number(mostBytes)
	case "peak":
		l.Peak = number(mostBytes)
	case "used":
		l.Used = number(mostBytes)
	case "free":
		l.Free = number(mostBytes)
	case "pools_used":
		l.PoolsUsed = number(mostBytes)
	case "pools_free":
		l.PoolsFree = number(mostBytes)
	case "pid":
		l.PID = int(number(mostPID))
	case "thread":
		l.Thread = int(number(mostPID))
	case "dropped":
		l.Dropped = number(mostDrops)
	case "cost":
		dollars, failure := strconv.ParseFloat(value, 64)
		if l.Cost = int64(math.Round(dollars * 1e9)); failure != nil || !(dollars >= 0 && dollars <= MostDollars) {
			err = fmt.Errorf("cost=%.32q is not a number of dollars from 0 to %d", value, MostDollars)
		}
	case "owner":
		l.ForParent = only("parent")
	case "until":
		l.UntilExit = only("exit")
	case "covers":
		l.WholeSandbox = only("sandbox")
	}
	if max(len(l.ID), len(l.Parent)) > mostID {
		return fmt.Errorf("an id is longer than %d bytes", mostID)
	}
	return err
}

// fitName reports whether a name can be stored as it is.
func fitName(name string) bool {
	return len(name) <= window.MaxMarkBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// OneLine makes any text a name that cannot break its line. One that was too long stays so.
func OneLine(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(name))
	return name[:min(len(name), 2*window.MaxMarkBytes)]
}
