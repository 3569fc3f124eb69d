package proc

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParseStat(t *testing.T) {
	const line = "2 (a) R (b) S 1 7 1 0 -1 4194304 30 0 4 0 112 20 5 6 20 -5 2 0 25 231944192 100 18446744073709551615 4096 8192 65536 0 0\n"
	got, err := ParseStat([]byte(line))
	want := Stat{
		Name: []byte("a) R (b"), State: 'S', Parent: 1, Group: 7, Faults: 34, Threads: 2, Started: 25, Image: 4096 ^ 65536,
		CPU: 1320 * time.Millisecond, ChildCPU: 110 * time.Millisecond, RSS: 100 * int64(os.Getpagesize()),
	}
	if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for _, bad := range []string{"", "2 (a", "2 (a) S", line[:60]} {
		if _, err := ParseStat([]byte(bad)); err == nil {
			t.Errorf("%q gave no error", bad)
		}
	}
}

func TestField(t *testing.T) {
	const text = "SwapCached: 9 kB\nCached:\t  12 kB\nfile_mapped 5\nfile 7\nlimit max\n"
	for key, want := range map[string]int64{"Cached": 12 << 10, "file": 7} {
		if got, ok := Field([]byte(text), key); !ok || got != want {
			t.Errorf("%s is %d, %v; want %d", key, got, ok, want)
		}
	}
	for _, key := range []string{"Swap", "limit"} {
		if got, ok := Field([]byte(text), key); ok {
			t.Errorf("%s is %d, want none", key, got)
		}
	}
}

func TestParseSmapsClassesMappings(t *testing.T) {
	var smaps strings.Builder
	want := Smaps{Patched: 7 << 10}
	for i, m := range []struct {
		line  string
		class Class
	}{
		{"00400000-0041f000 r--p 00000000 00:16 4     /usr/bin/my python (deleted)", ClassFile},
		{"00a85000-00aca000 rw-p 00000000 00:00 0", ClassAnonymous},
		{"01000000-01200000 rw-p 00000000 00:00 0     [heap]", ClassHeap},
		{"7f0000000000-7f0000021000 rw-p 00000000 00:00 0 ", ClassHeap},
		{"7f0000021000-7f0004000000 ---p 00000000 00:00 0 ", ClassAnonymous},
		{"7f0005000000-7f0005001000 ---p 00000000 00:00 0 ", ClassAnonymous},
		{"7f0005001000-7f0005801000 rw-p 00000000 00:00 0 ", ClassStack},
		{"7f0006000000-7f0006001000 ---p 00000000 00:00 0 ", ClassAnonymous},
		{"7f0006001000-7f0019402000 rw-p 00000000 00:00 0 ", ClassAnonymous}, // a block joined to a stack
		{"7f0020000000-7f0020100000 rw-p 00000000 00:00 0     [anon:cpython:pymalloc]", ClassAnonymous},
		{"7f0021000000-7f0021100000 rw-s 00000000 00:01 9     /dev/zero (deleted)", ClassShared},
		{"7f0027fff000-7f0028000000 ---p 00000000 00:00 0 ", ClassAnonymous},
		{"7f0028000000-7f002c000000 rw-p 00000000 00:00 0 ", ClassAnonymous}, // a full heap of malloc's
		{"7ffc00000000-7ffc00021000 rw-p 00000000 00:00 0     [stack]", ClassStack},
	} {
		fmt.Fprintf(&smaps, "%s\nRss:  99999 kB\nPss:  %d kB\nPss_Dirty:  1 kB\nAnonymous:  7 kB\nSwapPss:  3 kB\nVmFlags: rd mr\n", m.line, 1<<i)
		want.Usage[m.class] += 1 << i << 10
	}
	if got, err := ParseSmaps(strings.NewReader(smaps.String()), make([]byte, 64)); err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestAMappingThatIsListedAgainCountsOnce(t *testing.T) {
	const smaps = `7f0000000000-7f0000100000 rw-p 00000000 00:00 0
Pss: 1024 kB
7f0000000000-7f0000200000 rw-p 00000000 00:00 0
Pss: 2048 kB
7f0000200000-7f0004000000 ---p 00000000 00:00 0
Pss: 0 kB
7f0010000000-7f0010100000 rw-p 00000000 00:00 0
Pss: 1024 kB
7f0010080000-7f0010200000 rw-p 00000000 00:00 0
Pss: 1536 kB
`
	want := Smaps{Usage: Usage{ClassHeap: 2 << 20, ClassAnonymous: 2 << 20}}
	if got, err := ParseSmaps(strings.NewReader(smaps), nil); err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestListerStartsWhereItIsTold(t *testing.T) {
	lister, err := New("/proc").Lister()
	if err != nil {
		t.Fatal(err)
	}
	defer lister.Close()
	self := os.Getpid()
	pids, err := lister.List(self, nil)
	if err != nil || !slices.Contains(pids, self) || slices.Min(pids) < self-2 {
		t.Errorf("from %d the pids are %v, %v", self, pids, err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add([]byte("2 (a) S 1 7 1 0 -1 0 0 0 0 0 1 2 5 6 20 0 2 0 25 1 100 1 0 0 0 0 0"))
	f.Add([]byte("00400000-0041f000 r--p 00000000 00:16 4 /x\nPss: 4 kB\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if stat, err := ParseStat(text); err == nil && !strings.Contains(string(text), "("+string(stat.Name)+")") {
			t.Errorf("the name %q is not in the text", stat.Name)
		}
		if smaps, _ := ParseSmaps(strings.NewReader(string(text)), nil); smaps.Usage.Total() != 0 && !strings.Contains(string(text), "Pss:") {
			t.Errorf("%v came from no Pss line", smaps)
		}
	})
}
