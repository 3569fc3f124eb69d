package tier

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

// findKernel returns the running kernel's image in a folder, or else the newest there.
func findKernel(boot, running string) (found string, err error) {
	paths, _ := filepath.Glob(filepath.Join(boot, "vmlinuz*"))
	var newest time.Time
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			continue
		} else if info.Name() == "vmlinuz-"+running {
			return path, nil
		} else if found == "" || info.ModTime().After(newest) {
			found, newest = path, info.ModTime()
		}
	}
	if found == "" {
		return "", &UnavailableError{"there is no kernel in " + boot + "; name one with --kernel"}
	}
	return found, nil
}

// releaseOf reads a kernel's release from its boot header, or else from its name.
func releaseOf(path string, image []byte) string {
	const magicAt, pointerAt, pointerBase = 0x202, 0x20e, 0x200
	if len(image) > pointerAt+2 && bytes.HasPrefix(image[magicAt:], []byte("HdrS")) {
		text := image[min(pointerBase+int(binary.LittleEndian.Uint16(image[pointerAt:])), len(image)):]
		if end := bytes.IndexAny(text, " \x00"); end > 0 {
			return Printable(string(text[:end]))
		}
	}
	_, release, _ := strings.Cut(filepath.Base(path), "-")
	return release
}

type module struct {
	name string
	code []byte
}

// moduleFiles maps names to the modules of a kernel that is installed, or whose package was unpacked.
func moduleFiles(kernel, release string) map[string]string {
	files := map[string]string{}
	top := filepath.Dir(filepath.Dir(kernel))
	for _, folder := range []string{top + "/lib", top + "/usr/lib", "/lib"} {
		if len(files) > 0 || release == "" {
			break
		}
		_ = filepath.WalkDir(filepath.Join(folder, "modules", release, "kernel"), func(path string, _ fs.DirEntry, _ error) error {
			if name, _, isModule := strings.Cut(filepath.Base(path), ".ko"); isModule {
				files[strings.ReplaceAll(name, "-", "_")] = path
			}
			return nil
		})
	}
	return files
}

// addModules appends the named modules, each after those that it needs. One without a file is taken to be built in.
func addModules(modules []module, files map[string]string, busybox string, names ...string) ([]module, error) {
	for _, name := range names {
		name = strings.ReplaceAll(name, "-", "_")
		path := files[name]
		if path == "" {
			continue
		}
		delete(files, name)
		code, err := readModule(path, busybox)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		if modules, err = addModules(modules, files, busybox, dependenciesOf(code)...); err != nil {
			return nil, err
		}
		modules = append(modules, module{name, code})
	}
	return modules, nil
}

func readModule(path, busybox string) ([]byte, error) {
	if applet := map[string]string{".xz": "xzcat", ".gz": "zcat"}[filepath.Ext(path)]; applet != "" {
		return exec.Command(busybox, applet, path).Output()
	}
	code, err := os.ReadFile(path)
	if err != nil || filepath.Ext(path) != ".zst" {
		return code, err
	}
	return zstd.DecodeTo(nil, code)
}

// dependenciesOf reads them from the module, since an unpacked package has no modules.dep.
func dependenciesOf(code []byte) []string {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil || file.Section(".modinfo") == nil {
		return nil // The guest will refuse it, and say so.
	}
	info, _ := file.Section(".modinfo").Data()
	for field := range bytes.SplitSeq(info, []byte{0}) {
		if list, ok := bytes.CutPrefix(field, []byte("depends=")); ok {
			return strings.Split(string(list), ",")
		}
	}
	return nil
}

func isStatic(code []byte) bool {
	file, err := elf.NewFile(bytes.NewReader(code))
	return err == nil && !slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
