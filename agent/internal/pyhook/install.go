package pyhook

import (
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

var (
	//go:embed sitecustomize.py
	loader string
	//go:embed sandprof_session.py
	session string
)

// Install returns a folder with the hook in it, in the first of some temporary folders that will
// have it. The folder is named for its contents and is left there, for daemons and later runs.
func Install(temporary ...string) (folder string, err error) {
	name := fmt.Sprintf("sandprof-hook-%d-%08x", os.Geteuid(), crc32.ChecksumIEEE([]byte(loader+session)))
	for _, parent := range temporary {
		if folder = filepath.Join(parent, name); !filepath.IsAbs(folder) || strings.Contains(folder, ":") {
			continue
		}
		failure := check(folder)
		if errors.Is(failure, os.ErrNotExist) {
			// Of two agents that start at once, one finds the other's.
			if failure = write(folder); check(folder) == nil {
				failure = nil
			}
		}
		if failure == nil {
			return folder, nil
		}
		err = errors.Join(err, failure)
	}
	return "", errors.Join(errors.New("no temporary folder can hold the Python hook"), err)
}

// check makes sure that nobody else could have put code there.
func check(folder string) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a folder of this user's alone", folder)
	}
	// A cleaner of old files may have emptied it.
	for _, file := range []string{"sitecustomize.py", "sandprof_session.py"} {
		if _, err := os.Lstat(filepath.Join(folder, file)); err != nil {
			return errors.Join(err, os.RemoveAll(folder))
		}
	}
	return nil
}

// write makes the folder appear whole, and readable to a workload that changes its user.
func write(folder string) error {
	draft, err := os.MkdirTemp(filepath.Dir(folder), ".sandprof-hook-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for file, text := range map[string]string{"sitecustomize.py": loader, "sandprof_session.py": session} {
		path := filepath.Join(draft, file)
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chmod(path, 0o644)); err != nil {
			return err
		}
	}
	if err := os.Chmod(draft, 0o755); err != nil {
		return err
	}
	return os.Rename(draft, folder)
}

// SearchPath returns PYTHONPATH with the hook's folder in front. An empty entry would add the working directory.
func SearchPath(folder, users string) string {
	if users == "" {
		return folder
	}
	return folder + ":" + users
}
