// Package outside keeps what is measured of sandboxes from their host, or asked of their provider, as windows.
package outside

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sandprof/sandprof/collector/internal/store"
	"github.com/sandprof/sandprof/platforms/host"
	"github.com/sandprof/sandprof/window"
)

// Books has an account for each sandbox that lives. It is safe for concurrent use.
type Books struct {
	store  store.Store
	now    func() time.Time
	stored func(*window.Window)

	mu       sync.Mutex
	accounts map[[3]string]*account
	// unsettled are the accounts that have a window to store.
	unsettled map[[3]string]*account
}

// NewBooks tells stored of each window that it has stored.
func NewBooks(into store.Store, now func() time.Time, stored func(*window.Window)) *Books {
	return &Books{store: into, now: now, stored: stored, accounts: map[[3]string]*account{}, unsettled: map[[3]string]*account{}}
}

// Record takes readings, and stores the windows that are then due; with closing, all those of these sandboxes.
// What cannot be stored is tried again with the next call.
func (b *Books) Record(ctx context.Context, readings []host.Reading, closing bool) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range readings {
		r := &readings[i]
		key := [3]string{r.Sandbox.ID, r.Source, r.Life}
		if b.accounts[key] == nil {
			// Counters only rise, so the next reading makes up for one that is skipped.
			a, failure := b.resume(ctx, r)
			if err = errors.Join(err, failure); failure != nil {
				continue
			}
			b.accounts[key] = a
		}
		a := b.accounts[key]
		if a.add(r); closing || a.due() {
			b.unsettled[key] = a
		}
	}
	return errors.Join(err, b.settle(ctx))
}

func (b *Books) resume(ctx context.Context, r *host.Reading) (*account, error) {
	record, err := b.store.Latest(ctx, r.Sandbox.ID, streamOf(r))
	var last *window.Window
	if record != nil {
		last, err = window.DecodeHead(record)
	}
	return newAccount(r, last), err
}

// Flush stores the open windows of a sandbox, or with an empty id those of all.
func (b *Books) Flush(ctx context.Context, id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for key, a := range b.accounts {
		if id == "" || a.id == id {
			b.unsettled[key] = a
		}
	}
	return b.settle(ctx)
}

func (b *Books) settle(ctx context.Context) error {
	for len(b.unsettled) > 0 {
		const batch = 256
		var entries []store.Entry
		var keys [][3]string
		for key, a := range b.unsettled {
			if err := a.close(b.now()); err != nil {
				return err
			}
			if a.closed != nil {
				entries, keys = append(entries, *a.closed), append(keys, key)
			} else if delete(b.unsettled, key); a.ended {
				delete(b.accounts, key)
			}
			if len(entries) == batch {
				break
			}
		}
		if len(entries) == 0 {
			break
		}
		if _, err := b.store.Put(ctx, entries); err != nil {
			return err
		}
		for i, key := range keys {
			b.stored(entries[i].Head)
			b.accounts[key].closed = nil
		}
	}
	return nil
}
