package python

import (
	"bytes"
	"hash/maphash"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/decode"
)

const (
	// A longer name or path, counted in characters, keeps its end, which says the most.
	maxName, maxPath = 200, 400
	// linesCompared is how much of a line table helps to identify its code.
	linesCompared = 256

	// generatorFlags are CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR.
	generatorFlags = 0x20 | 0x80 | 0x200
	// stringFlag is Py_TPFLAGS_UNICODE_SUBCLASS.
	stringFlag = 1 << 28
)

// refresh returns the code object at address: known if that passes its pending
// check, otherwise a new entry, or nil if no code object is there.
func (r *reader) refresh(address uint64, known *code) *code {
	span := r.codeHeader(address)
	header := r.snapshot.Bytes(address, span.End-span.Start)
	if header == nil {
		return nil
	}
	// The members from the first line to the line table never change.
	fingerprint := maphash.Bytes(r.seed, header[r.CodeFirstLine:r.CodeLines+8])
	kind := le.Uint64(header[r.ObjectType:])
	same := known != nil && known.fingerprint == fingerprint && kind == r.codeType
	if same && known.pending == checkHeader {
		known.pending = trust
		return known
	}

	c := r.parseCode(header)
	c.fingerprint = fingerprint
	name, file, lines := le.Uint64(header[r.CodeName:]), le.Uint64(header[r.CodeFile:]), le.Uint64(header[r.CodeLines:])
	if !r.isCodeType(kind) || !r.readContents(&c, name, file, lines) {
		return nil
	}
	if same && known.linesHash == c.linesHash && known.name == string(r.name) && known.file == string(r.file) {
		known.pending = trust
		return known
	}
	c.name, c.reused = string(r.name), known != nil
	c.isModule = c.name == "<module>"
	// From 3.13 a frame named after __init__ lies under each specialised call of it.
	c.hidden = c.name == string(r.file) && (c.name == "__init__" || c.name == "<interpreter trampoline>")
	return r.codes.put(codeKey{r.id, address}, c, r.file)
}

func (r *reader) parseCode(header []byte) code {
	c := code{firstLine: int32(le.Uint32(header[r.CodeFirstLine:]))}
	if r.HasDataStack() {
		c.size = 2 * le.Uint64(header[r.ObjectLength:])
		c.slots = le.Uint32(header[r.CodeLocals:]) + le.Uint32(header[r.CodeStackSize:])
	} else {
		c.generator = le.Uint32(header[r.CodeFlags:])&generatorFlags != 0
	}
	return c
}

// readContents leaves the name and the file in r.name and r.file.
func (r *reader) readContents(c *code, name, file, lines uint64) (ok bool) {
	if r.name, c.contents[0], ok = r.readString(r.name[:0], name, maxName); !ok {
		return false
	}
	if r.file, c.contents[1], ok = r.readString(r.file[:0], file, maxPath); !ok {
		return false
	}
	length, ok := r.snapshot.Word(lines + r.ObjectLength)
	c.lines = remote.Span(lines+r.BytesData, min(length, remote.MaxRead))
	c.contents[2] = remote.Span(lines, r.BytesData+min(length, linesCompared))
	table := r.snapshot.Bytes(lines, c.contents[2].End-lines)
	if !ok || table == nil {
		return false
	}
	c.linesHash = maphash.Bytes(r.seed, table[r.BytesData:]) ^ length
	return true
}

// readString appends a str to text, and says where most of it lies.
func (r *reader) readString(text []byte, address, limit uint64) (_ []byte, span remote.Range, ok bool) {
	header := r.snapshot.Bytes(address, r.StringASCII)
	if header == nil {
		return text, span, false
	}
	length, state := le.Uint64(header[r.StringLength:]), le.Uint32(header[r.StringState:])>>r.StringKindBit
	width, compact, ascii := uint64(state&7), state&8 != 0, state&16 != 0
	if width != 1 && width != 2 && width != 4 || !r.isStringType(le.Uint64(header[r.ObjectType:])) {
		return text, span, false
	}
	start := address + r.StringCompact
	if !compact { // an instance of a subclass, which has a pointer where the characters would be
		start, _ = r.snapshot.Word(start)
	} else if ascii {
		start = address + r.StringASCII
	}
	span = remote.Span(address, r.StringCompact+min(length, limit)*width)
	if length > limit {
		text, start, length = append(text, "…"...), start+(length-limit)*width, limit
	}
	characters := r.snapshot.Bytes(start, (length+1)*width)
	if characters == nil || characters[length*width] != 0 {
		return text, span, false
	}
	return decode.AppendText(text, characters[:length*width], int(width)), span, true
}

// isCodeType goes by the type's name, since a static executable has no symbol for it.
func (r *reader) isCodeType(address uint64) bool {
	const want = "code\x00"
	if r.codeType == 0 {
		name, _ := r.snapshot.Word(address + r.TypeName)
		if bytes.Equal(r.snapshot.Bytes(name, uint64(len(want))), []byte(want)) {
			r.codeType = address
		}
	}
	return address != 0 && address == r.codeType
}

func (r *reader) isStringType(address uint64) bool {
	if address != r.stringType {
		if flags, _ := r.snapshot.Word(address + r.TypeFlags); flags&stringFlag != 0 {
			r.stringType = address
		}
	}
	return address != 0 && address == r.stringType
}
