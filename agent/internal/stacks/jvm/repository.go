package jvm

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/jfr"
)

const (
	// reserve is the disk that is held for a chunk beyond its end, so that the JVM can finish it when the disk is full.
	reserve = 2 << 20
	// maxChunk is well under the size at which the JVM starts another by itself.
	maxChunk = 4 << 20
	// maxPolls bounds one look's reading to a fraction of a second.
	maxPolls = 8
)

// repository follows the chunks in a folder. It keeps one open, so that it can be read after the JVM has deleted it.
type repository struct {
	target *target
	folder string
	// shared means that a recording of the user's has chunks here too.
	shared bool

	name           string
	file           *os.File
	follower       *jfr.Follower
	size, reserved int64
}

// chunks are in the order of their making.
func (r *repository) chunks() []string {
	names := slices.DeleteFunc(r.target.list(r.folder), func(name string) bool {
		return !strings.HasSuffix(name, ".jfr") && !strings.HasSuffix(name, ".part")
	})
	slices.Sort(names)
	return names
}

// openNewest follows the chunk of a recording that has just started.
func (r *repository) openNewest(folder string) error {
	r.folder = folder
	names := r.chunks()
	// Before JDK 14 the open chunk has a name of its own kind, which may sort before a finished one's.
	if at := slices.IndexFunc(names, isUnflushed); at >= 0 {
		names = names[:at+1]
	}
	if len(names) == 0 {
		return errors.New("no Java stacks, because the JVM's recording was not found in its temporary folder")
	}
	r.shared = r.shared || len(names) > 1
	return r.open(names[len(names)-1])
}

// openNext follows a chunk that the JVM began by itself, as it does when the user starts or dumps a recording.
func (r *repository) openNext() bool {
	finished := strings.TrimSuffix(r.name, path.Ext(r.name)) + ".jfr"
	for _, name := range r.chunks() {
		if name > finished {
			r.shared = true
			return r.open(name) == nil
		}
	}
	return false
}

func (r *repository) open(name string) error {
	r.close()
	file, err := r.target.open(path.Join(r.folder, name), os.O_RDWR)
	if err != nil {
		return fmt.Errorf("no Java stacks, because the JVM's recording could not be opened: %w", err)
	}
	r.name, r.file, r.follower, r.size, r.reserved = name, file, jfr.Follow(rawFile(file.Fd())), 0, 0
	return r.keepRoom()
}

// isUnflushed tells a chunk that can be read only once it is finished.
func isUnflushed(name string) bool { return strings.HasSuffix(name, ".part") }

// poll visits the new samples, and reports whether the chunk has ended.
func (r *repository) poll(visit func(*jfr.Event)) (ended bool, err error) {
	if r.file == nil {
		return false, nil
	}
	progress := jfr.Behind
	for polls := 0; progress == jfr.Behind && polls < maxPolls; polls++ {
		if progress, err = r.follower.Poll(visit); err != nil {
			r.close()
			return true, fmt.Errorf("the JVM's recording could not be read: %w", err)
		}
	}
	if progress == jfr.Finished {
		r.close()
		return true, nil
	}
	if size := r.follower.Size(); size != r.size {
		r.size = size
		err = r.keepRoom()
	}
	return false, err
}

// keepRoom fails only for a full disk: not every file system can reserve.
func (r *repository) keepRoom() error {
	if r.reserved-r.size > reserve/2 {
		return nil
	}
	r.reserved = r.size + reserve
	if err := unix.Fallocate(int(r.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, r.size, reserve); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return errFullDisk
	}
	return nil
}

// full reports whether it is time for a new chunk.
func (r *repository) full() bool { return r.file != nil && (r.size > maxChunk || r.follower.Crowded()) }

func (r *repository) close() {
	if r.file != nil {
		_ = r.file.Close() // Nothing was written through it.
		r.file, r.follower = nil, nil
	}
}

// sweep removes what a JVM has left by being killed, or by ending as the recording started.
func (r *repository) sweep(parent string) {
	if r.shared {
		return
	}
	if r.folder == "" {
		for _, name := range r.target.list(parent) {
			if matches, _ := path.Match(fmt.Sprintf("2???_??_??_??_??_??_%d", r.target.innerPID), name); matches {
				r.folder = max(r.folder, path.Join(parent, name))
			}
		}
	}
	if r.folder != "" {
		for _, name := range r.chunks() {
			r.target.remove(path.Join(r.folder, name))
		}
		r.target.remove(r.folder)
	}
}
