package clickhouse

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A database that has run a migration never runs it again, so an edit would reach only new ones.
func TestMigrationsAreOnlyAdded(t *testing.T) {
	pinned := []string{"378064126e19fa9f"}
	var sums []string
	for _, statements := range migrations {
		sums = append(sums, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, strings.Fields(fmt.Sprint(statements))))))
	}
	if !slices.Equal(sums, pinned) {
		t.Errorf("the migrations have the sums %q, and had %q. Change none; add one, and pin its sum here", sums, pinned)
	}
}
