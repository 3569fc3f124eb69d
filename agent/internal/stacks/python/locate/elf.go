package locate

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// debug/elf is not used because it reads whole symbol tables, and only from files.

const (
	headerSize, segmentSize, sectionSize, symbolSize = 64, 56, 64, 24

	segmentLoad, segmentDynamic = 1, 2
	segmentWritable             = 2

	tagHash, tagStrings, tagSymbols, tagSoname, tagGNUHash = 4, 5, 6, 14, 0x6ffffef5

	// These bound the work that a crafted file can cause.
	maxSegments, maxSections, maxDynamic, maxChain, maxSectionNames = 64, 256, 8 << 10, 256, 8 << 10
)

var (
	le = binary.LittleEndian

	errNotELF = errors.New("not a 64-bit little-endian ELF file")
	errHole   = errors.New("part of the file is not there")
)

// readFunc fills into from a position, or fails.
type readFunc func(into []byte, position uint64) error

type segment struct{ offset, address, fileSize, memorySize uint64 }

// elfImage is an ELF file, either on disk or as loaded into a process.
type elfImage struct {
	source readFunc
	// base is where the process has it, or 0 if source takes file offsets.
	base uint64
	// err is the first failure, after which all reads give zeros.
	err error

	header   []byte
	segments []segment
	// origin is the link-time address of the file's first byte.
	origin uint64
	// zeroed is the data that starts as zeros.
	zeroedStart, zeroedEnd uint64

	hash, gnuHash, strings, symbols uint64
	isLibrary                       bool
}

func openELF(source readFunc, base uint64) (*elfImage, error) {
	e := &elfImage{source: source, base: base}
	e.header = e.fromStart(0, headerSize)
	if e.err != nil {
		return nil, e.err
	}
	count := uint64(le.Uint16(e.header[56:]))
	if !bytes.HasPrefix(e.header, []byte("\x7fELF\x02\x01")) || count > maxSegments {
		return nil, errNotELF
	}
	var dynamic segment
	for table := e.fromStart(le.Uint64(e.header[32:]), count*segmentSize); len(table) > 0; table = table[segmentSize:] {
		s := segment{le.Uint64(table[8:]), le.Uint64(table[16:]), le.Uint64(table[32:]), le.Uint64(table[40:])}
		switch le.Uint32(table) {
		case segmentDynamic:
			dynamic = s
		case segmentLoad:
			e.segments = append(e.segments, s)
			if le.Uint32(table[4:])&segmentWritable != 0 && s.memorySize-s.fileSize > e.zeroedEnd-e.zeroedStart {
				e.zeroedStart, e.zeroedEnd = s.address+s.fileSize, s.address+s.memorySize
			}
		}
	}
	if len(e.segments) > 0 {
		e.origin = e.segments[0].address - e.segments[0].offset
		e.readDynamic(dynamic)
	}
	return e, e.err
}

func (e *elfImage) readDynamic(dynamic segment) {
	for entries := e.at(dynamic.address, min(dynamic.fileSize, maxDynamic)); len(entries) >= 16; entries = entries[16:] {
		value := le.Uint64(entries[8:])
		if bias := e.base - e.origin; e.base != 0 && value >= e.base {
			value -= bias // glibc relocates these in place, and musl does not
		}
		switch le.Uint64(entries) {
		case 0:
			return
		case tagHash:
			e.hash = value
		case tagGNUHash:
			e.gnuHash = value
		case tagStrings:
			e.strings = value
		case tagSymbols:
			e.symbols = value
		case tagSoname:
			e.isLibrary = true
		}
	}
}

// symbol returns the link-time address of an exported symbol, or 0.
func (e *elfImage) symbol(name string) uint64 {
	switch {
	case e.gnuHash != 0:
		return e.lookUpGNU(name)
	case e.hash != 0:
		return e.lookUpSysV(name)
	}
	return 0
}

func (e *elfImage) lookUpGNU(name string) uint64 {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	header := e.at(e.gnuHash, 12)
	count, first, filterWords := uint64(le.Uint32(header)), uint64(le.Uint32(header[4:])), uint64(le.Uint32(header[8:]))
	if count == 0 {
		return 0
	}
	buckets := e.gnuHash + 16 + 8*filterWords
	index := e.word(buckets + 4*(uint64(hash)%count))
	for steps := 0; index != 0 && index >= first && steps < maxChain; index, steps = index+1, steps+1 {
		link := e.word(buckets + 4*count + 4*(index-first))
		if link|1 == uint64(hash|1) {
			if address := e.definition(index, name); address != 0 {
				return address
			}
		}
		if link&1 != 0 {
			break
		}
	}
	return 0
}

func (e *elfImage) lookUpSysV(name string) uint64 {
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xF0) & 0x0FFFFFFF
	}
	count, buckets := e.word(e.hash), e.hash+8
	if count == 0 {
		return 0
	}
	index := e.word(buckets + 4*(uint64(hash)%count))
	for steps := 0; index != 0 && steps < maxChain; index, steps = e.word(buckets+4*count+4*index), steps+1 {
		if address := e.definition(index, name); address != 0 {
			return address
		}
	}
	return 0
}

// definition returns the address of a symbol if it has this name and is not merely imported.
func (e *elfImage) definition(index uint64, name string) uint64 {
	symbol := e.at(e.symbols+index*symbolSize, symbolSize)
	if le.Uint16(symbol[6:]) == 0 || string(e.at(e.strings+uint64(le.Uint32(symbol)), uint64(len(name)+1))) != name+"\x00" {
		return 0
	}
	return le.Uint64(symbol[8:])
}

// section returns the link-time address of a section, or 0. Their table is not
// loaded into a process, so it is read from file.
func (e *elfImage) section(name string, file readFunc) uint64 {
	count, namesIndex := int(le.Uint16(e.header[60:])), int(le.Uint16(e.header[62:]))
	if count > maxSections || namesIndex >= count {
		return 0
	}
	table := make([]byte, count*sectionSize)
	if file(table, le.Uint64(e.header[40:])) != nil {
		return 0
	}
	namesSection := table[namesIndex*sectionSize:]
	names := make([]byte, min(le.Uint64(namesSection[32:]), maxSectionNames))
	if file(names, le.Uint64(namesSection[24:])) != nil {
		return 0
	}
	for ; len(table) > 0; table = table[sectionSize:] {
		if start := int(le.Uint32(table)); start < len(names) && bytes.HasPrefix(names[start:], []byte(name+"\x00")) {
			return le.Uint64(table[16:])
		}
	}
	return 0
}

func (e *elfImage) word(address uint64) uint64 { return uint64(le.Uint32(e.at(address, 4))) }

// at reads from a link-time address.
func (e *elfImage) at(address, size uint64) []byte {
	if e.base != 0 {
		return e.fromStart(address-e.origin, size)
	}
	for _, s := range e.segments {
		if address-s.address < s.fileSize {
			return e.fromStart(address-s.address+s.offset, size)
		}
	}
	return make([]byte, size)
}

func (e *elfImage) fromStart(offset, size uint64) []byte {
	data := make([]byte, size)
	if e.err == nil && size > 0 {
		if e.err = e.source(data, e.base+offset); e.err != nil {
			clear(data)
		}
	}
	return data
}
