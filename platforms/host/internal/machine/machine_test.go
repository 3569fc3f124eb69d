package machine

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestHugePagesAndNamesWithSpaces(t *testing.T) {
	got, err := parseMappings(strings.NewReader("a000-c000 rw-s 00000000 00:0f 7     /a b (deleted)\nRss: 0 kB\nShared_Hugetlb: 2 kB\nPrivate_Hugetlb: 6 kB\n"))
	want := Mapping{Start: 0xa000, End: 0xc000, Access: [4]byte([]byte("rw-s")), Name: "/a b (deleted)", Huge: 8 << 10}
	if err != nil || len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSignalsDoNotCutAListShort(t *testing.T) {
	view, err := Open("")
	if err != nil {
		t.Fatal(err)
	}
	before := view.Threads(os.Getpid())
	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			default:
				for _, id := range before {
					_ = syscall.Tgkill(os.Getpid(), id, syscall.SIGURG) // as Go's runtime does
				}
			}
		}
	}()
	for range 300 {
		if now := view.Threads(os.Getpid()); slices.ContainsFunc(before, func(id int) bool { return !slices.Contains(now, id) }) {
			t.Fatalf("the threads were %v, and are %v", before, now)
		}
	}
}

func FuzzKernelText(f *testing.F) {
	f.Add("1 (a) b) S" + strings.Repeat(" 1", 50))
	f.Add("1000-2000 rw-p 0 0:0 0 [heap]\nRss: 4 kB\n")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseProcess(1, []byte(text))
		mappings, _ := parseMappings(strings.NewReader(text))
		for _, m := range mappings {
			if m.End < m.Start {
				t.Errorf("got %+v", m)
			}
		}
	})
}
