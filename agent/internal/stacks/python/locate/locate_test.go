package locate

import (
	"debug/elf"
	"fmt"
	"hash/maphash"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
)

func readMaps(t *testing.T, text string) (objects []string, stackEnd uint64) {
	path := filepath.Join(t.TempDir(), "maps")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	reader := mapsReader{seed: maphash.MakeSeed()}
	if err := reader.read(path, func(o *object) { objects = append(objects, fmt.Sprintf("%x %s", o.base, o.path)) }); err != nil {
		t.Fatal(err)
	}
	return objects, reader.stackEnd
}

func TestMaps(t *testing.T) {
	objects, stackEnd := readMaps(t, `00400000-0041f000 r--p 00000000 00:16 4        /opt/my python (deleted)
0041f000-006cf000 r-xp 0001f000 00:16 4        /opt/my python (deleted)
00940000-00a7f000 rw-p 0053f000 00:16 4        /opt/my python (deleted)
`+strings.Repeat("00a7f000-00ac4000 rw-p 00000000 00:00 0 \n", 1000)+
		`7f00000000-7f00001000 r--p 00000000 00:16 5 /`+strings.Repeat("long", 5000)+`
7f10000000-7f10001000 r--p 00000000 00:16 6    /small.so
7f10001000-7f10002000 r-xp 00000000 00:16 6    /small.so
7f10002000-7f10003000 rw-p 00000000 00:16 6    /small.so
7f20000000-7f20400000 r--p 00000000 00:16 7    /half-loaded.so
7f30000000-7f30400000 rw-s 00000000 00:05 8    /dev/device
7f40000000-7f40014000 r--p 00000000 00:16 9    /lib/ld-musl-x86_64.so.1
7f40014000-7f40015000 rw-p 00094000 00:16 9    /lib/ld-musl-x86_64.so.1
7ffc000000-7ffc800000 rw-p 00000000 00:00 0    [stack]
`)
	want := []string{"400000 /opt/my python (deleted)", "7f10000000 /small.so", "7f40000000 /lib/ld-musl-x86_64.so.1"}
	if !slices.Equal(objects, want) || stackEnd != 0x7ffc800000 {
		t.Errorf("got %q and stack end %x", objects, stackEnd)
	}
}

func fromBytes(data []byte) readFunc {
	return func(into []byte, offset uint64) error {
		if copy(into, data[min(offset, uint64(len(data))):]) < len(into) {
			return errHole
		}
		return nil
	}
}

// library returns the path of a shared object that defines a hundred symbols and imports one.
func library(t testing.TB, hashStyle string) string {
	var source strings.Builder
	source.WriteString(`extern int imported; int *user = &imported; __attribute__((section(".PyRuntime"))) int placed = 1;`)
	for i := range 100 {
		fmt.Fprintf(&source, "int a_rather_long_name_%d = 1;", i)
	}
	path := filepath.Join(t.TempDir(), "library.so")
	compile := exec.Command(rig.Need(t, "cc"), "-shared", "-fPIC", "-nostdlib", "-s", "-Wl,--hash-style="+hashStyle, "-o", path, "-xc", "-")
	compile.Stdin = strings.NewReader(source.String())
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

func TestLookupsAgreeWithDebugELF(t *testing.T) {
	for _, style := range []string{"gnu", "sysv"} {
		t.Run(style, func(t *testing.T) {
			path := library(t, style)
			reference, err := elf.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer reference.Close()
			symbols, _ := reference.DynamicSymbols()
			data, _ := os.ReadFile(path)
			image, err := openELF(fromBytes(data), 0)
			if err != nil || len(symbols) < 100 {
				t.Fatalf("%d symbols, %v", len(symbols), err)
			}
			for _, symbol := range append(symbols, elf.Symbol{Name: "a_rather_long_name_"}) {
				if got := image.symbol(symbol.Name); got != symbol.Value {
					t.Errorf("%s is at %x, want %x", symbol.Name, got, symbol.Value)
				}
			}
			if got, want := image.section(".PyRuntime", fromBytes(data)), reference.Section(".PyRuntime").Addr; got != want {
				t.Errorf("the section is at %x, want %x", got, want)
			}
		})
	}
}

func FuzzELF(f *testing.F) {
	for _, style := range []string{"gnu", "sysv"} {
		data, err := os.ReadFile(library(f, style))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		total := 0
		read := func(into []byte, offset uint64) error {
			total += len(into)
			return fromBytes(data)(into, offset)
		}
		if image, err := openELF(read, 0); err == nil {
			image.symbol("a_rather_long_name_7")
			image.section(".PyRuntime", read)
		}
		if total > 64<<10 {
			t.Fatalf("%d bytes were read", total)
		}
	})
}
