package native

import (
	"debug/elf"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

const noSuchProcess = 1 << 30

// mappingOf maps the whole of a file at address 0.
func mappingOf(t testing.TB, path string) Mapping {
	var stat unix.Stat_t
	must(t, unix.Stat(path, &stat))
	return Mapping{End: 1 << 30, Inode: stat.Ino, Major: unix.Major(stat.Dev), Minor: unix.Minor(stat.Dev), Path: path}
}

// functionsOf gives the offsets of a file's functions, as debug/elf finds them.
func functionsOf(t testing.TB, path string) map[string]uint64 {
	file, err := elf.Open(path)
	must(t, err)
	defer file.Close()
	symbols, _ := file.Symbols()
	text, offsets := file.Section(".text"), map[string]uint64{}
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 && s.Value-text.Addr < text.Size {
			offsets[s.Name] = s.Value - text.Addr + text.Offset
		}
	}
	return offsets
}

func nameAt(space *Space, pc uint64) window.Frame { return *space.Name([]uint64{pc}, true, nil)[0] }

func TestStrippedCodeKeepsItsPlaceUntilADebugFileNamesIt(t *testing.T) {
	const buildID = "0123456789abcdef"
	full := compile(t, "-rdynamic", "-Wl,--build-id=0x"+buildID)
	root := t.TempDir()
	stripped := filepath.Join(root, "7/root/walk")
	debugFile := filepath.Join(root, "7/root/usr/lib/debug/.build-id/01/23456789abcdef.debug")
	must(t, os.MkdirAll(filepath.Dir(debugFile), 0o755))
	run(t, "strip", "-o", stripped, full)
	functions, m := functionsOf(t, full), mappingOf(t, stripped)
	m.Path = "/walk"
	nameOf := func(function string) window.Frame {
		store := NewStore(root)
		defer store.Release()
		space := store.Empty(7)
		space.Map(m)
		return nameAt(space, functions[function]+5)
	}
	if got, want := nameOf("recurse"), (window.Unnamed{File: "/walk", BuildID: buildID, Offset: functions["recurse"]}).Frame(); got != want {
		t.Errorf("a function without a symbol is %v, want %v", got, want)
	}
	if got := nameOf("main"); got != (window.Frame{Function: "main", File: "/walk"}) {
		t.Errorf("an exported function is %v", got)
	}
	run(t, "objcopy", "--only-keep-debug", full, debugFile)
	if got := nameOf("recurse"); got != (window.Frame{Function: "recurse", File: "/walk"}) {
		t.Errorf("with a debug file it is %v", got)
	}
	must(t, os.Remove(debugFile))
	must(t, unix.Mkfifo(debugFile, 0o644))
	if _, unnamed := nameOf("recurse").Unnamed(); !unnamed {
		t.Error("a FIFO has named a function")
	}
}

func TestProcessThatHasGoneIsNamedFromItsFiles(t *testing.T) {
	p := trace(t, compile(t), "1")
	store := newStore(t)
	parent := store.Empty(noSuchProcess)
	for _, m := range p.mappings() {
		parent.Map(m)
	}
	child := parent.Fork(noSuchProcess + 1)
	parent.Close()
	for range 2 {
		if stack := folded(framesOf(child, p.snapshot(4096))); !strings.HasSuffix(stack, ";main;recurse;recurse;") || store.Held() == 0 {
			t.Errorf("the stack is %s, with %d bytes held", stack, store.Held())
		}
		if store.Release(); store.Held() != 0 {
			t.Errorf("%d bytes are held after Release", store.Held())
		}
	}
}

func TestReplacedFileIsNotMistakenForTheOld(t *testing.T) {
	path, other := compile(t), compile(t, "-O0", "-Drecurse=renamed")
	p := trace(t, path, "1")
	store, mappings := newStore(t), p.mappings()
	must(t, os.Rename(other, path))
	if stack := folded(framesOf(store.Open(p.pid), p.snapshot(4096))); !strings.HasSuffix(stack, ";main;recurse;recurse;") {
		t.Errorf("a process whose program was deleted is at %s", stack)
	}
	gone := store.Empty(noSuchProcess)
	for _, m := range mappings {
		gone.Map(m)
	}
	if frame := nameAt(gone, p.snapshot(0).PC); !strings.HasPrefix(frame.Function, "walk+0x") {
		t.Errorf("once nothing leads to the file, its code is %v", frame)
	}
}

func TestFileRewrittenInPlaceIsReadAgain(t *testing.T) {
	path, store := filepath.Join(t.TempDir(), "a.out"), newStore(t)
	for _, name := range []string{"first", "second_and_much_longer"} {
		copyFile(t, compile(t, "-Drecurse="+name), path)
		space := store.Empty(noSuchProcess)
		space.Map(mappingOf(t, path))
		if got := nameAt(space, functionsOf(t, path)[name]); got.Function != name {
			t.Errorf("%s is named %v", name, got)
		}
		space.Close()
	}
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	for _, entry := range entries {
		if target, _ := os.Readlink("/proc/self/fd/" + entry.Name()); target == path {
			t.Error("the file is kept open")
		}
	}
}

func TestLargeProgramsStayWithinTheBudget(t *testing.T) {
	node, err := filepath.EvalSymlinks(rig.Need(t, "node"))
	must(t, err)
	store, folder := newStore(t), t.TempDir()
	// Each path is an image of its own.
	for i := range maxImages + 8 {
		link := filepath.Join(folder, hex.EncodeToString([]byte{byte(i >> 8), byte(i)}))
		must(t, os.Symlink(node, link))
		space := store.Empty(noSuchProcess)
		space.Map(mappingOf(t, link))
		space.IsGo()
		for pc := uint64(0); i%20 == 0 && pc < 40<<20; pc += 39973 {
			snapshot := Snapshot{Registers: Registers{PC: pc}}
			if framesOf(space, &snapshot); store.Held() > 8<<20 {
				t.Fatalf("%d bytes are held", store.Held())
			}
		}
	}
	t.Logf("%d bytes are held, %d of them in indexes", store.Held(), store.indexBytes)
}

// FuzzFile changes some bytes of a real program and cuts it short, since random input would seldom get past the header.
func FuzzFile(f *testing.F) {
	var programs [][]byte
	golang := filepath.Join(f.TempDir(), "gowalk")
	f.Setenv("CGO_ENABLED", "0")
	run(f, "go", "build", "-ldflags=-s -w", "-o", golang, "./testdata/gowalk")
	for _, path := range []string{compile(f), compile(f, "-Wl,--no-eh-frame-hdr"), golang} {
		data, err := os.ReadFile(path)
		must(f, err)
		programs = append(programs, data)
	}
	for i := range uint32(24) {
		f.Add(uint8(i), i*i*i*97, i%4*5000, i*11, []byte("\xff\xff\xff\x7f\x80\x80\x0f\x10\xff"))
	}
	path := filepath.Join(f.TempDir(), "fuzzed")
	f.Fuzz(func(t *testing.T, which uint8, at, cut, stride uint32, patch []byte) {
		data := append([]byte(nil), programs[int(which)%len(programs)]...)
		for i, b := range patch {
			data[(int(at)+i*(1+int(stride)))%len(data)] = b
		}
		must(t, os.WriteFile(path, data[:len(data)-int(cut)%len(data)], 0o644))
		store := newStore(t)
		space := store.Empty(noSuchProcess)
		space.Map(mappingOf(t, path))
		snapshot := Snapshot{}
		for pc := 0x1000; pc < len(data)/3; pc += len(data)/1000 + 1 {
			snapshot.Stack = le.AppendUint64(snapshot.Stack, uint64(pc))
		}
		snapshot.Set(SP, 0x10000)
		for stack := snapshot.Stack; len(stack) > 0; stack = stack[8:] {
			if snapshot.PC = le.Uint64(stack); len(stack) < len(snapshot.Stack)/2 {
				snapshot.Set(FP, 0x10040)
			}
			if frames := framesOf(space, &snapshot); len(frames) == 0 || frames[0].Function == "" || store.Held() > 8<<20 {
				t.Fatalf("at %#x the stack is %q, with %d bytes held", snapshot.PC, folded(frames), store.Held())
			}
		}
	})
}
