package profiles

import (
	"bytes"
	"encoding/json"
	"errors"
)

// unmarshal charges beforehand for the most that the values in data can take.
func (p *Profile) unmarshal(data []byte, into any) bool {
	const objectCost, listCost, entryCost = 192, 48, 16
	count := func(c byte) int { return bytes.Count(data, []byte{c}) }
	// A null makes an entry of any type.
	if !p.spend(objectCost*(count('{')+bytes.Count(data, []byte("null"))) + listCost*count('[') + entryCost*count(',')) {
		return false
	}
	err := json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		p.failf("%s cannot be a JSON %.40s", wrong.Field, wrong.Value)
	} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		p.failf(cutShort+" at byte %d: %w", syntax.Offset, err)
	} else if err != nil {
		p.failf("%w", err)
	}
	return err == nil
}

// list refuses, at its first, entries that are not objects. The library would make room for each before it failed.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	in := json.NewDecoder(bytes.NewReader(data))
	if token, _ := in.Token(); token != nil && token != json.Delim('[') {
		return errors.New("a list is missing")
	}
	for in.More() {
		var entry T
		if err := in.Decode(&entry); err != nil {
			return err
		}
		*l = append(*l, entry)
	}
	return nil
}

// jsonDecoder goes by the keys of the outermost object. It is nil if they are of no known format.
func jsonDecoder(data []byte) Decoder {
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return nil
			}
		case '"':
			start := i + 1
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
			if depth != 1 || i >= len(data) || !bytes.HasPrefix(bytes.TrimLeft(data[i+1:], " \t\r\n"), []byte(":")) {
				continue
			}
			if decoder := decoderForKey(string(data[start:i])); decoder != nil {
				return decoder
			}
		}
	}
	return nil
}

func decoderForKey(key string) Decoder {
	switch key {
	case "shared", "profiles":
		return Speedscope
	case "nodes", "timeDeltas":
		return cpuProfile
	case "head":
		return heapProfile
	case "costs":
		return memrayGprof2dot
	case "total_bytes_allocated", "top_allocations_by_size":
		return memrayStats
	case "traceEvents":
		return refusal("a Chrome trace is not read; save a .cpuprofile, or give py-spy --format speedscope")
	case "snapshot":
		return refusal("a heap snapshot has no stacks of allocations; node --heap-prof writes a profile that has")
	}
	return nil
}
