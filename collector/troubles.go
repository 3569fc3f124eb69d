package collector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"
)

// troubles logs when something starts to fail and when it works again, and no more than once in a while.
type troubles struct {
	log io.Writer
	now func() time.Time

	mu   sync.Mutex
	each map[string]*trouble
}

type trouble struct {
	err error
	// told is when a failure was last logged, and owed that its end has not been.
	told time.Time
	owed bool
}

func (t *troubles) say(format string, args ...any) {
	// A server's or a guest's text must not pass for a line of ours.
	line := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	fmt.Fprintln(t.log, "sandprof:", line)
}

// report takes the latest result of some work.
func (t *troubles) report(work string, err error) {
	const quiet = 10 * time.Minute
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.each[work]
	if errors.Is(err, context.Canceled) || own == nil && err == nil {
		return
	} else if own == nil {
		own = &trouble{}
		t.each[work] = own
	}
	switch own.err = err; {
	case err != nil && (own.told.IsZero() || t.now().Sub(own.told) > quiet):
		own.told, own.owed = t.now(), true
		t.say("%s is failing: %v", work, err)
	case err == nil && own.owed:
		own.owed = false
		t.say("%s works again", work)
	}
}

// failing reports whether some work has failed, and not worked since.
func (t *troubles) failing(work string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.each[work] != nil && t.each[work].err != nil
}
