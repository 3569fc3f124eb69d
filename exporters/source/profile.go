package source

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandprof/sandprof/exporters/stdout"
	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/window"
)

const maxProfileBytes, maxProfileMemory = 256 << 20, 2 << 30

// candidate keeps the bytes of a source that a person named, in case it proves to be another tool's profile.
type candidate struct {
	name  string
	saved time.Time
	data  []byte
	// overflowed means that data is only its start.
	overflowed bool
	// corrupt is the count of damaged records before it. A name in a profile may look like one.
	corrupt int
	// wanted is false once the source has shown a window.
	wanted func() bool
}

func (c *candidate) Write(data []byte) (int, error) {
	if !c.wanted() {
		c.data = nil
	} else if c.overflowed = c.overflowed || len(c.data)+len(data) > maxProfileBytes; !c.overflowed {
		c.data = append(c.data, data...)
	}
	return len(data), nil
}

// asText undoes what saving does to text: UTF-16, a byte order mark, NUL padding and bare carriage returns. Other data stays as it is.
func asText(data []byte) []byte {
	data, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := bytes.Trim(data, "\x00")
	if slices.ContainsFunc(text, func(c byte) bool { return c < ' ' && c != '\t' && c != '\r' && c != '\n' }) {
		return data
	} else if !bytes.ContainsRune(text, '\n') {
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text
}

// readProfile does nothing if the candidate, whose content is data, is no profile.
func (c *collector) readProfile(file *candidate, data []byte, r Reader) error {
	decode := profiles.Recognize(data)
	if decode == nil {
		return nil
	} else if file.overflowed {
		return fmt.Errorf("a profile may have %d MiB at most, once it is unzipped", maxProfileBytes>>20)
	}
	c.Corrupt, c.pieces = file.corrupt, stdout.NewScanner(c.add)
	unit, err := profiles.ParseUnit(r.Unit)
	if err != nil {
		return fmt.Errorf("the unit: %w", err)
	}
	profile, err := decode(data, profiles.Options{Memory: maxProfileMemory, Count: unit})
	if err != nil {
		return err
	}
	windows := profile.Windows(file.origin(data, profile.Format, r))
	if len(windows) == 0 {
		return errors.New(profile.Format + ": the profile has no samples")
	}
	for _, w := range windows {
		record, err := window.Encode(w)
		if err != nil {
			return err
		}
		c.add(record)
	}
	return nil
}

// origin names the sandbox after the content, so that a copy under another name counts once, and two files of one name do not mix.
func (c *candidate) origin(data []byte, format string, r Reader) profiles.Origin {
	sum := sha256.Sum256(data)
	kind, _, _ := strings.Cut(strings.ToLower(format), " ")
	// One name for all, or else two files would have nothing in common in a diff.
	origin := profiles.Origin{Identity: hex.EncodeToString(sum[:]), Program: "program", Saved: c.saved}
	if origin.Sandbox.ID = cmp.Or(r.Sandbox, kind+"-"+origin.Identity[:8]); c.name != "" {
		origin.Sandbox.Labels = map[string]string{"file": filepath.Base(c.name)}
	}
	return origin
}

// keeping passes on what is read, unless it lies in an archive or a folder.
func (c *collector) keeping(in io.Reader) io.Reader {
	if c.candidate == nil {
		return in
	}
	return io.TeeReader(in, c.candidate)
}
