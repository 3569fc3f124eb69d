package sqlite

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A file that has run a migration never runs it again, so an edit would reach only new ones.
func TestMigrationsAreOnlyAdded(t *testing.T) {
	pinned := []string{"fd9ab04437658694"}
	var sums []string
	for _, statements := range migrations {
		sums = append(sums, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, strings.Fields(statements)))))
	}
	if !slices.Equal(sums, pinned) {
		t.Errorf("the migrations have the sums %q, and had %q. Change none; add one, and pin its sum here", sums, pinned)
	}
}
