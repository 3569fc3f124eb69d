package source

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandprof/sandprof/internal/filekind"
	"github.com/sandprof/sandprof/internal/routes"
	"github.com/sandprof/sandprof/window"
)

var errBrokeOff = errors.New("the download broke off; try again")

// IsURL reports whether a source is the address of an agent or a collector.
func IsURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && scheme != "" && !strings.ContainsAny(scheme, "/.")
}

func (c *collector) readURL(address string, r Reader) error {
	return r.Get(address, routes.WindowsPath, r.Query, func(header http.Header, in io.Reader) error {
		if header.Get(routes.CollectorHeader) != "" {
			return c.readStored(in)
		}
		buffered := bufio.NewReader(in)
		if start, err := buffered.Peek(filekind.StartBytes); err != nil && !errors.Is(err, io.EOF) {
			return errBrokeOff
		} else if filekind.Of(start) != filekind.Tar {
			return errors.New("what it sent is not an agent's archive; check the port")
		}
		if err := c.readStream(buffered, 0); err != nil || c.passedOver != whyBroken {
			return err
		}
		return errBrokeOff
	})
}

func (c *collector) readStored(in io.Reader) error {
	if c.each != nil {
		return errors.New("it is a collector, and only agents' output can be imported")
	}
	for lines := json.NewDecoder(in); ; {
		var stored window.Stored
		if err := lines.Decode(&stored); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the download broke off: %w", err)
		}
		c.addStored(stored)
	}
}
