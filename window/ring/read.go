package ring

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandprof/sandprof/internal/record"
)

// Scan passes each intact record in the contents of a ring file to found, and
// returns the number of damaged ones that it stepped over. Input that neither
// begins like a record nor holds one is not a ring file, and has no damage.
func Scan(in io.Reader, found func(record []byte)) (damaged int, err error) {
	buffered := bufio.NewReader(in)
	start, peekErr := buffered.Peek(8)
	isRing := record.Begins(start)
	damaged, err = scan(buffered, func(stored []byte) {
		isRing = true
		found(stored)
	})
	if err == nil && !errors.Is(peekErr, io.EOF) {
		err = peekErr
	}
	if !isRing {
		return 0, err
	}
	return damaged, err
}

func scan(in io.Reader, found func(record []byte)) (damaged int, err error) {
	scanner := record.Scanner{Found: func(stored []byte) { found(slices.Clone(stored)) }}
	_, err = io.Copy(&scanner, in)
	scanner.Finish()
	return scanner.Damaged, err
}

func readFile(path string, found func(record []byte)) (damaged int, err error) {
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return scan(io.LimitReader(file, info.Size()), found)
}

// maxListings bounds how often Read looks at a folder that keeps changing.
const maxListings = 1000

// Read returns the records in the folder dir, roughly oldest first, and the
// number of damaged ones. Writers may be at work: it looks again until the files
// that it has read are the files that are there. Some records may be repeats or
// lie inside others, which window.Resolve sorts out.
func Read(dir string) (records [][]byte, damaged int, err error) {
	r := reading{dir: dir, files: map[entry]*fileContents{}}
	var previous []entry
	for range maxListings {
		entries, err := list(dir)
		if err != nil {
			return nil, 0, err
		}
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.kind == unfinishedFile })
		if r.book != nil && settled(previous, entries) {
			records, damaged = r.contents(entries)
			return records, damaged, nil
		}
		if err := r.catchUp(entries); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, err
		}
		previous = entries
	}
	return nil, 0, fmt.Errorf("%s changes too fast to be read", dir)
}

type fileContents struct {
	records [][]byte
	damaged int
}

// reading is what has been read of a folder so far.
type reading struct {
	dir   string
	files map[entry]*fileContents
	// book is nil unless every file of the last listing was read.
	book *ledger
}

// settled reports whether the files of the previous listing hold all that those of the next did.
// A file goes only after its replacement has come, so a listing that overlapped
// a change has a name that the next one lacks, or lacks a pack that it has. New
// segments alone do not matter, or a busy folder could never be read.
func settled(previous, next []entry) bool {
	return len(next) >= len(previous) && slices.Equal(previous, next[:len(previous)]) &&
		!slices.ContainsFunc(next[len(previous):], func(e entry) bool { return e.kind != openSegment })
}

func (r *reading) catchUp(entries []entry) (err error) {
	r.book = nil
	// The newest are the likeliest to be renamed.
	for _, e := range slices.Backward(entries) {
		if e.kind == ledgerFile || r.files[e] != nil {
			continue
		}
		contents, err := r.read(e)
		if err == nil && contents.damaged > 0 && e.kind == openSegment {
			// What looks torn may have been a write in progress.
			contents, err = r.read(e)
		}
		if err != nil {
			return err
		}
		r.files[e] = contents
	}
	r.book, err = readLedger(r.dir, entries)
	return err
}

func (r *reading) read(e entry) (contents *fileContents, err error) {
	contents = &fileContents{}
	contents.damaged, err = readFile(filepath.Join(r.dir, e.name()), func(stored []byte) {
		contents.records = append(contents.records, stored)
	})
	return contents, err
}

func (r *reading) contents(entries []entry) (records [][]byte, damaged int) {
	damaged = r.book.damaged
	if latest := r.book.latest; latest != nil {
		damaged += latest.Evicted.Damaged
		if latest.Sandbox.ID != "" || latest.Evicted.Windows > 0 {
			records = append(records, r.book.record)
		}
	}
	for _, e := range entries {
		if contents := r.files[e]; contents != nil && !r.book.replaces(e) {
			records = append(records, contents.records...)
			damaged += contents.damaged
		}
	}
	return records, damaged
}
