package stdout

// assembler joins pieces, which may come in any order and more than once.
type assembler struct {
	found func(record []byte)
	// partial has the pieces so far of each record that is not whole, by part.
	partial map[string]map[int]piece
	whole   map[string]bool
}

func newAssembler(found func(record []byte)) assembler {
	return assembler{found: found, partial: map[string]map[int]piece{}, whole: map[string]bool{}}
}

// expect notes that a record exists, so that it counts as damaged unless it arrives whole.
func (a *assembler) expect(record string) {
	if _, known := a.partial[record]; !known && !a.whole[record] {
		a.partial[record] = nil
	}
}

func (a *assembler) add(p piece) {
	if a.whole[p.record] {
		return
	}
	pieces := a.partial[p.record]
	if pieces == nil {
		pieces = map[int]piece{}
		a.partial[p.record] = pieces
	}
	if pieces[p.part] = p; len(pieces) < p.parts {
		return
	}
	var record []byte
	for part := 1; part <= p.parts; part++ {
		record = append(record, pieces[part].data...)
	}
	delete(a.partial, p.record)
	a.whole[p.record] = true
	a.found(record)
}

// join takes over what other has found, whole or not.
func (a *assembler) join(other *assembler) {
	for record := range other.whole {
		a.whole[record] = true
		delete(a.partial, record)
	}
	for record, pieces := range other.partial {
		a.expect(record)
		for _, p := range pieces {
			a.add(p)
		}
	}
}

func (a *assembler) unfinished() int { return len(a.partial) }
