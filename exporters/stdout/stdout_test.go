package stdout

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandprof/sandprof/internal/rig"
	"github.com/sandprof/sandprof/internal/windowtest"
)

// writes keeps each write apart.
type writes []string

func (w *writes) Write(data []byte) (int, error) {
	*w = append(*w, string(data))
	return len(data), nil
}

func export(t testing.TB, out io.Writer, windows ...windowtest.Stored) (records []string) {
	exporter := New(out)
	for _, w := range windows {
		if err := exporter.Export(w.Window, w.Record); err != nil {
			t.Error(err)
		}
		records = append(records, string(w.Record))
	}
	return records
}

// scanLog returns the records in a log, sorted.
func scanLog(log string) (records []string, damaged int) {
	scanner := NewScanner(func(record []byte) { records = append(records, string(record)) })
	for part := range slices.Chunk([]byte(log), 777) {
		_, _ = scanner.Write(part)
	}
	damaged = scanner.Finish()
	slices.Sort(records)
	return records, damaged
}

func checkLog(t *testing.T, log string, want []string, wantDamaged int) {
	t.Helper()
	got, damaged := scanLog(log)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) || damaged != wantDamaged {
		t.Errorf("found %d records and %d damaged, want %d and %d", len(got), damaged, len(want), wantDamaged)
	}
}

func TestEachWriteIsOneSmallJSONLine(t *testing.T) {
	var out writes
	w := windowtest.NewAgent(t, 1).Busy(1)
	w.Record = make([]byte, 8<<20)
	export(t, &out, w)
	for _, line := range out {
		if len(line) > 4096 || line[0] != '\n' || strings.Count(line, "\n") != 2 || !json.Valid([]byte(line)) {
			t.Fatalf("a write of %d bytes: %.60q", len(line), line)
		}
	}
	if len(out) > maxParts {
		t.Errorf("the largest record takes %d parts", len(out))
	}
}

func TestAPipeSharedWithAFloodAndOtherAgents(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var writing sync.WaitGroup
	records := make([][]string, 3)
	for i := range records {
		agent := windowtest.NewAgent(t, uint64(i))
		windows := []windowtest.Stored{agent.Busy(800), agent.Busy(1), agent.Busy(800)}
		writing.Go(func() { records[i] = export(t, writer, windows...) })
	}
	// Another process, so that only the pipe keeps writes apart.
	flood := exec.Command("sh", "-c", `i=0; while [ $i -lt 300 ]; do printf '{"sandprof":"sp1.%09000d' $i; i=$((i+1)); done`)
	flood.Stdout = writer
	go func() {
		err := flood.Run()
		writing.Wait()
		if err := errors.Join(err, writer.Close()); err != nil {
			t.Error(err)
		}
	}()
	log, _ := io.ReadAll(reader)
	writing.Wait()
	checkLog(t, string(log), slices.Concat(records...), 0)
}

func TestJQReadsTheSummary(t *testing.T) {
	log := bytes.NewBufferString("a line that the workload never ended")
	export(t, log, windowtest.NewAgent(t, 1).Busy(1))
	log.WriteString("and another")
	if err := New(log).Summary(map[string]any{"cpu": map[string]float64{"total_seconds": 1.5}}); err != nil {
		t.Fatal(err)
	}
	rig.Need(t, "jq")
	for _, recipe := range []string{
		`tail -n1 | jq .cpu.total_seconds`,
		`jq -R 'fromjson? | objects | select(.sandprof == "summary") | .cpu.total_seconds'`,
	} {
		command := exec.Command("sh", "-c", recipe)
		command.Stdin = bytes.NewReader(log.Bytes())
		if got, err := command.CombinedOutput(); err != nil || string(got) != "1.5\n" {
			t.Errorf("%s: %q, %v", recipe, got, err)
		}
	}
}

func TestASummaryFitsOneWriteOrSaysSo(t *testing.T) {
	sized := func(size int) any { return map[string]string{"id": strings.Repeat("x", size-len(`{"id":""}`))} }
	for _, c := range []struct {
		summary any
		want    string
		fails   bool
	}{
		{struct{}{}, `{"sandprof":"summary"}`, false},
		{sized(maxSummaryBytes), `"id":"xxx`, false},
		{sized(maxSummaryBytes + 1), `"error":"the summary has`, true},
	} {
		var out writes
		err := New(&out).Summary(c.summary)
		if line := out[0]; (err != nil) != c.fails || len(line) > 4096 || !json.Valid([]byte(line)) || !strings.Contains(line, c.want) {
			t.Errorf("want %s: got %d bytes, %.80q, %v", c.want, len(line), line, err)
		}
	}
}
