package machine

import (
	"bufio"
	"bytes"
	"io"
	"os"

	"github.com/sandprof/sandprof/internal/proc"
)

// Mapping is one entry of smaps, in bytes.
type Mapping struct {
	Start, End uint64
	// Access is as in "rw-p".
	Access [4]byte
	Name   string
	// PSS holds a share of each page that other processes map too. Huge is from hugetlbfs, and is in neither.
	RSS, PSS, Anonymous, Huge int64
}

// Size is that of its addresses.
func (m *Mapping) Size() int64 { return int64(m.End - m.Start) }

// Data reports whether it can be written and not executed.
func (m *Mapping) Data() bool { return m.Access[1] == 'w' && m.Access[2] != 'x' }

// Shared reports whether it was mapped with MAP_SHARED.
func (m *Mapping) Shared() bool { return m.Access[3] == 's' }

// Mappings reads smaps, which costs a walk of all the process's pages and can wait for a lock.
func (v *View) Mappings(pid int) ([]Mapping, error) {
	file, err := os.Open(v.Path(pid, "smaps"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseMappings(file)
}

func parseMappings(file io.Reader) ([]Mapping, error) {
	const mostMappings = 1 << 16 // the kernel's default limit
	var mappings []Mapping
	var buffer [16 << 10]byte
	lines := bufio.NewScanner(file)
	lines.Buffer(buffer[:], 2*len(buffer))
	for lines.Scan() {
		line := lines.Bytes()
		if len(line) > 0 && line[0] >= 'A' && line[0] <= 'Z' {
			if len(mappings) > 0 {
				mappings[len(mappings)-1].note(line)
			}
		} else if h, ok := proc.ParseHeading(line); ok {
			for len(mappings) > 0 && h.Supersedes(mappings[len(mappings)-1].Start, mappings[len(mappings)-1].End) {
				mappings = mappings[:len(mappings)-1]
			}
			if len(mappings) == mostMappings {
				return nil, bufio.ErrTooLong
			}
			mappings = append(mappings, Mapping{Start: h.Start, End: h.End, Access: h.Access, Name: string(h.Name)})
		}
	}
	return mappings, lines.Err()
}

func (m *Mapping) note(line []byte) {
	key, value, _ := bytes.Cut(line, []byte(":"))
	var field *int64
	switch string(key) {
	case "Rss":
		field = &m.RSS
	case "Pss":
		field = &m.PSS
	case "Anonymous":
		field = &m.Anonymous
	case "Shared_Hugetlb", "Private_Hugetlb":
		field = &m.Huge
	default:
		return
	}
	kibibytes, _ := proc.Number(value)
	*field += kibibytes << 10
}
