package remote

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/sandprof/sandprof/window"
)

// openSandbox only lists. The sole metrics are those of the daemon in the guest, and a request to
// it through the server or the ingress renews a sandbox that asked for that. No record says which did.
type openSandbox struct{ *client }

const openSandboxNote = "CPU and memory are not read, since the only call that gives them can renew the sandbox"

func openOpenSandbox(config Config) (provider, error) {
	address := cmp.Or(config.Getenv("OPEN_SANDBOX_DOMAIN"), "localhost:8080")
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	c, err := newClient(config, cmp.Or(config.URL, address), "OPEN-SANDBOX-API-KEY", config.key("OPEN_SANDBOX_API_KEY"))
	if err != nil {
		return nil, err
	}
	c.server = withPath(c.server, "/v1")
	return openSandbox{c}, nil
}

type openSandboxRecord struct {
	ID        string
	CreatedAt time.Time
	Image     struct{ URI string }
	Metadata  map[string]string
}

func (s openSandboxRecord) entry() entry {
	return entry{Sandbox: window.Sandbox{Labels: withLabel(s.Metadata, "image", s.Image.URI)}, key: s.ID, created: s.CreatedAt}
}

func (p openSandbox) list(ctx context.Context, found func(entry) error) error {
	number := 1
	return p.pages(func(cursor string) (next string, err error) {
		var page struct {
			Items      []openSandboxRecord
			Pagination struct{ HasNextPage bool }
		}
		if _, err := p.getJSON(ctx, "/sandboxes", query("state", "Running", "pageSize", "200", "page", cursor), &page); err != nil {
			return "", err
		}
		if page.Items == nil {
			return "", p.unexpected("it has no items")
		}
		if number++; page.Pagination.HasNextPage {
			next = strconv.Itoa(number)
		}
		return next, each(page.Items, found)
	})
}

func (openSandbox) measure(_ context.Context, r *round, sandboxes []*sandbox) error {
	for _, s := range sandboxes {
		if s.seen.Equal(r.now) {
			s.skip(r, r.now, openSandboxNote)
		}
	}
	return nil
}
