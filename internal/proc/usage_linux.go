package proc

import (
	"io"

	"github.com/sandprof/sandprof/internal/rawsys"
)

// Usage reads a process's smaps. It costs milliseconds, and about 10 more for each resident GiB.
func (fs *FS) Usage(pid int) (Usage, error) {
	file, err := rawsys.Open(fs.Path(pid, "smaps"))
	if err != nil {
		return Usage{}, err
	}
	defer file.Close()
	return ParseSmaps(reader(file), fs.buffer)
}

type reader rawsys.File

func (r reader) Read(buffer []byte) (int, error) {
	n, err := rawsys.File(r).Read(buffer)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}
