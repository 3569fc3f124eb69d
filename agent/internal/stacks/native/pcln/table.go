// Package pcln reads the table of functions and lines that every Go program carries, stripped
// or not, in the formats of Go 1.18 and later. Unlike debug/gosym it loads nothing whole.
// Addresses are the file's own.
package pcln

import (
	"encoding/binary"
	"math"
	"sort"

	"github.com/sandprof/sandprof/agent/internal/stacks/native/elf"
)

const (
	magic118 = 0xfffffff0
	magic120 = 0xfffffff1

	// These count the words before fields of runtime.moduledata. Go 1.20 added two between them.
	moduleText        = 22
	moduleFuncData118 = 38
	moduleFuncData120 = 40

	// maxModuleSearch bounds the bytes in which the module's description is sought.
	maxModuleSearch = 16 << 20
	// maxHeader bounds the distance from the table's start to its names, which follow the header.
	maxHeader = 256
)

// Table is one file's runtime.pclntab.
type Table struct {
	cursor  *elf.Cursor
	old     bool
	quantum uint64
	count   int
	// text is the address from which functions are counted.
	text uint64
	// These are offsets in the file.
	names, units, files, values, functions, end uint64
	// funcData holds the trees of inlined calls. It is missing if the module's description was not found.
	funcData elf.Extent
}

// New gives a file's table, or nil.
func New(file *elf.File) *Table {
	if !file.IsGo {
		return nil
	}
	t := &Table{cursor: file.Cursor()}
	if t.findByModule(file) {
		return t
	}
	// Some linkers leave the pointers of a position-independent program blank in the file.
	if !t.readHeader(file.GoLines) {
		return nil
	}
	if t.text == 0 {
		t.text = file.Text.Address
	}
	return t
}

// findByModule looks for runtime.moduledata, which starts with pointers to the table's header and to its names.
// Only that tells where Go's code starts among C's, and an external linker may leave the table no section of its own.
func (t *Table) findByModule(file *elf.File) bool {
	const batch = 16 << 10
	buffer := make([]byte, batch+8)
	for done := uint64(0); done < min(file.GoData.Size, maxModuleSearch); done += batch {
		words := file.ReadAt(buffer, file.GoData.Offset+done)
		for i := 0; i+16 <= len(words); i += 8 {
			header, names := binary.LittleEndian.Uint64(words[i:]), binary.LittleEndian.Uint64(words[i+8:])
			if names-header-1 >= maxHeader {
				continue
			}
			if table := file.From(header); t.readHeader(table) && t.names-table.Offset == names-header {
				module, funcData := file.GoData.Offset+done+uint64(i), uint64(moduleFuncData120)
				if t.old {
					funcData = moduleFuncData118
				}
				t.text, t.funcData = t.cursor.UintAt(module+8*moduleText, 8), file.From(t.cursor.UintAt(module+8*funcData, 8))
				return true
			}
		}
	}
	return false
}

func (t *Table) readHeader(table elf.Extent) bool {
	c := t.cursor
	c.Reset(table.Offset, table.End())
	magic, padding, quantum, wordSize := c.Uint(4), c.Uint(2), c.Uint(1), c.Uint(1)
	if magic != magic118 && magic != magic120 || padding != 0 || quantum == 0 || wordSize != 8 {
		return false
	}
	t.old, t.quantum, t.end = magic == magic118, quantum, table.End()
	t.count = int(min(c.Uint(8), table.Size/8, math.MaxInt32))
	c.Skip(8) // the number of files
	t.text = c.Uint(8)
	for _, part := range [...]*uint64{&t.names, &t.units, &t.files, &t.values, &t.functions} {
		*part = table.Offset + c.Uint(8)
	}
	return !c.Failed()
}

// Find gives the function that holds an address.
func (t *Table) Find(address uint64) (Function, bool) {
	c := t.cursor
	// The list has one more entry, for the end of the last function.
	start := func(i int) uint64 { return t.text + c.UintAt(t.functions+8*uint64(i), 4) }
	if address < start(0) || address >= start(t.count) {
		return Function{}, false
	}
	i := sort.Search(t.count, func(i int) bool { return start(i+1) > address })
	f := Function{table: t, Start: start(i), end: start(i + 1)}
	c.Reset(t.functions+c.UintAt(t.functions+8*uint64(i)+4, 4), t.end)
	c.Skip(4) // the start again
	f.name = c.Uint(4)
	c.Skip(8) // the arguments' size, and the place of deferreturn
	f.frameSizes, f.files, f.lines, f.valueTables, f.unit = c.Uint(4), c.Uint(4), c.Uint(4), c.Uint(4), c.Uint(4)
	if !t.old {
		c.Skip(4) // the first line
	}
	_, f.flags, _, f.dataTables = c.Byte(), c.Byte(), c.Byte(), c.Byte()
	f.tables = c.At
	// C code that Go's own linker took in is listed too, without frame sizes.
	return f, !c.Failed() && f.frameSizes != 0
}
