package source

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/sandprof/sandprof/internal/filekind"
)

// These say why a source gave no window.
const (
	whyNothing = "no windows found; it should be a file from --out, a log of a run with --export stdout or stderr, or a profile in a format that docs/imports.md lists"
	whyBroken  = "the archive is cut short or damaged"
	whyLink    = "a link, and those in a folder are not followed; name the files themselves, as in FOLDER/*.log"
)

var errTorn = errors.New("its lines are cut short, or some are missing; save the whole log, with no pager or limit on width")

func whyUnread(kind filekind.Kind) string {
	switch kind {
	case filekind.Journal:
		return string(kind) + "; read it with: journalctl --file FILE -o cat | sandprof report -"
	case filekind.SQLite:
		// The records that fit in one of its pages could be found, and would pass for the whole.
		return string(kind) + "; if it is a collector's, start the collector and give its URL"
	default:
		return string(kind) + "; unpack it first"
	}
}

// whyNotIn looks in a file without windows for signs of what it is instead.
func whyNotIn(data []byte) string {
	for _, sign := range [...]struct{ text, cause string }{
		{" blob data]", "journalctl hid its lines as blob data; save it with -o cat or -o json"},
		{"\"MESSAGE\" : [", "journalctl wrote its lines as lists of numbers; save it with -o cat or -o json"},
		{`{"sandprof":"summary"`, "it has a run's summary, but not the lines before that; save the whole log"},
		{`"sandboxes": [`, "this is a report; give the folder or the log that it was made from"},
	} {
		if bytes.Contains(data, []byte(sign.text)) {
			return "no windows found: " + sign.cause
		}
	}
	return whyNothing
}

// passOver notes why a file was not read. Of those in a folder or an archive, the first is kept.
func (c *collector) passOver(why string) { c.passedOver = cmp.Or(c.passedOver, why) }
