package jvm

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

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
	if len(names) == 0 {
		return errors.New("no Java stacks, because the JVM's recording was not found in its temporary folder")
	}
	newest := names[len(names)-1]
	r.shared = r.shared || stem(names[0]) != stem(newest)
	return r.open(newest)
}

// openNext follows a chunk that the JVM began by itself, as it does when the user starts or dumps a recording.
func (r *repository) openNext() bool {
	names := r.chunks()
	next := slices.IndexFunc(names, func(name string) bool { return stem(name) > stem(r.name) })
	if next < 0 {
		return false
	}
	if next+1 < len(names) && stem(names[next+1]) == stem(names[next]) {
		next++
	}
	r.shared = true
	return r.open(names[next]) == nil
}

// stem names a chunk. Before JDK 14 an open one is a .part file, beside an empty .jfr file that it will replace.
func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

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
	var stat unix.Stat_t
	deleted := unix.Fstat(int(r.file.Fd()), &stat) == nil && stat.Nlink == 0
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
	if deleted && progress == jfr.Waiting {
		r.standIn()
	}
	if size := r.follower.Size(); size != r.size {
		r.size = size
		err = r.keepRoom()
	}
	return false, err
}

// standIn puts a file in the place of an unfinished chunk that something has deleted, such as a script that
// empties /tmp. The JVM writes on to the deleted one, but complains on stdout if it finds none when it has finished.
func (r *repository) standIn() {
	name := path.Join(r.folder, r.name)
	if _, err := r.target.root.Lstat(name); err != nil {
		_ = r.target.createFolder(r.folder) // It may still be there.
		_ = r.target.create(name, "deleted\n")
	}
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

// sweep removes what a JVM has left by being killed, or by ending as it was asked for a recording.
func (r *repository) sweep(parent string, askedAt time.Time) {
	if r.shared {
		return
	}
	r.removeFolder()
	pattern := fmt.Sprintf("2???_??_??_??_??_??_%d", r.target.innerPID)
	for _, name := range r.target.list(parent) {
		if matches, _ := path.Match(pattern, name); matches {
			r.folder = path.Join(parent, name)
			if info, err := r.target.root.Lstat(r.folder); err == nil && info.ModTime().After(askedAt.Add(-time.Second)) {
				r.removeFolder()
			}
		}
	}
}

func (r *repository) removeFolder() {
	for _, name := range r.chunks() {
		r.target.remove(path.Join(r.folder, name))
	}
	r.target.remove(r.folder)
}
