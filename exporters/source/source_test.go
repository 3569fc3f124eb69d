package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sandprof/sandprof/exporters/file"
	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run is one stream as each export wrote it.
type run struct {
	dir       string
	ring, log []byte
	sum       windowtest.Sum
}

func newRun(t testing.TB, dir string, seed uint64) run {
	r, agent := run{dir: dir}, windowtest.NewAgent(t, seed)
	files, err := file.Open(dir, agent.Stream(), file.DefaultMaxBytes)
	must(t, err)
	log := bytes.NewBufferString("starting\n")
	for _, w := range []windowtest.Stored{agent.Busy(5), agent.Idle(time.Minute), agent.Busy(150, windowtest.Last)} {
		must(t, errors.Join(files.Export(w.Window, w.Record), stdout.New(log).Export(w.Window, w.Record)))
		r.ring = append(r.ring, w.Record...)
		r.sum.Add(w.Window)
	}
	must(t, files.Close())
	r.log = log.Bytes()
	return r
}

func saved(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "saved")
	must(t, os.WriteFile(path, data, 0o644))
	return path
}

func gzipped(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, err := writer.Write(data)
	must(t, errors.Join(err, writer.Close()))
	return out.Bytes()
}

func tarred(t testing.TB, dir string) []byte {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	must(t, errors.Join(writer.AddFS(os.DirFS(dir)), writer.Close()))
	return out.Bytes()
}

func sumOf(c *Contents) (sum windowtest.Sum) {
	for _, stream := range window.Resolve(c.Windows) {
		sum.Add(stream.Windows...)
	}
	return sum
}

func zipped(t *testing.T, dir string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	must(t, errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()))
	return out.Bytes()
}

func TestEverySourceGivesTheSame(t *testing.T) {
	r := newRun(t, t.TempDir(), 1)
	link, pipe := filepath.Join(t.TempDir(), "link"), filepath.Join(t.TempDir(), "pipe")
	must(t, errors.Join(os.Symlink(r.dir, link), syscall.Mkfifo(pipe, 0o644)))
	go func() { _ = os.WriteFile(pipe, r.log, 0o644) }()
	// The log is rotated before its last record's last line.
	at := bytes.LastIndex(r.log, []byte("\n{"))
	older := saved(t, gzipped(t, r.log[:at]))
	newer := older + ".log"
	must(t, os.WriteFile(newer, r.log[at:], 0o644))
	for name, paths := range map[string][]string{
		"folder":               {r.dir},
		"link to a folder":     {link},
		"named pipe":           {pipe},
		"ring file":            {saved(t, r.ring)},
		"log":                  {saved(t, r.log)},
		"folder of logs":       {filepath.Dir(saved(t, r.log))},
		"gzipped ring":         {saved(t, gzipped(t, r.ring))},
		"gzipped log":          {saved(t, slices.Concat(gzipped(t, r.log[:999]), gzipped(t, r.log[999:])))},
		"padded gzip":          {saved(t, slices.Concat(gzipped(t, r.log[:999]), make([]byte, 99), gzipped(t, r.log[999:]), make([]byte, 1e5)))},
		"zstd":                 {saved(t, zstd.EncodeTo(nil, r.log))},
		"rotated":              {newer, older},
		"rotated, in a folder": {filepath.Dir(older)},
		"cut, and whole":       {saved(t, r.log[:len(r.log)-9]), newer, "-"},
		"archives in a zip":    {saved(t, zipped(t, filepath.Dir(saved(t, gzipped(t, tarred(t, filepath.Dir(saved(t, gzipped(t, r.log)))))))))},
		"archive":              {saved(t, gzipped(t, tarred(t, r.dir)))},
		"zip":                  {saved(t, zipped(t, r.dir))},
		"standard input":       {"-"},
		"all at once":          {r.dir, "-", saved(t, r.ring), "-"},
	} {
		got, err := Reader{Stdin: bytes.NewReader(r.log)}.Read(paths)
		if err != nil || got.Corrupt != 0 || sumOf(got) != r.sum {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestNestedFoldersWithoutLinksOrPipes(t *testing.T) {
	top, outside := t.TempDir(), newRun(t, t.TempDir(), 3)
	a, b := newRun(t, filepath.Join(top, "a"), 1), newRun(t, filepath.Join(top, "deep", "b"), 2)
	must(t, errors.Join(
		os.Symlink(outside.dir, filepath.Join(top, "folder")),
		os.Symlink(saved(t, outside.log), filepath.Join(a.dir, "log")),
		os.Symlink(top, filepath.Join(top, "loop")),
		syscall.Mkfifo(filepath.Join(a.dir, "pipe.spw"), 0o644),
		os.WriteFile(filepath.Join(top, "program"), []byte("\x7fELF \xf5SPW sp1. text"), 0o644),
	))
	got, err := Reader{}.Read([]string{top})
	if err != nil || got.Corrupt != 0 || sumOf(got).CPU != a.sum.CPU+b.sum.CPU {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDamageIsCountedOnce(t *testing.T) {
	r := newRun(t, t.TempDir(), 1)
	packed := gzipped(t, r.log)
	for name, data := range map[string][]byte{
		"torn ring":      r.ring[:len(r.ring)-9],
		"damaged start":  r.ring[9:],
		"torn log":       r.log[:len(r.log)-9],
		"cut gzip":       packed[:len(packed)-500],
		"cut in archive": tarred(t, r.dir)[:len(r.ring)],
	} {
		got, err := (Reader{Stdin: bytes.NewReader(data)}).Read([]string{"-"})
		if err != nil || got.Corrupt != 1 || len(got.Windows) != 2 {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameThePathAndTheCause(t *testing.T) {
	record := windowtest.NewAgent(t, 1).Busy(1).Record
	newer := slices.Clone(record)
	newer[8]++
	binary.LittleEndian.PutUint32(newer[4:], crc32.ChecksumIEEE(newer[8:]))
	good, links, nested := saved(t, record), t.TempDir(), record
	must(t, os.Symlink(good, filepath.Join(links, "pod.log")))
	for range maxNesting + 1 {
		nested = gzipped(t, nested)
	}
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"):       "%: no such file or directory",
		t.TempDir():                                "%: no windows in this folder",
		saved(t, nil):                              "%: empty",
		saved(t, []byte("hello\n")):                "%: no windows found",
		saved(t, record[:50]):                      "%: no intact window, and 1 damaged",
		saved(t, append(newer, record...)):         "%: written by a newer sandprof: format version 2",
		saved(t, []byte("\xfd7zXZ")):               "%: compressed with xz; unpack it first",
		saved(t, []byte("LPKSHHRH")):               "%: one of journald's own files; read it with: journalctl",
		filepath.Dir(saved(t, []byte("\xfd7zXZ"))): "%: no windows in this folder, in which one file was passed over: compressed with xz",
		links:            "%: no windows in this folder, in which one file was passed over: a link",
		saved(t, nested): "%: packed more than 5 times over",
		saved(t, []byte(`job[7]: {"sandprof":"sp1.AAAAAAAA.1.7.9VNQ…`)):       "%: no intact window, and 1 damaged: its lines are cut short",
		saved(t, []byte("MESSAGE=[3.9K blob data]\n")):                        "%: no windows found: journalctl hid",
		saved(t, []byte(`{"sandprof":"summary","id":"a"}`)):                   "%: no windows found: it has a run's summary",
		saved(t, gzipped(t, record)[:12]):                                     "%: the archive is cut short",
		"http://user:secret@127.0.0.1:1/":                                     "http://127.0.0.1:1: the connection was refused",
		"ftp://user:secret@127.0.0.1/":                                        "a URL: it must look like",
		"localhost:4318":                                                      "%: no such file; for a collector, write http://localhost:4318",
		saved(t, append([]byte("SQLite format 3\x00"), record...)):            "%: a database; if it is a collector's",
		filepath.Dir(saved(t, append([]byte("\x37\x7f\x06\x82"), record...))): "%: no windows in this folder, in which one file was passed over: a database",
		saved(t, []byte("\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00")):              "%: compressed with a window of over 128 MiB",
		"two\nlines": `"two\nlines": no such file`,
		"-":          "standard input: empty",
	} {
		want = strings.Replace(want, "%", path, 1)
		if _, err := (Reader{Stdin: strings.NewReader("")}).Read([]string{good, path}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAProfileIsTheSameHoweverItsTextWasSaved(t *testing.T) {
	const folded = "main;parse 30\nmain;draw 70\n"
	packer := exec.Command(rig.Need(t, "bzip2"), "-1")
	packer.Stdin = strings.NewReader(folded)
	packed, err := packer.Output()
	must(t, err)
	var sandboxes []string
	for _, text := range []string{
		folded, string(packed), strings.ReplaceAll(folded, "\n", "\r"), folded + "\x00\x00\x00", "\ufeff" + folded,
		"\xff\xfe" + strings.Join(strings.Split(folded, ""), "\x00") + "\x00",
	} {
		got, err := Reader{}.Read([]string{saved(t, []byte(text))})
		if err != nil || sumOf(got).CPU != time.Second {
			t.Fatalf("%q: got %+v, %v", text, got, err)
		}
		sandboxes = append(sandboxes, got.Windows[0].Sandbox.ID)
	}
	if len(slices.Compact(sandboxes)) != 1 {
		t.Errorf("copies would count as %q", sandboxes)
	}
}

func TestStacksAreFoldedToFitInMemory(t *testing.T) {
	const budget = 200 << 10
	c, agent := newCollector(budget), windowtest.NewAgent(t, 1)
	var want windowtest.Sum
	for range 10 {
		w := agent.Busy(200)
		c.add(w.Record)
		want.Add(w.Window)
	}
	if got := sumOf(&c.Contents); got != want || c.stackBytes > budget || c.maxStacks >= 100 || c.maxStacks < 8 {
		t.Errorf("%d bytes at %d stacks\ngot  %+v\nwant %+v", c.stackBytes, c.maxStacks, got, want)
	}
}

func FuzzRead(f *testing.F) {
	dir := f.TempDir()
	r := newRun(f, dir, 1)
	for _, seed := range [][]byte{r.ring[:1500], r.log[:2000], gzipped(f, r.log[:2000]), tarred(f, dir)[:2000]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := (Reader{Stdin: bytes.NewReader(data)}).Read([]string{"-"})
		if err != nil && strings.Contains(err.Error(), "\n") || err == nil && len(window.Resolve(got.Windows)) == 0 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
