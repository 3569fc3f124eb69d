// Package cgroup finds a process's memory cgroup and reads it, in either version.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// ErrNone means that the process is in no memory cgroup of its own that it can see.
var ErrNone = errors.New("no memory cgroup is visible")

// Group is a memory cgroup.
type Group struct {
	// Dir is its folder, and Mount the top of the hierarchy as this process sees it.
	Dir, Mount string
	Version    int
}

// Locate finds the memory cgroup of a process, as a folder of the process self.
// The root cgroup is not one: it is the whole machine.
func Locate(procRoot string, self, pid int) (Group, error) {
	fs, err := procfs.NewFS(procRoot)
	if err != nil {
		return Group{}, fmt.Errorf("%w: %w", ErrNone, err)
	}
	memberships, mounts, err := readTables(fs, self, pid)
	if err != nil {
		return Group{}, fmt.Errorf("%w: %w", ErrNone, err)
	}
	member, version := memoryMembership(memberships)
	for _, mount := range slices.Backward(mounts) {
		_, hasMemory := mount.SuperOptions["memory"]
		if version == 1 && mount.FSType == "cgroup" && hasMemory || version == 2 && mount.FSType == "cgroup2" {
			if group, ok := resolve(member, mount, version); ok {
				return group, nil
			}
		}
	}
	return Group{}, ErrNone
}

func readTables(fs procfs.FS, self, pid int) ([]procfs.Cgroup, []*procfs.MountInfo, error) {
	target, err := fs.Proc(pid)
	if err != nil {
		return nil, nil, err
	}
	memberships, err := target.Cgroups()
	if err != nil {
		return nil, nil, err
	}
	observer, err := fs.Proc(self)
	if err != nil {
		return nil, nil, err
	}
	mounts, err := observer.MountInfo()
	return memberships, mounts, err
}

func memoryMembership(memberships []procfs.Cgroup) (member string, version int) {
	for _, membership := range memberships {
		if slices.Contains(membership.Controllers, "memory") {
			return membership.Path, 1
		}
		if membership.HierarchyID == 0 {
			member, version = membership.Path, 2
		}
	}
	return member, version
}

// resolve maps a path in the hierarchy, which may be the host's, onto a mount of part of it.
func resolve(member string, mount *procfs.MountInfo, version int) (Group, bool) {
	below, inside := strings.CutPrefix(member+"/", strings.TrimSuffix(mount.Root, "/")+"/")
	if !inside || strings.HasPrefix(below, "../") {
		return Group{}, false
	}
	group := Group{Dir: path.Join(mount.MountPoint, below), Mount: mount.MountPoint, Version: version}
	// In version 2 a cgroup may leave its memory to be counted by one above it.
	for !group.has(group.files().usage) {
		if group.Dir == group.Mount {
			return Group{}, false
		}
		group.Dir = path.Dir(group.Dir)
	}
	// Only the true root of version 1 has a release agent; that of version 2 has no usage.
	return group, !group.has("release_agent")
}

func (g Group) has(file string) bool {
	_, err := os.Stat(path.Join(g.Dir, file))
	return err == nil
}

// fileNames are what the two versions call the same things.
type fileNames struct {
	usage, peak, limit, events string
	cache, shared, inactive    string
}

func (g Group) files() fileNames {
	if g.Version == 1 {
		return fileNames{
			usage: "memory.usage_in_bytes", peak: "memory.max_usage_in_bytes",
			limit: "memory.limit_in_bytes", events: "memory.oom_control",
			cache: "total_cache", shared: "total_shmem", inactive: "total_inactive_file",
		}
	}
	return fileNames{
		usage: "memory.current", peak: "memory.peak", limit: "memory.max", events: "memory.events",
		cache: "file", shared: "shmem", inactive: "inactive_file",
	}
}
