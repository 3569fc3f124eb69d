package compat

import (
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/rig"
)

// The forms in which a sample holds its run.
const (
	ringForm       = "ring"
	stdoutForm     = "stdout"
	sqliteForm     = "sqlite"
	bufferForm     = "buffer"
	clickHouseForm = "clickhouse"
)

var forms = []string{ringForm, stdoutForm, sqliteForm, bufferForm, clickHouseForm}

// sample is the folder of what one release stored of one run. It never changes.
type sample string

func (s sample) path(parts ...string) string {
	return filepath.Join(string(s), filepath.Join(parts...))
}

func (s sample) read(t *testing.T, parts ...string) string {
	t.Helper()
	file, err := os.Open(s.path(parts...))
	must(t, err)
	defer file.Close()
	var in io.Reader = file
	if strings.HasSuffix(file.Name(), ".gz") {
		in, err = gzip.NewReader(file)
		must(t, err)
	}
	text, err := io.ReadAll(in)
	must(t, err)
	return string(text)
}

func TestEverySampleOpensWhole(t *testing.T) {
	folders, _ := filepath.Glob("testdata/samples/*") // the pattern is valid
	if len(folders) == 0 {
		t.Fatal("there is no sample")
	}
	servers := &lazyServer{owner: t}
	for _, folder := range folders {
		for _, form := range forms {
			t.Run(filepath.Base(folder)+"/"+form, func(t *testing.T) { sample(folder).check(t, form, servers) })
		}
	}
}

func (s sample) check(t *testing.T, form string, servers *lazyServer) {
	t.Helper()
	shared, own := s.open(t, form, servers)
	for _, name := range []string{"missing", "corrupt", "unfinished"} {
		if count := shared["report delivery."+name]; count != "0" {
			t.Errorf("%s: %q are %s", form, count, name)
		}
	}
	recorded := parseFigures(s.read(t, "figures", "shared.txt.gz") + s.read(t, "figures", form+".txt"))
	maps.Copy(shared, own)
	if lines := shared.differences(recorded); len(lines) > 0 {
		t.Errorf("%s: %d of %d figures differ:\n%s", form, len(lines), len(recorded), strings.Join(lines[:min(len(lines), 20)], "\n"))
	}
}

// open reads a form as a user would. A store is copied first.
func (s sample) open(t *testing.T, form string, servers *lazyServer) (shared, own figures) {
	t.Helper()
	config := collector.Config{Data: t.TempDir(), Now: s.clock(t)}
	switch form {
	case ringForm:
		return readFigures(t, s.path("ring"))
	case stdoutForm:
		return readFigures(t, s.path("stdout.log"))
	case sqliteForm:
		must(t, os.WriteFile(filepath.Join(config.Data, "sandprof.db"), []byte(s.read(t, "sandprof.db.gz")), 0o600))
	case bufferForm:
		must(t, os.CopyFS(filepath.Join(config.Data, "clickhouse", "buffer"), os.DirFS(s.path("buffer"))))
		config.ClickHouse = []string{servers.newDatabase(t).url()}
	case clickHouseForm:
		d := servers.newDatabase(t)
		s.restore(t, d)
		config.ClickHouse = []string{d.url()}
	}
	c := serve(t, config)
	shared, own = readFigures(t, c.url)
	own.addStore(t, c)
	return shared, own
}

// clock goes on from the sample's own time, so that its windows never expire.
func (s sample) clock(t *testing.T) func() time.Time {
	t.Helper()
	recorded, err := time.Parse(time.RFC3339, strings.TrimSpace(s.read(t, "time.txt")))
	must(t, err)
	began := time.Now()
	return func() time.Time { return recorded.Add(time.Since(began)) }
}

// restore makes the tables as they were, not as this release would.
func (s sample) restore(t *testing.T, d database) {
	t.Helper()
	for statement := range strings.Lines(s.read(t, "clickhouse", "tables.sql")) {
		d.query(t, statement, "")
		table := strings.Fields(statement)[2]
		d.query(t, "INSERT INTO "+table+" FORMAT TabSeparated", s.read(t, "clickhouse", table+".tsv.gz"))
	}
}

// lazyServer starts one ClickHouse for all the subtests that need it, so that only those are skipped without it.
type lazyServer struct {
	owner     *testing.T
	url       string
	databases int
}

func (l *lazyServer) newDatabase(t *testing.T) database {
	t.Helper()
	if rig.Need(t, "clickhouse-server"); l.url == "" {
		shards, err := rig.LaunchClickHouse(l.owner.TempDir(), 1)
		must(t, err)
		l.owner.Cleanup(func() { _ = shards.Close() }) // a native process has nothing to remove
		l.url = shards[0].URL
	}
	l.databases++
	d := database{l.url, "sample" + strconv.Itoa(l.databases)}
	database{l.url, "default"}.query(t, "CREATE DATABASE "+d.name, "")
	return d
}

type database struct{ server, name string }

func (d database) url() string { return d.server + "/" + d.name }

func (d database) query(t *testing.T, sql, rows string) string {
	t.Helper()
	status, answer := request(t, http.MethodPost, d.server+"/?"+url.Values{"database": {d.name}, "query": {sql}}.Encode(), rows)
	if status != http.StatusOK {
		t.Fatalf("%s: %s", sql, answer)
	}
	return answer
}
