// Package elf reads the parts of a 64-bit little-endian ELF file that a stack needs, when
// it needs them. Unlike debug/elf it loads no table whole, and it trusts no count or offset.
package elf

import (
	"encoding/hex"
	"io"
	"slices"
)

const (
	maxOffset   = 1 << 62
	maxSegments = 64
	maxLoads    = 16
	maxSections = 1024
	maxNotes    = 16
	maxBuildID  = 64

	segmentSize = 56
	sectionSize = 64

	segmentLoad    = 1
	segmentNote    = 4
	segmentEHFrame = 0x6474e550

	sectionSymbols        = 2
	sectionNoBits         = 8
	sectionDynamicSymbols = 11
)

// Extent is a stretch of the file, and the address that the file gives it. One that is missing has no Size.
type Extent struct{ Offset, Address, Size uint64 }

// End is the offset of the first byte after it.
func (e Extent) End() uint64 { return e.Offset + e.Size }

// File is the headers of a file.
type File struct {
	reader io.ReaderAt
	loads  []Extent
	stubs  []Extent
	// BuildID is in hexadecimal, or empty.
	BuildID string
	// Entry is the address at which a program starts.
	Entry uint64
	// IsGo means that Go's linker had a part in it. GoData is then where the runtime's description of the module is to be found.
	IsGo            bool
	GoLines, GoData Extent

	Text, EHFrame, EHFrameHeader Extent
	// Symbols is the full table, which stripping removes, and Exports the dynamic loader's.
	Symbols, Exports SymbolTable
}

// Parse reads the headers. It gives nil for anything but ELF, and otherwise whatever can be read.
func Parse(reader io.ReaderAt) *File {
	const identity = 0x01_02_46_4c_45_7f // "\x7fELF", 64 bits, little-endian
	f := &File{reader: reader}
	c := f.Cursor()
	if c.UintAt(0, 6) != identity {
		return nil
	}
	f.Entry = c.UintAt(24, 8)
	segments, sections := c.UintAt(32, 8), c.UintAt(40, 8)
	segmentCount, sectionCount, names := c.UintAt(56, 2), c.UintAt(60, 2), c.UintAt(62, 2)
	for i := range min(segmentCount, maxSegments) {
		f.readSegment(c, segments+i*segmentSize)
	}
	nameTable := readSection(c, sections+names*sectionSize)
	for i := range min(sectionCount, maxSections) {
		f.keepSection(c, readSection(c, sections+i*sectionSize), sections, nameTable.Extent)
	}
	return f
}

// Cursor gives a new cursor in the file.
func (f *File) Cursor() *Cursor { return &Cursor{reader: f.reader} }

// ReadAt reads from the file, and gives the part of buffer that it filled.
func (f *File) ReadAt(buffer []byte, offset uint64) []byte {
	if offset >= maxOffset {
		return nil
	}
	n, _ := f.reader.ReadAt(buffer, int64(offset))
	return buffer[:n]
}

func (f *File) readSegment(c *Cursor, at uint64) {
	extent := Extent{Offset: c.UintAt(at+8, 8), Address: c.UintAt(at+16, 8), Size: c.UintAt(at+32, 8)}
	switch c.UintAt(at, 4) {
	case segmentLoad:
		if len(f.loads) < maxLoads {
			f.loads = append(f.loads, extent)
		}
	case segmentNote:
		f.readNotes(c, extent)
	case segmentEHFrame:
		f.EHFrameHeader = extent
	}
}

func (f *File) readNotes(c *Cursor, notes Extent) {
	const buildID, owner = 3, 0x00_55_4e_47 // "GNU"
	c.Reset(notes.Offset, notes.End())
	for i := 0; i < maxNotes && c.More(); i++ {
		nameSize, size, kind := c.Uint(4), c.Uint(4), c.Uint(4)
		if nameSize != 4 {
			c.Skip((nameSize + 3) &^ 3)
		} else if c.Uint(4) == owner && kind == buildID && size <= maxBuildID {
			f.BuildID = hex.EncodeToString(f.ReadAt(make([]byte, size), c.At))
			return
		}
		c.Skip((size + 3) &^ 3)
	}
}

type section struct {
	Extent
	name, kind, link uint64
}

func readSection(c *Cursor, at uint64) (s section) {
	c.Reset(at, at+sectionSize)
	s.name, s.kind = c.Uint(4), c.Uint(4)
	c.Skip(8) // flags
	s.Address, s.Offset, s.Size, s.link = c.Uint(8), c.Uint(8), c.Uint(8), c.Uint(4)
	if c.Failed() || s.kind == sectionNoBits {
		return section{}
	}
	return s
}

func (f *File) keepSection(c *Cursor, s section, sections uint64, names Extent) {
	switch s.kind {
	case sectionSymbols:
		f.Symbols = SymbolTable{s.Extent, readSection(c, sections+s.link*sectionSize).Extent}
	case sectionDynamicSymbols:
		f.Exports = SymbolTable{s.Extent, readSection(c, sections+s.link*sectionSize).Extent}
	}
	var name [32]byte
	c.Reset(names.Offset+s.name, names.End())
	switch string(c.Text(name[:0], len(name))) {
	case ".text":
		f.Text = s.Extent
	case ".plt", ".plt.got", ".plt.sec", ".iplt":
		if len(f.stubs) < maxLoads {
			f.stubs = append(f.stubs, s.Extent)
		}
	case ".eh_frame":
		f.EHFrame = s.Extent
	case ".note.gnu.build-id": // Go's linker leaves it out of the note segment.
		f.readNotes(c, s.Extent)
	case ".gopclntab", ".data.rel.ro.gopclntab":
		f.IsGo, f.GoLines = true, s.Extent
	case ".go.module":
		f.IsGo, f.GoData = true, s.Extent
	case ".noptrdata":
		if f.IsGo = true; f.GoData.Size == 0 {
			f.GoData = s.Extent
		}
	}
}

// Address gives the address of an offset that is loaded.
func (f *File) Address(offset uint64) (uint64, bool) {
	for _, load := range f.loads {
		if offset-load.Offset < load.Size {
			return offset - load.Offset + load.Address, true
		}
	}
	return 0, false
}

// From gives what is loaded from an address to the end of its segment.
func (f *File) From(address uint64) Extent {
	for _, load := range f.loads {
		if into := address - load.Address; into < load.Size {
			return Extent{Offset: load.Offset + into, Address: address, Size: load.Size - into}
		}
	}
	return Extent{}
}

// IsStub reports whether an address is in a procedure linkage table, whose code only jumps on.
func (f *File) IsStub(address uint64) bool {
	return slices.ContainsFunc(f.stubs, func(e Extent) bool { return address-e.Address < e.Size })
}

// Base is the lowest address that is loaded.
func (f *File) Base() uint64 {
	if len(f.loads) == 0 {
		return 0
	}
	return f.loads[0].Address
}
