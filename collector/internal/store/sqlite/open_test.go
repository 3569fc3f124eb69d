package sqlite

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandprof/sandprof/collector/internal/store"
)

// So a collector starts on a full disk.
func TestOpeningAgainWritesNothing(t *testing.T) {
	dir := t.TempDir()
	for round := range 2 {
		s, err := Open(dir, store.Limits{MaxBytes: 32 << 20})
		must(t, err)
		var size, vacuum int
		must(t, s.writer.db.QueryRow("SELECT page_size, auto_vacuum FROM pragma_page_size, pragma_auto_vacuum").Scan(&size, &vacuum))
		if size != pageBytes || vacuum != 2 {
			t.Errorf("pages have %d bytes, and auto_vacuum is %d", size, vacuum)
		}
		if log, err := os.Stat(filepath.Join(dir, FileName+"-wal")); round > 0 && err == nil && log.Size() > 0 {
			t.Errorf("the log has %d bytes", log.Size())
		}
		must(t, s.Close())
	}
}
