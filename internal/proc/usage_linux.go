package proc

import (
	"io"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// Smaps reads a process's smaps. It costs milliseconds, and about 10 more for each resident GiB.
func (fs *FS) Smaps(pid int) (Smaps, error) {
	file, err := rawsys.Open(fs.Path(pid, "smaps"))
	if err != nil {
		return Smaps{}, err
	}
	defer file.Close()
	return ParseSmaps(reader(file), fs.buffer)
}

// Mappings visits a process's mappings, which costs far less than Smaps.
func (fs *FS) Mappings(pid int, visit func(Mapping)) error {
	file, err := rawsys.Open(fs.Path(pid, "maps"))
	if err != nil {
		return err
	}
	defer file.Close()
	return ParseMaps(reader(file), fs.buffer, visit)
}

type reader rawsys.File

func (r reader) Read(buffer []byte) (int, error) {
	n, err := rawsys.File(r).Read(buffer)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}
