package native

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestMapReplacesWhatItCovers(t *testing.T) {
	space := NewStore("").Empty(1)
	for _, m := range []Mapping{
		{Start: 10, End: 50, Offset: 100, Path: "/a"}, {Start: 20, End: 30, Path: "/b"},
		{Start: 60, End: 70}, {Start: 50, End: 60, Path: "//anon"}, {Start: 70, End: 80, Path: "[anon:code]"}, {Start: 9, End: 9, Path: "/empty"},
	} {
		space.Map(m)
	}
	want := []Mapping{{Start: 10, End: 20, Offset: 100, Path: "/a"}, {Start: 20, End: 30, Path: "/b"}, {Start: 30, End: 50, Offset: 120, Path: "/a"}, {Start: 50, End: 80}}
	if !slices.EqualFunc(space.mappings, want, func(a mapping, b Mapping) bool { return a.Mapping == b }) {
		t.Errorf("mappings are %v, want %v", space.mappings, want)
	}
}

func TestMappingsAreReadAgainButNotTooOften(t *testing.T) {
	root, now := t.TempDir(), time.Unix(1, 0)
	store := NewStore(root)
	store.now = func() time.Time { return now }
	space := store.Open(1)
	for _, step := range []struct {
		after      time.Duration
		maps, want string
	}{
		{0, "1000-2000 r--p 00000000 08:01 5 /data\n", ""},
		{minReadGap / 2, "1000-2000 r-xp 00000000 08:01 5      /my lib.so (deleted)\n", ""},
		{minReadGap, "1000-2000 r-xp 00000000 08:01 5      /my lib.so (deleted)\n", "/my lib.so"},
		{maxReadGap, "", "/my lib.so"},
		{maxReadGap, "1000-2000 r-xp 00000000 08:01 6 /other.so\n", "/other.so"},
	} {
		_ = os.Mkdir(filepath.Join(root, "1"), 0o755)
		if err := os.WriteFile(filepath.Join(root, "1/maps"), []byte(step.maps), 0o644); err != nil {
			t.Fatal(err)
		}
		now = now.Add(step.after)
		if space.refresh(); space.PathAt(0x1800) != step.want {
			t.Errorf("with %q the path is %q, want %q", step.maps, space.PathAt(0x1800), step.want)
		}
	}
}

var readableNames = map[string]string{
	"malloc":                                        "malloc",
	"_ZN2v88internal4Heap14CollectGarbageEi":        "v8::internal::Heap::CollectGarbage",
	"_ZNSt6vectorIiSaIiEE9push_backERKi":            "std::vector<int, std::allocator<int> >::push_back",
	"_ZN4core3fmt5write17h0123456789abcdefE":        "core::fmt::write",
	"_ZN4core3fmt5write17h0123456789abcdefE.llvm.7": "core::fmt::write",
	"_RNvNtCs1234_4core3fmt5write":                  "core::fmt::write",
	"_Znot a name":                                  "_Znot a name",
}

func TestReadable(t *testing.T) {
	for symbol, want := range readableNames {
		if got := readable(symbol); got != want {
			t.Errorf("%s reads as %q, want %q", symbol, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for symbol := range readableNames {
		f.Add(symbol)
	}
	f.Add("_Z1fI" + strings.Repeat("P", 2000) + "iEv")
	f.Add("7f00-7f10 r-xp 00001000 fe:01 77   /usr/lib/libc.so.6")
	f.Add("0 0x0 0x1 0x2 0x3 0x4 0x5 0x7ffd 0x7f01\n")
	f.Fuzz(func(t *testing.T, text string) {
		if name := readable(text); len(name) > 1<<nameBits || !utf8.ValidString(name) {
			t.Errorf("%q reads as %q", text, name)
		}
		if m, ok := parseMapping([]byte(text)); ok && !strings.HasSuffix(text, m.Path) {
			t.Errorf("%q has the path %q", text, m.Path)
		}
		var registers Registers
		if _, ok := parseSystemCall([]byte(text), &registers); ok && len(strings.Fields(text)) < 3 {
			t.Errorf("%q is taken for a sleeping thread", text)
		}
	})
}
