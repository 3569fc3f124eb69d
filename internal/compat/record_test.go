//go:build release

package compat

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/exporters/source"
	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/window"
)

var sampleName = flag.String("sample", "", "record a sample under this name")

// TestRecordASample is make sample. It runs one workload in a container, and keeps each form in which that was stored.
func TestRecordASample(t *testing.T) {
	if *sampleName == "" {
		t.Skip("make sample runs it")
	} else if host, _ := os.Hostname(); host != "node" {
		t.Fatal("a collector stores its host's name, so run this through make sample")
	}
	s, servers := sample(filepath.Join("testdata", "samples", *sampleName)), &lazyServer{owner: t}
	must(t, os.Mkdir(string(s), 0o755))
	t.Cleanup(func() {
		if t.Failed() {
			must(t, os.RemoveAll(string(s)))
		}
	})

	box, data, tables := rig.New(t, rig.Runc), t.TempDir(), servers.newDatabase(t)
	log := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(log, nil, 0o600))
	embedded := collector.Config{Probe: true, ProbeUnder: os.Getpid(), Detail: time.Second}
	shared := embedded
	embedded.Data, embedded.Ingest = data, []string{"unix://" + box.Dir + "/socket"}
	shared.ClickHouse, shared.Watch = []string{tables.url()}, []string{log}
	collectors := []served{serve(t, embedded), serve(t, shared)}

	output := runJob(t, box)
	must(t, os.WriteFile(log, []byte(output), 0o600))
	s.write(t, output, "stdout.log")
	must(t, os.CopyFS(s.path("ring"), os.DirFS(filepath.Join(box.Dir, "ring"))))
	for _, c := range collectors {
		until(t, "the windows are rolled up and summed", func() bool { return c.hasSettled(t) })
		c.stop()
	}
	s.write(t, sample(data).read(t, "sandprof.db"), "sandprof.db.gz")
	s.dump(t, tables)
	s.recordBuffer(t)
	s.checkContents(t)
	s.write(t, time.Now().Add(time.Second).UTC().Format(time.RFC3339)+"\n", "time.txt")

	// The log has each window as it was closed, and every other form must show the same.
	figures, _ := s.open(t, stdoutForm, servers)
	s.write(t, figures.String(), "figures", "shared.txt.gz")
	for _, form := range forms {
		_, own := s.open(t, form, servers)
		s.write(t, own.String(), "figures", form+".txt")
		s.check(t, form, servers)
	}
}

// runJob returns the container's log. Nothing listens for the Pyroscope export, so that the ring has a due file.
func runJob(t *testing.T, box *rig.Sandbox) string {
	t.Helper()
	box.Name = "sample"
	sample(box.Dir).write(t, sample("testdata").read(t, "sample_job.py"), "job.py")
	result := box.Run(t, "sh", "-ec", `mkdir /app; cp job.py /app
		exec sandprof-agent run --id sample --label team=ml --rate 200 --out ring --max-disk 256KiB --export stdout \
			--endpoint "unix://$PWD/socket" --pyroscope http://127.0.0.1:4040 -- python3 /app/job.py`)
	if result.Code != 3 {
		t.Fatalf("the job ended with %d: %s", result.Code, result.Stderr)
	}
	return result.Stdout
}

// hasSettled reports whether the agent's stream and the host's have ended, the agent's has a block, and the full pass is over.
func (c served) hasSettled(t *testing.T) bool {
	t.Helper()
	contents, err := source.Reader{}.Read([]string{c.url})
	if err != nil {
		return false
	}
	for _, fromHost := range []bool{false, true} {
		own := slices.DeleteFunc(slices.Clone(contents.Windows), func(w *window.Window) bool { return (w.Host != nil) != fromHost })
		if !slices.ContainsFunc(own, func(w *window.Window) bool { return w.Last }) || !fromHost && !slices.ContainsFunc(own, isBlock) {
			return false
		}
	}
	var fleet struct{ Pending map[string]int }
	must(t, json.Unmarshal([]byte(c.get(t, "/api/v1/fleet")), &fleet))
	return fleet.Pending["figures"]+fleet.Pending["findings"] == 0
}

func isBlock(w *window.Window) bool { return w.Merged > 1 }

func (s sample) dump(t *testing.T, d database) {
	t.Helper()
	var statements strings.Builder
	for table := range strings.FieldsSeq(d.query(t, "SHOW TABLES", "")) {
		statements.WriteString(strings.Replace(d.query(t, "SHOW CREATE TABLE "+table+" FORMAT TabSeparatedRaw", ""), d.name+".", "", 1))
		s.write(t, d.query(t, "SELECT * FROM "+table+" FORMAT TabSeparated", ""), "clickhouse", table+".tsv.gz")
	}
	s.write(t, statements.String(), "clickhouse", "tables.sql")
}

// recordBuffer gives the log to a collector whose server has gone.
func (s sample) recordBuffer(t *testing.T) {
	t.Helper()
	shards, data := rig.StartClickHouse(t, 1), t.TempDir()
	c := serve(t, collector.Config{Data: data, ClickHouse: shards.URLs()})
	shards[0].Kill()
	run(t, "sandprof", "import", "--to", c.url, s.path("stdout.log"))
	c.stop()
	must(t, os.CopyFS(s.path("buffer"), os.DirFS(filepath.Join(data, "clickhouse", "buffer"))))
}

// checkContents refuses a sample that lacks what it is there to show.
func (s sample) checkContents(t *testing.T) {
	t.Helper()
	ring, err := source.Reader{}.Read([]string{s.path("ring")})
	must(t, err)
	switch {
	case !slices.ContainsFunc(ring.Windows, isBlock) || len(ring.Backlogs) == 0:
		t.Error("the ring has no block, or no due file")
	case !regexp.MustCompile(`"sp1\.[\w-]+\.2\.`).MatchString(s.read(t, "stdout.log")):
		t.Error("the log has no window of several lines")
	}
}

func (s sample) write(t *testing.T, text string, parts ...string) {
	t.Helper()
	path, contents := s.path(parts...), []byte(text)
	if strings.HasSuffix(path, ".gz") {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, _ = packer.Write(contents) // Close reports it
		must(t, packer.Close())
		contents = packed.Bytes()
	}
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, contents, 0o644))
}
