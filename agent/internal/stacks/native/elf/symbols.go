package elf

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

const (
	symbolSize = 24
	// maxScanned bounds the time that one table can take.
	maxScanned = 4 << 20
	// MaxName bounds a symbol's name.
	MaxName    = 2048
	maxAliases = 8

	typeNone     = 0
	typeFunction = 2
	bindLocal    = 0
)

// SymbolTable is where a table's entries and names are.
type SymbolTable struct{ entries, names Extent }

// Count is the number of its entries.
func (t SymbolTable) Count() int { return int(min(t.entries.Size/symbolSize, maxScanned)) }

// Symbol is a function. Its Size is 0 if the assembler was not told it.
type Symbol struct {
	Address, Size uint64
	name          uint64
	local         bool
}

// Symbols finds functions by address, at eight bytes of memory each.
type Symbols struct {
	cursor *Cursor
	table  SymbolTable
	base   uint64
	// index is sorted, and has each function's distance from base above its place in the table.
	index []uint64
}

// Index lists as many of a table's functions as fit in room.
func (f *File) Index(table SymbolTable, room []uint64) *Symbols {
	const batch = 1024
	s := &Symbols{cursor: f.Cursor(), table: table, base: f.Base(), index: room[:0:len(room)]}
	buffer := make([]byte, batch*symbolSize)
	for place := 0; place < table.Count(); {
		entries := f.ReadAt(buffer[:min(batch, table.Count()-place)*symbolSize], table.entries.Offset+uint64(place)*symbolSize)
		if len(entries) < symbolSize {
			break
		}
		for ; len(entries) >= symbolSize; entries, place = entries[symbolSize:], place+1 {
			distance := binary.LittleEndian.Uint64(entries[8:]) - s.base
			if isFunction(entries) && distance <= math.MaxUint32 && len(s.index) < len(room) {
				s.index = append(s.index, distance<<32|uint64(place))
			}
		}
	}
	slices.Sort(s.index)
	return s
}

func isFunction(entry []byte) bool {
	kind, defined, sized := entry[4]&0xf, binary.LittleEndian.Uint16(entry[6:]) != 0, binary.LittleEndian.Uint64(entry[16:]) != 0
	return defined && (kind == typeFunction || kind == typeNone && sized)
}

// Len is the number of functions, and so of the words of room that are in use.
func (s *Symbols) Len() int { return len(s.index) }

// Find gives the last function that starts at or before an address, unless it is known to end before it.
func (s *Symbols) Find(address uint64) (best Symbol, found bool) {
	if address-s.base > math.MaxUint32 {
		return best, false
	}
	after, _ := slices.BinarySearch(s.index, (address-s.base)<<32|math.MaxUint32)
	for i := after - 1; i >= max(after-maxAliases, 0) && s.index[i]>>32 == s.index[after-1]>>32; i-- {
		if symbol := s.read(s.index[i] & math.MaxUint32); !found || s.rank(symbol) > s.rank(best) {
			best, found = symbol, true
		}
	}
	return best, found && (best.Size == 0 || address-best.Address < best.Size)
}

func (s *Symbols) read(place uint64) (symbol Symbol) {
	c, at := s.cursor, s.table.entries.Offset+place*symbolSize
	symbol.name, symbol.local = c.UintAt(at, 4), c.UintAt(at+4, 1)>>4 == bindLocal
	symbol.Address, symbol.Size = c.UintAt(at+8, 8), c.UintAt(at+16, 8)
	return symbol
}

// rank prefers, among aliases, the name that a programmer would have written: free to cfree and __libc_free.
func (s *Symbols) rank(symbol Symbol) (rank int) {
	var start [32]byte
	s.cursor.Reset(s.table.names.Offset+symbol.name, s.table.names.End())
	name := s.cursor.Text(start[:0], len(start))
	for _, merit := range [...]bool{symbol.Size > 0, len(name) > 0 && name[0] != '_', !symbol.local} {
		if rank *= 2; merit {
			rank++
		}
	}
	return rank*(len(start)+1) - len(name)
}

// Name appends a symbol's name, without its version.
func (s *Symbols) Name(symbol Symbol, buffer []byte) []byte {
	s.cursor.Reset(s.table.names.Offset+symbol.name, s.table.names.End())
	name, _, _ := bytes.Cut(s.cursor.Text(buffer, MaxName), []byte("@"))
	return name
}
