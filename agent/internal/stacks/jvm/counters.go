package jvm

import (
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/proc"
	"github.com/sandprof/sandprof/internal/rawsys"
	"github.com/sandprof/sandprof/internal/units"
)

// counters is a JVM's open hsperfdata file. Without one, file is nil.
type counters struct {
	perfData
	file *os.File
	data rawFile
	// heap holds the latest reading of the file, as far as the heap's counters go.
	heap []byte
}

// findCounters looks in the folder of every user, because the JVM's user has its name from the JVM's own files.
func findCounters(t *target) *counters {
	// Root's folder comes first, in case there is too much else to list.
	for _, folder := range append([]string{"hsperfdata_root"}, t.list(tmp)...) {
		if !strings.HasPrefix(folder, "hsperfdata_") {
			continue
		}
		if file, err := t.open(path.Join(tmp, folder, strconv.Itoa(t.innerPID)), os.O_RDONLY); err == nil {
			c := &counters{file: file, data: rawFile(file.Fd())}
			if c.load(); !c.ready || !c.began.Before(t.startTime()) {
				return c
			}
			c.close() // A killed JVM with the same pid left it.
		}
	}
	return &counters{}
}

// startTime is a little before the process started.
func (t *target) startTime() time.Time {
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // Every kernel that Go supports has it.
	return time.Now().Add(time.Duration(t.started)*proc.Tick - time.Duration(up.Nano()) - time.Second)
}

func (c *counters) load() {
	data := make([]byte, maxPerfData)
	n, _ := c.data.ReadAt(data, 0)
	if p := parsePerfData(data[:n]); p.ready {
		c.perfData, c.heap = p, make([]byte, slices.Max(slices.Concat(p.used, p.committed, []int{p.classesUsed}))+8)
	}
}

// read returns the heap's figures, which the JVM updates one at a time.
func (c *counters) read() (committed, used int64, ok bool) {
	if c.file != nil && !c.ready {
		c.load()
	}
	if !c.ready {
		return 0, 0, false
	}
	n, _ := c.data.ReadAt(c.heap, 0)
	committed, used = sumCounters(c.heap[:n], c.committed...), sumCounters(c.heap[:n], c.used...)
	return committed, min(used, committed), committed > 0
}

// hazard says how loading JFR could harm the program, if it could.
func (c *counters) hazard() string {
	if c.oldLimit > 0 && c.oldLimit-sumCounters(c.heap, c.oldUsed) < 16<<20 {
		return noteTightHeap
	}
	// The counter is as old as the last collection, and one comes before the metaspace has doubled or reached 21 MiB.
	needed := int64(48 << 20)
	if c.classesUsed > 0 {
		needed += 2 * sumCounters(c.heap, c.classesUsed)
	}
	for argument := range strings.FieldsSeq(c.arguments) {
		switch name, value, _ := strings.Cut(argument, "="); name {
		case "-XX:MaxMetaspaceSize", "-XX:CompressedClassSpaceSize":
			if limit, err := units.ParseBytes(value); err != nil || limit < needed {
				return noteTightClasses
			}
		case "-Djava.security.manager":
			if value != "disallow" {
				return noteGuarded
			}
		}
	}
	return ""
}

// temporaryFolder is where JFR will write, unless the JVM has too many options to list them all.
func (c *counters) temporaryFolder() string {
	folder := tmp
	for argument := range strings.FieldsSeq(c.arguments) {
		if value, ok := strings.CutPrefix(argument, "-Djava.io.tmpdir=/"); ok {
			folder = value
		}
	}
	return folder
}

func (c *counters) close() {
	if c.file != nil {
		_ = c.file.Close() // It was only read.
	}
}

// rawFile reads a plain file without waking Go's scheduler.
type rawFile rawsys.File

// ReadAt implements io.ReaderAt.
func (f rawFile) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := rawsys.File(f).Pread(buffer, offset)
	if err == nil && n < len(buffer) {
		err = io.EOF
	}
	return n, err
}
