package stdout

import (
	"bytes"
	"encoding/json"
	"time"
)

// envelope has the fields in which log systems that write JSON put a line and
// say where it came from. Keys match in any case, so Message is journald's MESSAGE too.
type envelope struct {
	Log         message `json:"log"`
	Message     message `json:"message"`
	Msg         message `json:"msg"`
	Line        message `json:"line"`
	TextPayload message `json:"textPayload"`

	Stream    message `json:"stream"`
	Container message `json:"container_id"`
	Priority  message `json:"priority"`
}

// message is a JSON string, or the array of bytes that journald writes for text with control characters.
type message []byte

// UnmarshalJSON takes a value of any other type as empty.
func (m *message) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*m = message(text)
	} else if json.Unmarshal(data, (*[]byte)(m)) != nil {
		*m = nil
	}
	return nil
}

// maxEnvelopes is how many log systems in a row may have wrapped a line.
const maxEnvelopes = 4

// unwrap returns what the sandbox wrote of a log's line, perhaps after a prefix,
// and a name for the channel that it wrote to. The fragments of a split line
// share a channel, and those of other channels may come between them.
func unwrap(line []byte) (channel string, text []byte, enveloped bool) {
	for range maxEnvelopes {
		start := bytes.IndexByte(line, '{')
		var e envelope
		if start < 0 || json.Unmarshal(bytes.TrimRight(line[start:], ", \t\r\n"), &e) != nil {
			break
		}
		inner := bytes.Join([][]byte{e.Log, e.Message, e.Msg, e.Line, e.TextPayload}, nil)
		if len(inner) == 0 {
			break
		}
		channel += string(e.Stream) + string(e.Container) + string(e.Priority)
		line, enveloped = stripColours(inner), true
	}
	// CRI writes TIME STREAM P|F TEXT.
	if fields := bytes.SplitN(line, []byte(" "), 4); len(fields) == 4 && len(fields[2]) == 1 && bytes.HasPrefix(fields[1], []byte("std")) {
		return channel + string(fields[1]), fields[3], enveloped
	}
	return channel, line, enveloped
}

// stripTimes removes timestamps from within tokens, in place. Asked for them, Docker and older
// kubelets put one before each stored part of a line, and run the parts together.
func stripTimes(text []byte) []byte {
	const colonAt, longest = len("2006-01-02T15"), len(time.RFC3339Nano + " ")
	kept, rest := text[:0], text
	for at := colonAt; at < len(rest); at++ {
		if rest[at] != ':' || rest[at-len("T15")] != 'T' {
			continue
		}
		start := at - colonAt
		stamp, _, _ := bytes.Cut(rest[start:min(start+longest, len(rest))], []byte(" "))
		if _, err := time.Parse(time.RFC3339Nano, string(stamp)); err == nil && start > 0 && inToken(rest[start-1]) {
			kept, rest, at = append(kept, rest[:start]...), rest[min(start+len(stamp)+1, len(rest)):], colonAt-1
		}
	}
	return append(kept, rest...)
}

// stripColours removes a terminal's control sequences, in place.
func stripColours(text []byte) []byte {
	const introducer = "\x1b["
	kept := text[:0]
	for {
		before, sequence, found := bytes.Cut(text, []byte(introducer))
		if kept = append(kept, before...); !found {
			return kept
		}
		// Parameters run up to one final character.
		text = bytes.TrimLeft(sequence, "0123456789:;<=>? ")
		text = text[min(len(text), 1):]
	}
}
